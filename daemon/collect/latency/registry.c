#include "daemon/collect/latency/registry.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/collect/latency/reload.h"
#include "lib/log.h"

#define MODULE_CHECK_LEAST_NS (100 * NS_PER_MS)
#define PATH_CHECK_NS NS_PER_SEC
/* Loads take turns, and the samplers' are needed sooner. */
#define RELOAD_DELAY_NS (500 * NS_PER_MS)

static void probe_free(struct probe *probe)
{
	if (!probe)
		return;
	uprobes_free(probe->attachment.uprobes);
	free(probe->request.spec);
	free(probe->reason);
	free(probe);
}

struct probe *registry_find(const struct registry *registry, const char *name)
{
	vec_foreach(probe, &registry->table.list)
		if (streq((*probe)->request.name, name))
			return *probe;
	return NULL;
}

/* The other half of the ids is for probes that have just been removed. */
uint32_t registry_limit(const struct registry *registry)
{
	return registry->attacher.programs->slots / 2;
}

/* Ids are handed out in turn, so that each is reused as late as possible. */
static int take_id(struct registry *registry, struct probe *probe, struct error *error)
{
	uint32_t slots = registry->attacher.programs->slots, holders = 0;
	LOCKED(&registry->table.lock);

	vec_foreach(other, &registry->table.list)
		holders += (*other)->attachment.id != 0;
	if (holders >= registry_limit(registry))
		return error_set(error, -E2BIG,
				 "too many probes: at most %u can be watched at once; remove some",
				 registry_limit(registry));
	for (uint32_t tries = 1; tries < slots; tries++) {
		uint32_t id = registry->last_id = registry->last_id % (slots - 1) + 1;

		if (registry->table.by_id[id] && !registry->table.by_id[id]->is_drained)
			continue;
		probe_free(registry->table.by_id[id]);
		registry->table.by_id[id] = probe;
		probe->attachment.id = (uint16_t)id;
		return 0;
	}
	return error_set(error, -EAGAIN,
			 "too many probes were removed a moment ago; try again in a minute");
}

/* Needs the lock. Does not block. */
static void switch_off(struct registry *registry, struct probe *probe, enum probe_state state,
		       struct links *closing)
{
	if (probe->state == PROBE_WATCHED)
		probe->watched_ns +=
			(uint64_t)(clock_ns(CLOCK_MONOTONIC) - probe->watched_since_ns);
	detach(&registry->attacher, &probe->attachment, closing);
	probe->state = state;
}

/* A probe that is watched already is a user function's, whose path has a new file. */
static void try_probe(struct registry *registry, struct probe *probe, const struct catalog *catalog)
{
	const struct probe_request *request = &probe->request;
	struct attachment *attachment = &probe->attachment;
	struct links closing = { 0 };
	struct error error = { 0 };
	struct target target;
	struct spec spec;
	int r = request_resolve(request, catalog, &spec, &target, &error);

	if (r == 0 && !attachment->id)
		r = take_id(registry, probe, &error);
	if (r == 0)
		r = attach(&registry->attacher, attachment, &spec, &target, &error);
	if (r == -EEXIST)
		error_format(&error, "%s is already watched as '%s'; remove that first", spec.item,
			     registry->table.by_id[route_holder(&registry->attacher, &target)]
				     ->request.name);
	if (r < 0 && r != probe->failure && !registry->adding &&
	    (request->source == SOURCE_CONFIG || request->source == SOURCE_SAVED))
		log_warning("the probe %s waits: %s", request->name, error_text(&error, r));

	pthread_mutex_lock(&registry->table.lock);
	if (r == 0)
		probe->target = target;
	if (r == 0 && probe->state != PROBE_WATCHED) {
		probe->state = PROBE_WATCHED;
		probe->watched_since_ns = clock_ns(CLOCK_MONOTONIC);
		activate(&registry->attacher, attachment, &target, probe_divisor(probe));
	} else if (r < 0 && !uprobes_are_attached(attachment->uprobes)) {
		switch_off(registry, probe, PROBE_WAITING, &closing);
	}
	probe->failure = r;
	free(probe->reason);
	probe->reason = r < 0 ? strdup(error_text(&error, r)) : NULL;
	pthread_mutex_unlock(&registry->table.lock);
	links_close(&closing, NULL);
}

/* Switches off what is paused or no longer requested, and lists what is new as waiting. */
static int update_table(struct registry *registry, struct probe_requests *requests,
			struct links *closing)
{
	struct probe_table *table = &registry->table;
	LOCKED(&table->lock);
	size_t kept = 0;

