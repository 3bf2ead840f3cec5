/* The latency collector: its start and stop, and the way from the collect thread to its worker. */
#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/collect/latency/marks.h"
#include "daemon/collect/latency/state.h"
#include "daemon/collect/loop.h"
#include "lib/log.h"

static void upkeep_job(void *argument)
{
	struct latency *latency = argument;

	latency->upkeep_posted = false;
	if (!latency->stopping)
		registry_upkeep(latency);
}

static void post_upkeep(struct latency *latency)
{
	if (!atomic_exchange(&latency->upkeep_posted, true) &&
	    worker_post(latency->worker, upkeep_job, latency) < 0)
		latency->upkeep_posted = false;
}

static void on_timer(void *data)
{
	struct latency *latency = data;
	uint64_t firings;

	if (read(latency->timer, &firings, sizeof(firings)) > 0)
		post_upkeep(latency);
}

static void on_lease_break(void *data)
{
	struct latency *latency = data;
	struct signalfd_siginfo info;

	if (read(latency->lease_breaks, &info, sizeof(info)) > 0)
		post_upkeep(latency);
}

static int watch_leases(struct latency *latency)
{
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGIO);
	latency->lease_breaks = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
	if (latency->lease_breaks < 0)
		return -errno;
	return collect_watch(latency->collect, latency->lease_breaks, on_lease_break, latency);
}

static void stop(void *state)
{
	struct latency *latency = state;
	struct links closing = { 0 };

	latency->stopping = true;
	worker_free(latency->worker);
	vec_foreach(probe, &latency->probes) {
		links_take(&closing, &(*probe)->links);
		if ((*probe)->uprobes)
			uprobes_detach((*probe)->uprobes, &closing);
		if (!(*probe)->id)
			probe_free(*probe);
	}
	for (size_t id = 0; latency->by_id && id < latency->programs.slots; id++)
		if (latency->by_id[id])
			probe_free(latency->by_id[id]);
	vec_free(&latency->probes);
	latency_release_shared(latency, &closing);
	links_close(&closing, &latency->stopping);
	timed_job_free(latency->stuck_reader);
	closep(&latency->lease_breaks);
	reports_free(latency);
	programs_free(&latency->programs);
	rules_free(&latency->rules);
	devices_free(&latency->devices);
	closep(&latency->tracefs);
	closep(&latency->timer);
	free(latency->by_id);
	free(latency);
}

static int prepare(struct latency *latency, const struct config *config, struct error *error)
{
	uint32_t pairs = 1U << (links_raw_take_cookies() ? SET_BACKSTOP : SET_THREAD_PAIR);
	uint32_t likely =
		1U << SET_STACKS | (config->latency.defaults ? pairs | 1U << SET_BLOCK : 0);
	int r = programs_start(&latency->programs, latency->collect, likely, error);

	if (r < 0)
		return r;
	latency->by_id = calloc(latency->programs.slots, sizeof(struct probe *));
	if (!latency->by_id || latency->timer < 0)
		return latency->by_id ? latency->timer : -ENOMEM;
	r = rules_configure(&latency->rules, config);
	if (r == 0)
		r = rules_load(&latency->rules, latency->state_dir);
	if (r == 0)
		r = worker_new("profd-probes", &latency->worker);
	return r;
}

