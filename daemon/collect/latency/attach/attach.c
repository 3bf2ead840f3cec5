#include "daemon/collect/latency/attach/attach.h"

#include "skel/latency.skel.h"

/* What a hit costs before the program does its work, in nanoseconds. These are estimates. */
#define TYPED_HOOK_NS 40
#define CLASSIC_HOOK_NS 100
#define KPROBE_HOOK_NS 200
#define UPROBE_HOOK_NS 1500 /* The mean of an entry and a return, which is single-stepped. */

struct job {
	struct attacher *attacher;
	struct programs *programs;
	struct attachment *attachment;
	struct target *target;
	struct error *error;
};

/* Attaches those of the first `count` programs of a set that are not on their tracepoints yet. */
static int attach_shared(const struct job *job, enum program_set set, size_t count)
{
	struct links *links = &job->attacher->shared[set];
	int r = programs_need(job->programs, set, job->error);

	job->attachment->shared_sets |= 1U << set;
	for (size_t i = links->links.count; r == 0 && i < count; i++)
		r = links_add_typed(links, job->programs->set[set].fd[i]);
	return r;
}

/* A probe that may fire where allocating is unsafe needs every thread to have its storage. */
static int preallocate_storage(const struct job *job)
{
	bool done = job->attacher->shared[SET_STORAGE].links.count;
	int r = attach_shared(job, SET_STORAGE, 1);

	if (r < 0 || done)
		return r;
	return iterator_run(job->programs->set[SET_STORAGE].fd[1], 0, 1, NULL, NULL);
}

/* A tracepoint takes each classic program once, so a second probe of it needs a copy. */
static int attach_tracepoint(const struct job *job, enum program_set set, uint32_t id,
			     uint64_t cookie)
{
	struct links *links = &job->attachment->links;
	int r = links_add_tracepoint(links, job->programs->set[set].fd[0], id, cookie);
	const struct loaded_set *copy;

	if (r != -EEXIST)
		return r;
	copy = programs_load_own(job->programs, job->attachment->id, set, NULL);
	return copy ? links_add_tracepoint(links, copy->fd[0], id, cookie) : -EPROTO;
}

/* Here and below the exit goes first, so that no call begins whose end is not watched. */
static int attach_classic(const struct job *job, enum program_set set)
{
	uint64_t id = job->attachment->id;
	int r = programs_need(job->programs, set, job->error);

	job->attachment->hit_ns = CLASSIC_HOOK_NS;
	if (r == 0 && job->target->exit.id)
		r = attach_tracepoint(job, set, job->target->exit.id, id | COOKIE_EXIT);
	return r < 0 ? r : attach_tracepoint(job, set, job->target->enter.id, id);
}

/* The raw programs are attached second, and so run second. */
static int attach_pair_with_fallback(const struct job *job)
{
	struct attachment *attachment = job->attachment;
	int r = attach_classic(job, SET_PAIR_WITH_FALLBACK);
	int raw = job->programs->set[SET_PAIR_WITH_FALLBACK].fd[1];

	job->target->plan.flags |= PLAN_FALLBACK;
	attachment->hit_ns += TYPED_HOOK_NS;
	if (r == 0)
		r = links_add_raw_tracepoint(&attachment->links, raw, job->target->exit.name,
					     attachment->id | COOKIE_EXIT);
	if (r == 0)
		r = links_add_raw_tracepoint(&attachment->links, raw, job->target->enter.name,
					     attachment->id);
	return r;
}

static int attach_kernel_function(const struct job *job, const char *function)
{
	uint32_t id = job->attachment->id;
	struct links *links = &job->attachment->links;
	const struct loaded_set *set =
		programs_load_own(job->programs, id, SET_TRAMPOLINE, function);
	int r;

	if (set && links_add_trampoline(links, set->fd[1], id | COOKIE_EXIT) == 0 &&
	    links_add_trampoline(links, set->fd[0], id) == 0)
		return 0;
	links_close(links, NULL);
	job->attachment->hit_ns = KPROBE_HOOK_NS;
	set = &job->programs->set[SET_KPROBES];
	r = programs_need(job->programs, SET_KPROBES, job->error);
	if (r < 0)
		return r;
	r = links_add_kprobe(links, set->fd[1], function, id | COOKIE_EXIT);
	if (r == 0)
		r = links_add_kprobe(links, set->fd[0], function, id);
	if (r == -ENOSYS)
		return error_set(
			job->error, -ENOTSUP,
			"cannot probe %s: fentry was refused, and this kernel has no kprobes; time a tracepoint pair or a system call instead",
			function);
	if (r < 0)
		return error_set(
			job->error, -EACCES,
			"the kernel refuses to probe %s (%s); time a caller instead", function,
			r == -EADDRNOTAVAIL ? "several functions have that name" : strerror(-r));
	return 0;
}

