/* Attaches one probe, and the hooks that several share. */
#include "daemon/collect/latency/state.h"
#include "skel/latency.skel.h"

/* What a hit costs before the program does its work, in nanoseconds. These are estimates. */
#define TYPED_HOOK_NS 40
#define CLASSIC_HOOK_NS 100
#define KPROBE_HOOK_NS 200
#define UPROBE_HOOK_NS 900

int latency_need_set(struct latency *latency, enum program_set set, struct error *error)
{
	struct loaded_set loaded;

	if (latency->programs.set[set].count)
		return 0;
	if (latency->refused_sets >> set & 1 ||
	    programs_load(&latency->programs, set, NULL, &loaded, &latency->refusal) < 0) {
		latency->refused_sets |= 1U << set;
		return error_set(error, -EPROTO, "%s", error_text(&latency->refusal, -EPROTO));
	}
	pthread_mutex_lock(&latency->lock);
	latency->programs.set[set] = loaded;
	pthread_mutex_unlock(&latency->lock);
	return 0;
}

static int load_own(struct latency *latency, struct probe *probe, enum program_set set,
		    const char *function)
{
	struct loaded_set loaded;
	struct error ignored;
	int r = programs_load(&latency->programs, set, function, &loaded, &ignored);

	if (r < 0)
		return r;
	pthread_mutex_lock(&latency->lock);
	probe->own = loaded;
	pthread_mutex_unlock(&latency->lock);
	return 0;
}

/* Attaches the first `count` programs of a set, unless `links` has them already. */
static int attach_typed(struct links *links, const struct loaded_set *set, size_t count)
{
	int r = 0;

	for (size_t i = links->links.count; r == 0 && i < count; i++)
		r = links_add_typed(links, set->fd[i]);
	return r;
}

static int adopt_threads(struct latency *latency, struct error *error)
{
	const struct loaded_set *set = &latency->programs.set[SET_ADOPTION];
	int r;

	if (latency->adoption_links.links.count)
		return 0;
	r = latency_need_set(latency, SET_ADOPTION, error);
	if (r == 0)
		r = attach_typed(&latency->adoption_links, set, 1);
	return r < 0 ? r : iterator_run(set->fd[1], NULL, 1, NULL, NULL);
}

/* A tracepoint takes each classic program once, so a second probe of it needs a copy. */
static int attach_event(struct latency *latency, struct probe *probe, enum program_set set,
			uint32_t id, uint64_t cookie)
{
	int r = links_add_tracepoint(&probe->links, latency->programs.set[set].fd[0], id, cookie);

	if (r != -EEXIST)
		return r;
	r = probe->own.count ? 0 : load_own(latency, probe, set, NULL);
	return r < 0 ? r : links_add_tracepoint(&probe->links, probe->own.fd[0], id, cookie);
}

static int attach_classic(struct latency *latency, struct probe *probe, const struct recipe *recipe,
			  enum program_set set, struct error *error)
{
	int r = latency_need_set(latency, set, error);

	probe->hook_ns = CLASSIC_HOOK_NS;
	if (r == 0 && recipe->exit.id)
		r = attach_event(latency, probe, set, recipe->exit.id, probe->id | COOKIE_EXIT);
	return r < 0 ? r : attach_event(latency, probe, set, recipe->enter.id, probe->id);
}

/* The raw programs go on second, and so run second. */
static int attach_thread_pair(struct latency *latency, struct probe *probe, struct recipe *recipe,
			      struct error *error)
{
	const struct loaded_set *set = &latency->programs.set[SET_BACKSTOP];
	int r;

	if (!recipe->can_backstop || !links_raw_take_cookies())
		return attach_classic(latency, probe, recipe, SET_THREAD_PAIR, error);
	recipe->plan.flags |= PLAN_BACKSTOP;
	r = attach_classic(latency, probe, recipe, SET_BACKSTOP, error);
	probe->hook_ns += TYPED_HOOK_NS;
	if (r == 0)
		r = links_add_raw_tracepoint(&probe->links, set->fd[1], recipe->exit.name,
					     probe->id | COOKIE_EXIT);
	if (r == 0)
		r = links_add_raw_tracepoint(&probe->links, set->fd[1], recipe->enter.name,
					     probe->id);
	return r;
}

/* The probe that has one of a recipe's routes, or NULL. Only the worker changes them. */
static const struct probe *route_holder(const struct latency *latency, const struct recipe *recipe)
{
	for (size_t i = 0; i < ARRAY_SIZE(recipe->route); i++)
		if (latency->programs.routes[recipe->route[i]])
			return latency->by_id[latency->programs.routes[recipe->route[i]]];
	return NULL;
}

static int attach_routed(struct latency *latency, struct links *links, const struct recipe *recipe,
			 enum program_set set, struct error *error)
{
	const struct loaded_set *programs = &latency->programs.set[set];
	const struct probe *other = route_holder(latency, recipe);

	if (other)
		return error_set(error, -EEXIST, "%s is already watched as '%s'; remove that first",
				 recipe->function, other->name);
	return latency_need_set(latency, set, error)
		       ?: attach_typed(links, programs, programs->count);
}

static int attach_trampoline(struct latency *latency, struct probe *probe, const char *function)
{
	int r = load_own(latency, probe, SET_TRAMPOLINE, function);

	if (r == 0)
		r = links_add_trampoline(&probe->links, probe->own.fd[1], true,
					 probe->id | COOKIE_EXIT);
	return r < 0 ? r : links_add_trampoline(&probe->links, probe->own.fd[0], false, probe->id);
}

