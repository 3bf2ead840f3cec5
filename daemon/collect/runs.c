#include "daemon/collect/runs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "daemon/collect/cpu/rates.h"
#include "daemon/collect/loop.h"
#include "daemon/collect/maps.h"
#include "include/bpf/runs.h"
#include "lib/runid.h"
#include "lib/units.h"
#include "lib/worker.h"
#include "skel/runs.skel.h"

#define DEFAULT_RUN_HZ 999

struct run {
	int pidfd;
	uint32_t frequency;
};

struct runs {
	struct collect *collect;
	struct runs_bpf *bpf;
	struct bpf_link *fork_hook; /* Only while a run lasts. */
	struct worker *detacher;
	struct counter_totals counters;
	int epoll_fd, boost_fd;
	struct run list[RUNS_MAX];
	size_t count;
	int64_t last_id_ns;
	uint32_t boost_hz;
	int64_t boost_until_ns;
};

static int set_rates(struct runs *runs, struct error *error)
{
	uint32_t run_hz = 0;

	for (size_t i = 0; i < runs->count; i++)
		run_hz = MAX(run_hz, runs->list[i].frequency);
	return cpu_set_rates(runs->collect, runs->boost_hz, run_hz, error);
}

static void detach(void *link)
{
	bpf_link__destroy(link);
}

static void end_run(struct runs *runs, size_t at)
{
	struct bpf_link *hook;

	epoll_ctl(runs->epoll_fd, EPOLL_CTL_DEL, runs->list[at].pidfd, NULL);
	close(runs->list[at].pidfd);
	runs->list[at] = runs->list[--runs->count];
	set_rates(runs, NULL);
	if (runs->count)
		return;
	collect_control(runs->collect)->runs_active = false;
	hook = TAKE(runs->fork_hook);
	if (!runs->detacher)
		worker_new("profd-runs", &runs->detacher);
	if (!runs->detacher || worker_post(runs->detacher, detach, hook) < 0)
		detach(hook);
}

static void on_event(void *data)
{
	struct runs *runs = data;
	uint64_t firings;

	if (read(runs->boost_fd, &firings, sizeof(firings)) > 0) {
		runs->boost_hz = 0;
		set_rates(runs, NULL);
	}
	for (size_t i = runs->count; i-- > 0;)
		if (poll(&(struct pollfd){ .fd = runs->list[i].pidfd, .events = POLLIN }, 1, 0) > 0)
			end_run(runs, i);
}