	vec_foreach(slot, &table->list) {
		struct probe *probe = *slot;
		const struct probe_request *request = requests_find(requests, probe->request.name);
		bool wanted = request && streq(request->spec, probe->request.spec);

		if (!wanted || !probe_divisor(probe))
			switch_off(registry, probe, wanted ? PROBE_PAUSED : PROBE_REMOVED, closing);
		if (wanted)
			table->list.items[kept++] = probe;
		else if (!probe->attachment.id)
			probe_free(probe);
	}
	table->list.count = kept;
	vec_foreach(request, &requests->list) {
		struct probe *probe = registry_find(registry, request->name);

		if (!probe) {
			if (vec_reserve(&table->list, 1) < 0 ||
			    !(probe = calloc(1, sizeof(*probe))))
				return -ENOMEM;
			probe->own_divisor = probe->shared_divisor = 1;
			table->list.items[table->list.count++] = probe;
		}
		free(probe->request.spec);
		probe->request = *request;
		request->spec = NULL;
	}
	return 0;
}

/* An attempt can take seconds, so one that failed is repeated only if it may now succeed. */
static bool is_due(struct registry *registry, const struct probe *probe)
{
	bool lacks_room =
		probe->failure == -E2BIG || probe->failure == -EEXIST || probe->failure == -EAGAIN;
	LOCKED(&registry->table.lock);

	return probe->state != PROBE_WATCHED && probe_divisor(probe) && !registry->stopping &&
	       (!probe->failure || lacks_room || registry->retry);
}

/* Looking twice in each interval leaves time to attach to a module within one. */
static void schedule_upkeep(struct registry *registry)
{
	int64_t expiry = rules_next_expiry(&registry->rules), delay = INT64_MAX;

	if (expiry)
		delay = MAX(expiry - clock_ns(CLOCK_MONOTONIC), 0);
	if (registry->stale_groups)
		delay = MIN(delay, MAX(registry->reload_ns - clock_ns(CLOCK_MONOTONIC), 0));
	if (registry->modules)
		delay = MIN(delay, MAX(registry->interval_ns / 2, MODULE_CHECK_LEAST_NS));
	vec_foreach(probe, &registry->table.list)
		if ((*probe)->attachment.uprobes)
			delay = MIN(delay, PATH_CHECK_NS);
	timer_set(registry->timer, delay == INT64_MAX ? -1 : delay);
}

int registry_sync(struct registry *registry, const struct catalog *catalog)
{
	__cleanup(requests_free) struct probe_requests requests = { 0 };
	struct links closing = { 0 };
	uint32_t sets_in_use = 0;
	int r = requests_of_rules(&registry->rules, catalog, &requests);

	if (r == 0)
		r = update_table(registry, &requests, &closing);
	vec_foreach(probe, &registry->table.list) {
		if (is_due(registry, *probe)) {
			uprobes_yield_to_writers(&registry->attacher.uprobes);
			try_probe(registry, *probe, catalog);
		}
		sets_in_use |= (*probe)->attachment.shared_sets;
	}
	registry->retry = false;
	attacher_release(&registry->attacher, sets_in_use, &closing);
	schedule_upkeep(registry);
	links_close(&closing, &registry->stopping);
	return r;
}

int registry_load_catalog(struct registry *registry, struct catalog *catalog)
{
	uint64_t modules = modules_fingerprint();

	registry->retry |= modules != registry->modules;
	registry->modules = modules;
	return catalog_load(registry->tracefs, catalog);
}

void registry_refresh(struct registry *registry)
{
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	int r = registry_load_catalog(registry, &catalog);

	if (r == 0)
		r = registry_sync(registry, &catalog);
	if (r < 0)
		log_warning("cannot update the probes: %s", strerror(-r));
}

static void reload_stale_groups(struct registry *registry)
{
	uint32_t stale = atomic_exchange(&registry->stale_groups, 0);

	for (enum program_group group = 0; group < GROUP_COUNT; group++) {
		struct error error = { 0 };
		int r = stale >> group & 1 ? reload_group(&registry->attacher, &registry->table,
							  group, &registry->stopping, &error)
					   : 0;

		if (r == -EBUSY) {
			registry->reload_ns = clock_ns(CLOCK_MONOTONIC) + registry->interval_ns;
			registry->stale_groups |= 1U << group;
		} else if (r < 0) {
			log_warning("slow calls will have only native frames: %s",
				    error_text(&error, r));
		}
	}
}

static void upkeep(void *argument)
{
	struct registry *registry = argument;
	bool changed;

	registry->upkeep_posted = false;
	if (registry->stopping)
		return;
	vec_foreach(probe, &registry->table.list) {
		if ((*probe)->state == PROBE_PAUSED || !(*probe)->attachment.uprobes)
			continue;
		uprobes_yield_to_writers(&registry->attacher.uprobes);
		if (uprobes_are_stale((*probe)->attachment.uprobes))
			try_probe(registry, *probe, NULL);
	}
	if (clock_ns(CLOCK_MONOTONIC) >= registry->reload_ns)
		reload_stale_groups(registry);
	changed = atomic_exchange(&registry->throttled, false);
	changed |= rules_expire(&registry->rules, clock_ns(CLOCK_MONOTONIC));
	if (changed || (registry->modules && modules_fingerprint() != registry->modules))
		registry_refresh(registry);
	else
		schedule_upkeep(registry);
}