static int first_sync(void *argument)
{
	struct latency *latency = argument;
	struct error error = { 0 };
	int r = latency_need_set(latency, SET_STACKS, &error);

	if (r < 0)
		log_warning("calls in flight will have no stacks: %s", error_text(&error, r));
	registry_refresh(latency);
	return 0;
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	const struct config *config = collect_config(collect);
	struct latency *latency = calloc(1, sizeof(*latency));
	int r;

	if (!latency)
		return -ENOMEM;
	latency->collect = collect;
	latency->interval_ns = config->interval;
	latency->lease_breaks = -1;
	latency->timer = timer_new();
	latency->tracefs = tracefs_open_root();
	snprintf(latency->state_dir, sizeof(latency->state_dir), "%s", config->state_dir);
	pthread_mutex_init(&latency->lock, NULL);
	devices_init(&latency->devices);
	r = prepare(latency, config, error);
	if (r == 0)
		r = worker_call(latency->worker, first_sync, latency);
	if (r == 0)
		r = reports_start(latency);
	if (r == 0)
		r = collect_watch(collect, latency->timer, on_timer, latency);
	if (r == 0)
		r = watch_leases(latency);
	if (r < 0) {
		stop(latency);
		return r;
	}
	latency->drained_ns = clock_ns(CLOCK_MONOTONIC);
	*ret_state = latency;
	return 0;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	struct latency *latency = state;
	int r;

	pthread_mutex_lock(&latency->lock);
	r = latency_drain(latency, side, interval);
	pthread_mutex_unlock(&latency->lock);
	return r;
}

struct reconfiguration {
	struct latency *latency;
	struct config config;
};

static void reconfigure_job(void *argument)
{
	__autofree struct reconfiguration *job = argument;
	struct latency *latency = job->latency;

	latency->interval_ns = job->config.interval;
	latency->retry = true;
	if (rules_configure(&latency->rules, &job->config) < 0)
		log_warning("cannot reload the probes: out of memory");
	else if (!latency->stopping)
		registry_refresh(latency);
}

static void reconfigure(void *state)
{
	struct latency *latency = state;
	__autofree struct reconfiguration *job = malloc(sizeof(*job));

	if (job)
		*job = (struct reconfiguration){ latency, *collect_config(latency->collect) };
	if (job && worker_post(latency->worker, reconfigure_job, job) == 0)
		job = NULL;
	else
		log_warning("cannot reload the probes: out of memory");
}

static void apply_divisors(struct latency *latency, struct probe *probe)
{
	uint32_t own = probe->own_divisor, shared = probe->shared_divisor;
	uint32_t divisor = own && shared ? MAX(own, shared) : 0;

	if (!divisor != !probe->divisor)
		latency->throttled = true; /* Only detaching spares the hook's own cost. */
	probe->divisor = divisor;
	if (divisor)
		latency->programs.plans[probe->id].divisor = divisor;
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct latency *latency = state;

	pthread_mutex_lock(&latency->lock);
	vec_foreach(slot, &latency->probes) {
		struct probe *probe = *slot;

		if (!probe->id)
			continue;
		if (streq(part, SYSCALLS_PART) && probe->hook == HOOK_SYSCALL)
			probe->shared_divisor = divisor;
		else if (streq(part, probe->name))
			probe->own_divisor = divisor;
		apply_divisors(latency, probe);
	}
	pthread_mutex_unlock(&latency->lock);
	if (latency->throttled)
		post_upkeep(latency);
}

static void status(void *state, json_t *entry)
{
	struct latency *latency = state;
	int count[PROBE_RETIRED + 1] = { 0 };

	pthread_mutex_lock(&latency->lock);
	vec_foreach(probe, &latency->probes)
		count[(*probe)->state]++;
	pthread_mutex_unlock(&latency->lock);
	json_object_update_new(
		entry, json_pack("{so si si si}", "summary",
				 json_sprintf("%d watched, %d waiting%s; see `profctl probe list`",
					      count[PROBE_WATCHED], count[PROBE_WAITING],
					      count[PROBE_PAUSED] ? ", some paused" : ""),
				 "watched", count[PROBE_WATCHED], "waiting", count[PROBE_WAITING],
				 "paused", count[PROBE_PAUSED]));
}

static bool enabled(const struct config *config)
{
	return config->latency.enabled;
}

const struct collector latency_collector = {
	.name = "latency",
	.enabled = enabled,
	.start = start,
	.label = latency_label_mark,
	.drain = drain,
	.reconfigure = reconfigure,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