static int watch(struct runs *runs, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(runs->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

struct errand {
	struct collect *collect;
	struct runs *runs;
	struct run_start *run;
	uint32_t frequency;
	int64_t duration_ns;
	struct error *error;
};

static int label(struct runs *runs, struct run_start *run, int64_t id_ns, struct error *error)
{
	int r;

	if (!runs->fork_hook)
		runs->fork_hook = bpf_program__attach(runs->bpf->progs.inherit_run);
	if (!runs->fork_hook)
		return error_set(error, -EIO, "cannot attach the fork hook: %m");
	run->id = run_id_at(id_ns);
	r = bpf_map_update_elem(bpf_map__fd(runs->bpf->maps.shared_runs), &run->pidfd, &run->id,
				BPF_ANY);
	if (r < 0)
		return error_set(error, -EIO, "cannot label the process: %s", strerror(-r));
	collect_control(runs->collect)->runs_active = true;
	return set_rates(runs, error);
}

static int start_run(void *argument)
{
	const struct errand *errand = argument;
	uint32_t cap = collect_config(errand->collect)->cpu.run_frequency;
	int64_t now = clock_ns(CLOCK_REALTIME), id_ns;
	struct run_start *run = errand->run;
	struct runs *runs = errand->runs;
	int pidfd, r;

	if (run->frequency > cap)
		return error_set(
			errand->error, -E2BIG,
			"%u Hz is over the cap of %u Hz; root can raise [cpu] run_frequency",
			run->frequency, cap);
	if (collect_control(errand->collect)->paused)
		return error_set(
			errand->error, -EBUSY,
			"collection is paused; root can end that with 'profctl pause --for 0'");
	/* A last id that is far ahead was given before the clock was stepped back. */
	id_ns = runs->last_id_ns > now + 2 * RUN_ID_MAX_LEAD_NS
			? now
			: MAX(now, runs->last_id_ns + RUN_ID_TICK_NS);
	if (runs->count == RUNS_MAX || id_ns > now + RUN_ID_MAX_LEAD_NS)
		return error_set(
			errand->error, -E2BIG,
			"the limit is %d runs at once and 10 a second; put the commands in one run",
			RUNS_MAX);
	pidfd = fcntl(run->pidfd, F_DUPFD_CLOEXEC, 3);
	if (pidfd < 0)
		return -errno;
	run->frequency = run->frequency ? run->frequency : MIN(DEFAULT_RUN_HZ, cap);
	runs->list[runs->count++] = (struct run){ pidfd, run->frequency };
	runs->last_id_ns = id_ns;
	r = watch(runs, pidfd);
	if (r == 0)
		r = label(runs, run, id_ns, errand->error);
	if (r < 0)
		end_run(runs, runs->count - 1);
	return r;
}

static int start_boost(void *argument)
{
	const struct errand *errand = argument;
	struct runs *runs = errand->runs;
	int r;

	runs->boost_hz = errand->duration_ns ? errand->frequency : 0;
	runs->boost_until_ns = clock_ns(CLOCK_MONOTONIC) + errand->duration_ns;
	r = set_rates(runs, errand->error);
	if (r < 0) {
		runs->boost_hz = 0;
		set_rates(runs, NULL);
	}
	timer_set(runs->boost_fd, runs->boost_hz ? errand->duration_ns : -1);
	return r;
}

static int send_errand(struct errand *errand, int (*function)(void *argument))
{
	errand->runs = collect_state(errand->collect, &runs_collector, errand->error);
	COLLECT_LOCKED(errand->collect);
	return errand->runs ? function(errand) : -EOPNOTSUPP;
}

int runs_start(struct collect *collect, struct run_start *run, struct error *error)
{
	return send_errand(&(struct errand){ collect, .run = run, .error = error }, start_run);
}

int runs_boost(struct collect *collect, uint32_t frequency, int64_t duration_ns,
	       struct error *error)
{
	struct errand errand = { collect, .frequency = frequency, .duration_ns = duration_ns,
				 .error = error };

	return send_errand(&errand, start_boost);
}

static void stop(void *state)
{
	struct runs *runs = state;

	for (size_t i = 0; i < runs->count; i++)
		close(runs->list[i].pidfd);
	worker_free(runs->detacher);
	bpf_link__destroy(runs->fork_hook);
	runs_bpf__destroy(runs->bpf);
	closep(&runs->epoll_fd);
	closep(&runs->boost_fd);
	free(runs);
}

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	struct runs *runs = malloc(sizeof(*runs));
	int r;

	if (!runs)
		return -ENOMEM;
	*runs = (struct runs){
		.collect = collect,
		.bpf = runs_bpf__open_opts(maps_options(collect)),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.boost_fd = timer_new(),
	};
	r = runs->bpf ? maps_load(collect, runs->bpf->skeleton, error) : -ENOMEM;
	if (r == 0)
		r = watch(runs, runs->boost_fd);
	if (r == 0)
		r = collect_watch(collect, runs->epoll_fd, on_event, runs);
	if (r < 0) {
		stop(runs);
		return r;
	}
	*ret_state = runs;
	return 0;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	static const struct counter_spec specs[] = {
		[RUNS_UNLABELLED] = { COUNTER_LOSS, "cpu", "task_left_out_of_run" },
	};
	struct runs *runs = state;

	return maps_read_counters(runs->bpf->maps.counters, specs, ARRAY_SIZE(specs),
				  &runs->counters, interval);
}

static void status(void *state, json_t *entry)
{
	const struct runs *runs = state;
	int64_t left = MAX(runs->boost_until_ns - clock_ns(CLOCK_MONOTONIC), 0);
	char boost[96] = "";

	if (runs->boost_hz)
		snprintf(boost, sizeof(boost), "; boosted to %u Hz for another %s", runs->boost_hz,
			 format_duration((uint64_t)left).text);
	json_put(entry, "summary", json_sprintf("%zu in progress%s", runs->count, boost));
	json_put(entry, "runs", json_integer((json_int_t)runs->count));
	json_put(entry, "boost_hz", json_integer(runs->boost_hz));
}

const struct collector runs_collector = {
	.name = "runs",
	.start = start,
	.drain = drain,
	.status = status,
	.stop = stop,
};
