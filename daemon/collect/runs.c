#include "daemon/collect/runs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "daemon/collect/cpu/collector.h"
#include "daemon/collect/event/collector.h"
#include "daemon/collect/maps.h"
#include "include/bpf/runs.h"
#include "lib/runid.h"
#include "lib/units.h"
#include "skel/runs.skel.h"

#define DEFAULT_HZ 999
/* The runs, a boost of CPU time, and one for each event. */
#define MAX_SESSIONS (RUNS_MAX + 1 + EVENT_SAMPLERS_MAX)
/* What one more timer interrupt costs a virtual machine, which no BPF program can measure. */
#define INTERRUPT_NS 7000
/*
 * The timer interrupts every program, so a member gets more than DEFAULT_HZ only while a run's
 * tasks compute. They count as asleep after this long without a sample, which is checked this
 * often.
 */
#define ASLEEP_AFTER_NS (250 * NS_PER_MS)
#define SLEEP_CHECK_NS (20 * NS_PER_MS)

/* A run or a boost. */
struct session {
	int fd; /* It becomes readable when the session is over: a pidfd or a timerfd. */
	struct event_use use; /* Its sampler is NULL for CPU time, and its run 0 for a boost. */
	int64_t until_ns;     /* For a boost. */
};

/* Those whose cost the governor tells apart. */
enum asker {
	ROOT,
	MEMBERS,
	ASKER_COUNT
};

struct runs {
	struct collect *collect;
	struct runs_bpf *bpf;
	struct bpf_link *fork_hook; /* Only while a run lasts. */
	struct counter_totals counters;
	int epoll_fd, sleep_check_fd;
	int64_t run_began_ns; /* That of the latest. */
	struct {
		struct session items[MAX_SESSIONS];
		size_t count;
	} sessions;
	size_t run_count;
	int64_t last_id_ns;
	uint32_t divisor; /* For the rates of members' runs. */

	/* How much faster than usual each has had the CPUs interrupted, and how often in all. */
	uint32_t extra_hz[ASKER_COUNT];
	double extra_ticks[ASKER_COUNT];
	int64_t ticks_counted_ns;
};

static uint32_t rate_of(const struct runs *runs, const struct event_use *use)
{
	return use->privileged ? use->hz : MAX(use->hz / runs->divisor, 1);
}

static void count_ticks(struct runs *runs)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	double seconds = (double)(now - runs->ticks_counted_ns) / NS_PER_SEC;

	for (enum asker asker = 0; asker < ASKER_COUNT; asker++)
		runs->extra_ticks[asker] += runs->extra_hz[asker] * seconds;
	runs->ticks_counted_ns = now;
}

static bool are_asleep(const struct runs *runs)
{
	int64_t awake_ns = MAX(cpu_run_sampled_ns(runs->collect), runs->run_began_ns);

	return clock_ns(CLOCK_MONOTONIC) - awake_ns > ASLEEP_AFTER_NS;
}

static void detach(void *link)
{
	bpf_link__destroy(link);
}

/* Sets the samplers to what the sessions ask for. */
static int apply(struct runs *runs, struct error *error)
{
	uint32_t usual_hz = cpu_usual_hz(runs->collect), boost_hz = 0, run_hz = 0;
	struct event_use uses[MAX_SESSIONS];
	bool check_sleep = false;
	size_t count = 0;

	count_ticks(runs);
	runs->run_count = runs->extra_hz[ROOT] = runs->extra_hz[MEMBERS] = 0;
	vec_foreach(session, &runs->sessions) {
		struct event_use use = session->use;
		uint32_t *extra_hz = &runs->extra_hz[use.privileged ? ROOT : MEMBERS];

		use.hz = rate_of(runs, &use);
		runs->run_count += use.run != 0;
		if (use.sampler) {
			uses[count++] = use;
			continue;
		}
		if (!use.privileged && use.hz > DEFAULT_HZ) {
			check_sleep = true;
			use.hz = are_asleep(runs) ? DEFAULT_HZ : use.hz;
		}
		*extra_hz = MAX(*extra_hz, MAX(use.hz, usual_hz) - usual_hz);
		if (use.run)
			run_hz = MAX(run_hz, use.hz);
		else
			boost_hz = use.hz;
	}
	timer_set(runs->sleep_check_fd, check_sleep ? SLEEP_CHECK_NS : -1);
	event_samplers_set(runs->collect, uses, count);
	collect_control(runs->collect)->runs_active = runs->run_count > 0;
	if (!runs->run_count && runs->fork_hook)
		collect_defer(runs->collect, detach, TAKE(runs->fork_hook));
	return cpu_set_rates(runs->collect, boost_hz, run_hz, error);
}