static int attach_user_function(const struct job *job, const struct spec *spec)
{
	struct attachment *attachment = job->attachment;
	int r = programs_need(job->programs, SET_UPROBES, job->error);
	struct uprobes_setup setup = { &job->attacher->uprobes,
				       collect_hooks(job->programs->collect),
				       job->programs->set[SET_UPROBES].fd[0],
				       bpf_map__fd(job->programs->base->maps.indirect_jumps),
				       attachment->id };

	attachment->hit_ns = UPROBE_HOOK_NS;
	if (r == 0 && !attachment->uprobes)
		r = uprobes_new(&setup, spec->path, spec->item, &attachment->uprobes);
	return r < 0 ? r : uprobes_attach(attachment->uprobes, &job->target->caveat, job->error);
}

static int attach_hook(const struct job *job, const struct spec *spec)
{
	switch (job->target->hook) {
	case HOOK_THREAD_PAIR:
		if (job->target->has_raw && links_raw_take_cookies())
			return attach_pair_with_fallback(job);
		return attach_classic(job, SET_THREAD_PAIR);
	case HOOK_KEYED_PAIR:
		return attach_classic(job, SET_KEYED_PAIR);
	case HOOK_EVENT:
		return attach_classic(job, SET_EVENT);
	case HOOK_SYSCALL:
		return attach_shared(job, SET_SYSCALLS, 2);
	case HOOK_BLOCK:
		return attach_shared(job, SET_BLOCK, 4);
	case HOOK_RUN_QUEUE:
		return attach_shared(job, SET_RUN_QUEUE, 3);
	case HOOK_KERNEL_FUNCTION:
		return attach_kernel_function(job, spec->item);
	case HOOK_USER_FUNCTION:
		return attach_user_function(job, spec);
	}
	return -EINVAL;
}

uint32_t route_holder(const struct attacher *attacher, const struct target *target)
{
	const volatile uint64_t *routes = attacher->programs->routes;

	return (uint32_t)MAX(routes[target->route[0]], routes[target->route[1]]);
}

int attach(struct attacher *attacher, struct attachment *attachment, const struct spec *spec,
	   struct target *target, struct error *error)
{
	struct job job = { attacher, attacher->programs, attachment, target, error };
	int r;

	if (route_holder(attacher, target) && !target->enter.id)
		return -EEXIST;
	if (route_holder(attacher, target)) { /* A system call that was named by its tracepoints. */
		target->hook = HOOK_THREAD_PAIR;
		target->plan.nesting = NEST_FREE;
		target->route[0] = target->route[1] = ROUTE_NONE;
	}
	attachment->hit_ns = TYPED_HOOK_NS;
	r = attach_shared(&job, SET_BASE, BASE_LIST_THREADS);
	if (r == 0)
		r = attach_hook(&job, spec);
	if (r == 0 && target->plan.flags & PLAN_ANY_CONTEXT)
		r = preallocate_storage(&job);
	if (r < 0 && !*error->message)
		return error_set(error, -EIO, "cannot attach %s: %s", spec->item, strerror(-r));
	return r;
}

static void set_routes(struct attacher *attacher, const struct attachment *attachment, uint16_t id)
{
	for (size_t i = 0; i < ARRAY_SIZE(attachment->route); i++)
		if (attachment->route[i])
			attacher->programs->routes[attachment->route[i]] = id;
}

void activate(struct attacher *attacher, struct attachment *attachment, const struct target *target,
	      uint32_t divisor)
{
	volatile struct probe_plan *plan = &attacher->programs->plans[attachment->id];

	plan->nesting = target->plan.nesting;
	plan->labels = target->values.labels;
	plan->enter = target->plan.enter;
	plan->exit = target->plan.exit;
	plan->divisor = divisor;
	plan->generation = attacher->programs->generation[group_of_target(target)];
	plan->since_ns = (uint64_t)clock_ns(CLOCK_MONOTONIC);
	atomic_thread_fence(memory_order_release);
	plan->flags = target->plan.flags | PLAN_ACTIVE;
	memcpy(attachment->route, target->route, sizeof(attachment->route));
	set_routes(attacher, attachment, attachment->id);
}

void detach(struct attacher *attacher, struct attachment *attachment, struct links *closing)
{
	set_routes(attacher, attachment, 0);
	attacher->programs->plans[attachment->id].flags &= ~PLAN_ACTIVE;
	attachment->route[0] = attachment->route[1] = attachment->shared_sets = 0;
	programs_close_own(attacher->programs, attachment->id);
	links_take(closing, &attachment->links);
	uprobes_detach(attachment->uprobes, closing);
}

void attacher_release(struct attacher *attacher, uint32_t in_use, struct links *closing)
{
	attacher->programs->refused_sets = 0;
	for (enum program_set set = 0; set < SET_COUNT; set++)
		if (!(in_use >> set & 1))
			links_take(closing, &attacher->shared[set]);
}