static void post_upkeep(void *data)
{
	struct registry *registry = data;
	struct signalfd_siginfo ignored;

	timer_fired(registry->timer);
	while (read(registry->lease_breaks, &ignored, sizeof(ignored)) > 0)
		continue;
	if (!atomic_exchange(&registry->upkeep_posted, true) &&
	    worker_post(registry->worker, upkeep, registry) < 0)
		registry->upkeep_posted = false;
}

void registry_reload(struct registry *registry)
{
	registry->reload_ns = clock_ns(CLOCK_MONOTONIC) + RELOAD_DELAY_NS;
	registry->stale_groups = (1U << GROUP_COUNT) - 1;
	post_upkeep(registry);
}

void registry_throttle(struct registry *registry, const char *part, uint32_t divisor)
{
	LOCKED(&registry->table.lock);

	vec_foreach(slot, &registry->table.list) {
		struct probe *probe = *slot;
		bool was_paused = !probe_divisor(probe);

		if (streq(part, SYSCALLS_PART) && probe->target.hook == HOOK_SYSCALL)
			probe->shared_divisor = divisor;
		else if (streq(part, probe->request.name))
			probe->own_divisor = divisor;
		if (probe_divisor(probe) && probe->attachment.id)
			registry->attacher.programs->plans[probe->attachment.id].divisor =
				probe_divisor(probe);
		if (was_paused !=
		    !probe_divisor(probe)) /* A hook costs time until it is detached. */
			registry->throttled = true;
	}
	if (registry->throttled)
		post_upkeep(registry);
}

struct configuration {
	struct registry *registry;
	struct config config;
};

static void reconfigure(void *argument)
{
	__autofree struct configuration *job = argument;
	struct registry *registry = job->registry;

	registry->interval_ns = job->config.interval;
	registry->retry = true;
	if (rules_configure(&registry->rules, &job->config) < 0)
		log_warning("cannot reload the probes: out of memory");
	else if (!registry->stopping)
		registry_refresh(registry);
}

void registry_reconfigure(struct registry *registry, const struct config *config)
{
	struct configuration *job = malloc(sizeof(*job));

	if (job)
		*job = (struct configuration){ registry, *config };
	if (!job || worker_post(registry->worker, reconfigure, job) < 0) {
		free(job);
		log_warning("cannot reload the probes: out of memory");
	}
}

static int first_sync(void *registry)
{
	registry_refresh(registry);
	return 0;
}

int registry_start(struct registry *registry, struct programs *programs)
{
	const struct config *config = collect_config(programs->collect);
	sigset_t sigio;
	int r;

	sigemptyset(&sigio);
	sigaddset(&sigio, SIGIO);
	*registry =
		(struct registry){ .table.lock = PTHREAD_MUTEX_INITIALIZER,
				   .attacher.programs = programs,
				   .tracefs = tracefs_open_root(),
				   .timer = timer_new(),
				   .lease_breaks = signalfd(-1, &sigio, SFD_CLOEXEC | SFD_NONBLOCK),
				   .interval_ns = config->interval };
	snprintf(registry->state_dir, sizeof(registry->state_dir), "%s", config->state_dir);
	r = rules_configure(&registry->rules, config);
	if (r == 0)
		r = rules_load(&registry->rules, registry->state_dir);
	if (r == 0)
		r = worker_new("profd-probes", &registry->worker);
	if (r == 0)
		r = collect_watch(programs->collect, registry->timer, post_upkeep, registry);
	if (r == 0)
		r = collect_watch(programs->collect, registry->lease_breaks, post_upkeep, registry);
	return r < 0 ? r : worker_call(registry->worker, first_sync, registry);
}

void registry_stop(struct registry *registry)
{
	struct links closing = { 0 };

	if (!registry->attacher.programs)
		return;
	registry->stopping = true;
	worker_free(registry->worker);
	update_table(registry, &(struct probe_requests){ 0 }, &closing);
	attacher_release(&registry->attacher, 0, &closing);
	links_close(&closing, &registry->stopping);
	for (size_t id = 0; id < PROBE_SLOTS_MAX; id++)
		probe_free(registry->table.by_id[id]);
	vec_free(&registry->table.list);
	rules_free(&registry->rules);
	closep(&registry->tracefs);
	closep(&registry->timer);
	closep(&registry->lease_breaks);
}