static void on_sleep_check(void *runs)
{
	apply(runs, NULL);
}

static void end_session(struct runs *runs, struct session *session)
{
	epoll_ctl(runs->epoll_fd, EPOLL_CTL_DEL, session->fd, NULL);
	closep(&session->fd);
	event_sampler_put(session->use.sampler);
	*session = runs->sessions.items[--runs->sessions.count];
	apply(runs, NULL);
}

/* Takes over the session's descriptor and sampler. */
static int begin_session(struct runs *runs, struct session session, struct error *error)
{
	struct epoll_event event = { .events = EPOLLIN };
	int r;

	runs->sessions.items[runs->sessions.count++] = session;
	r = epoll_ctl(runs->epoll_fd, EPOLL_CTL_ADD, session.fd, &event) < 0 ? -errno
									     : apply(runs, error);
	if (r < 0)
		end_session(runs, &runs->sessions.items[runs->sessions.count - 1]);
	return r;
}

static void end_finished_sessions(void *data)
{
	struct runs *runs = data;

	for (size_t i = runs->sessions.count; i-- > 0;) {
		struct session *session = &runs->sessions.items[i];

		if (poll(&(struct pollfd){ .fd = session->fd, .events = POLLIN }, 1, 0) > 0)
			end_session(runs, session);
	}
}

static int next_run_id(struct runs *runs, uint32_t *ret_id, struct error *error)
{
	int64_t now = clock_ns(CLOCK_REALTIME), id_ns = MAX(now, runs->last_id_ns + RUN_ID_TICK_NS);

	/* A last id that is far ahead was given before the clock was stepped back. */
	if (runs->last_id_ns > now + 2 * RUN_ID_MAX_LEAD_NS)
		id_ns = now;
	if (runs->run_count == RUNS_MAX || id_ns > now + RUN_ID_MAX_LEAD_NS)
		return error_set(
			error, -E2BIG,
			"the limit is %d runs at once and 10 a second; put the commands in one run",
			RUNS_MAX);
	runs->last_id_ns = id_ns;
	*ret_id = run_id_at(id_ns);
	return 0;
}

static int label_process(struct runs *runs, int pidfd, uint32_t id, struct error *error)
{
	int r = bpf_map_update_elem(bpf_map__fd(runs->bpf->maps.shared_runs), &pidfd, &id, BPF_ANY);

	if (r < 0)
		return error_set(error, -EIO, "cannot label the process: %s", strerror(-r));
	if (!runs->fork_hook)
		runs->fork_hook = bpf_program__attach(runs->bpf->progs.inherit_run);
	return runs->fork_hook ? 0 : error_set(error, -EIO, "cannot attach the fork hook: %m");
}

/* Loads the sampler that a request needs, if any. Call it without the collect lock. */
static int prepare(struct collect *collect, const struct run_request *request,
		   struct runs **ret_runs, struct event_use *ret_use, struct error *error)
{
	*ret_runs = collect_state(collect, &runs_collector, error);
	*ret_use =
		(struct event_use){ .hz = request->frequency, .privileged = request->privileged };
	if (!*ret_runs)
		return -EOPNOTSUPP;
	if (!*request->event)
		return 0;
	return event_sampler_get(collect, request->event, request->privileged, &ret_use->sampler,
				 error);
}

static int admit_run(struct runs *runs, struct event_use *use, int pidfd, struct error *error)
{
	uint32_t cap = collect_config(runs->collect)->cpu.run_frequency;
	int r;

	use->hz = use->hz ?: MIN(DEFAULT_HZ, cap);
	if (use->hz > cap)
		return error_set(
			error, -E2BIG,
			"%u Hz is over the cap of %u Hz; root can raise [cpu] run_frequency",
			use->hz, cap);
	if (collect_control(runs->collect)->paused)
		return error_set(
			error, -EBUSY,
			"collection is paused; root can end that with 'profctl pause --for 0'");
	r = next_run_id(runs, &use->run, error);
	return r < 0 ? r : label_process(runs, pidfd, use->run, error);
}

int runs_start(struct collect *collect, struct run_request *request, int pidfd, uint32_t *ret_id,
	       struct error *error)
{
	struct session session = { 0 };
	struct runs *runs;
	int r = prepare(collect, request, &runs, &session.use, error);