static int attach_kernel_function(struct latency *latency, struct probe *probe,
				  const char *function, struct error *error)
{
	const struct loaded_set *set = &latency->programs.set[SET_KPROBES];
	int r;

	if (attach_trampoline(latency, probe, function) == 0)
		return 0;
	links_close(&probe->links, NULL);
	probe->hook_ns = KPROBE_HOOK_NS;
	r = latency_need_set(latency, SET_KPROBES, error);
	if (r < 0)
		return r;
	r = links_add_kprobe(&probe->links, set->fd[1], function, true, probe->id | COOKIE_EXIT);
	if (r == 0)
		r = links_add_kprobe(&probe->links, set->fd[0], function, false, probe->id);
	if (r == -ENOSYS)
		return error_set(
			error, -ENOTSUP,
			"cannot probe %s: fentry was refused, and this kernel has no kprobes; time a tracepoint pair or a system call instead",
			function);
	if (r < 0)
		return error_set(
			error, -EACCES,
			"the kernel refuses to probe %s (%s); time a caller instead", function,
			r == -EADDRNOTAVAIL ? "several functions have that name" : strerror(-r));
	return 0;
}

int probe_attach_uprobes(struct latency *latency, struct probe *probe, struct error *error)
{
	const struct programs *programs = &latency->programs;
	struct uprobe_program program = { programs->set[SET_UPROBES].fd[0],
					  bpf_map__fd(programs->base->maps.indirect_jumps),
					  probe->id };

	return uprobes_attach(probe->uprobes, &program, error);
}

static int attach_user_function(struct latency *latency, struct probe *probe,
				const struct recipe *recipe, struct error *error)
{
	int r = latency_need_set(latency, SET_UPROBES, error);

	probe->hook_ns = UPROBE_HOOK_NS;
	if (r == 0 && !probe->uprobes)
		r = uprobes_new(collect_hooks(latency->collect), recipe->path, recipe->function,
				&probe->uprobes);
	return r < 0 ? r : probe_attach_uprobes(latency, probe, error);
}

static int attach_hooks(struct latency *latency, struct probe *probe, struct recipe *recipe,
			struct error *error)
{
	switch (recipe->hook) {
	case HOOK_THREAD_PAIR:
		return attach_thread_pair(latency, probe, recipe, error);
	case HOOK_KEYED_PAIR:
		return attach_classic(latency, probe, recipe, SET_KEYED_PAIR, error);
	case HOOK_EVENT:
		return attach_classic(latency, probe, recipe, SET_EVENT, error);
	case HOOK_SYSCALL:
		return attach_routed(latency, &latency->syscall_links, recipe, SET_SYSCALLS, error);
	case HOOK_KERNEL_FUNCTION:
		return attach_kernel_function(latency, probe, recipe->function, error);
	case HOOK_USER_FUNCTION:
		return attach_user_function(latency, probe, recipe, error);
	case HOOK_BLOCK:
		return attach_routed(latency, &probe->links, recipe, SET_BLOCK, error);
	case HOOK_RUN_QUEUE:
		return attach_routed(latency, &probe->links, recipe, SET_RUN_QUEUE, error);
	}
	return -EINVAL;
}

int probe_attach(struct latency *latency, struct probe *probe, struct recipe *recipe,
		 struct error *error)
{
	volatile struct probe_plan *plan = &latency->programs.plans[probe->id];
	int r = attach_typed(&latency->thread_links, &latency->programs.set[SET_BASE],
			     BASE_THREAD_EXECS + 1);

	if (recipe->hook == HOOK_SYSCALL && recipe->enter.id && route_holder(latency, recipe)) {
		recipe->hook = HOOK_THREAD_PAIR;
		recipe->plan.nesting = NEST_FREE;
		memset(recipe->route, 0, sizeof(recipe->route));
	}
	probe->hook_ns = TYPED_HOOK_NS;
	probe->adopts = recipe->plan.flags & PLAN_ANY_CONTEXT;
	if (r == 0)
		r = attach_hooks(latency, probe, recipe, error);
	if (r == 0 && probe->adopts)
		r = adopt_threads(latency, error);
	if (r < 0 && !*error->message)
		return error_set(error, -EIO, "cannot attach %s: %s", probe->spec, strerror(-r));
	if (r < 0)
		return r;
	plan->flags = recipe->plan.flags;
	plan->nesting = recipe->plan.nesting;
	plan->bounded = recipe->values.bounded;
	plan->enter = recipe->plan.enter;
	plan->exit = recipe->plan.exit;
	return 0;
}

void latency_release_shared(struct latency *latency, struct links *closing)
{
	bool any = false, syscalls = false, adoption = false;

	pthread_mutex_lock(&latency->lock);
	vec_foreach(probe, &latency->probes) {
		if ((*probe)->state != PROBE_WATCHED)
			continue;
		any = true;
		syscalls |= (*probe)->hook == HOOK_SYSCALL;
		adoption |= (*probe)->adopts;
	}
	pthread_mutex_unlock(&latency->lock);
	if (!any)
		links_take(closing, &latency->thread_links);
	if (!syscalls)
		links_take(closing, &latency->syscall_links);
	if (!adoption)
		links_take(closing, &latency->adoption_links);
}