	if (r < 0)
		return r;
	COLLECT_LOCKED(collect);
	r = admit_run(runs, &session.use, pidfd, error);
	if (r < 0) {
		event_sampler_put(session.use.sampler);
		return r;
	}
	session.fd = fcntl(pidfd, F_DUPFD_CLOEXEC, 3);
	request->frequency = rate_of(runs, &session.use);
	runs->run_began_ns = clock_ns(CLOCK_MONOTONIC);
	*ret_id = session.use.run;
	return begin_session(runs, session, error);
}

int runs_boost(struct collect *collect, struct run_request *request, int64_t duration_ns,
	       struct error *error)
{
	struct session session = { 0 };
	struct runs *runs;
	int r;

	if (!duration_ns)
		request->event = "";
	r = prepare(collect, request, &runs, &session.use, error);
	if (r < 0)
		return r;
	COLLECT_LOCKED(collect);
	for (size_t i = runs->sessions.count; i-- > 0;) {
		struct session *old = &runs->sessions.items[i];

		if (!old->use.run && (!duration_ns || old->use.sampler == session.use.sampler))
			end_session(runs, old);
	}
	if (!duration_ns)
		return 0;
	session.fd = timer_new();
	session.until_ns = clock_ns(CLOCK_MONOTONIC) + duration_ns;
	timer_set(session.fd, duration_ns);
	return begin_session(runs, session, error);
}

static void stop(void *state)
{
	struct runs *runs = state;

	vec_foreach(session, &runs->sessions)
		close(session->fd);
	bpf_link__destroy(runs->fork_hook);
	runs_bpf__destroy(runs->bpf);
	closep(&runs->epoll_fd);
	closep(&runs->sleep_check_fd);
	free(runs);
}

DEFINE_CLEANUP(struct runs *, stop)

static int start(struct collect *collect, void **ret_state, struct error *error)
{
	__cleanup(stopp) struct runs *runs = malloc(sizeof(*runs));
	int r;

	if (!runs)
		return -ENOMEM;
	*runs = (struct runs){
		.collect = collect,
		.bpf = runs_bpf__open_opts(maps_options(collect)),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.sleep_check_fd = timer_new(),
		.divisor = 1,
	};
	r = runs->bpf ? maps_load(collect, runs->bpf->skeleton, error) : -ENOMEM;
	if (r == 0)
		r = collect_watch(collect, runs->epoll_fd, end_finished_sessions, runs);
	if (r == 0)
		r = collect_watch(collect, runs->sleep_check_fd, on_sleep_check, runs);
	if (r == 0)
		*ret_state = TAKE(runs);
	return r;
}

static int drain(void *state, uint32_t side, struct interval *interval)
{
	static const struct counter_spec specs[] = {
		[RUNS_UNLABELLED] = { COUNTER_LOSS, "cpu", "task_left_out_of_run" },
	};
	static const char *const parts[] = { [ROOT] = "root", [MEMBERS] = "members" };
	struct runs *runs = state;

	apply(runs, NULL); /* This counts the ticks, and notices a change of the usual rate. */
	for (enum asker asker = 0; asker < ASKER_COUNT; asker++) {
		double ticks = runs->extra_ticks[asker] * interval->machine.cpus;

		interval_count(interval, COUNTER_COST, "runs", parts[asker],
			       (uint64_t)(ticks * INTERRUPT_NS));
		runs->extra_ticks[asker] = 0;
	}
	return maps_read_counters(runs->bpf->maps.counters, specs, ARRAY_SIZE(specs),
				  &runs->counters, interval);
}

static void throttle(void *state, const char *part, uint32_t divisor)
{
	struct runs *runs = state;

	runs->divisor = divisor;
	apply(runs, NULL);
}

static void status(void *state, json_t *entry)
{
	const struct runs *runs = state;
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	uint32_t boost_hz = 0;
	char boost[96] = "";

	vec_foreach(session, &runs->sessions) {
		if (session->use.run || session->use.sampler)
			continue;
		boost_hz = session->use.hz;
		snprintf(boost, sizeof(boost), "; boosted to %u Hz for another %s", boost_hz,
			 format_duration((uint64_t)MAX(session->until_ns - now, 0)).text);
	}
	json_put(entry, "summary", json_sprintf("%zu in progress%s", runs->run_count, boost));
	json_put(entry, "runs", json_integer((json_int_t)runs->run_count));
	json_put(entry, "boost_hz", json_integer(boost_hz));
}

const struct collector runs_collector = {
	.name = "runs",
	.start = start,
	.drain = drain,
	.throttle = throttle,
	.status = status,
	.stop = stop,
};
