/* The calls that have begun and not ended when an interval closes. */
#include "daemon/collect/latency/state.h"
#include "skel/latency.skel.h"

/* The oldest are listed, and the rest counted. */
#define LISTED_FOR_PROBE 64
#define LISTED_MAX 512
#define GATHERED_MAX 2048
#define BATCH 128

/* A call that ends on another thread has nothing to tell that its end was missed. */
#define GIVE_UP_NS NS_PER_HOUR
#define GIVE_UP_IN_DOUBT_NS NS_PER_MIN

/* A call of a user function, which an exception or a panic may have ended unseen. */
struct user_call {
	struct call_report report;
	struct pending_key key; /* Zero if it is in its thread's own record. */
};

struct flights {
	struct latency *latency;
	struct interval *interval;
	VEC(struct call_report) list;
	VEC(struct pending_key) dead;
	VEC(struct user_call) user_calls;
};

static void count_for(struct flights *flights, const struct call_report *report, const char *name)
{
	const struct probe *probe = probe_of_id(flights->latency, report->probe);

	interval_count(flights->interval, COUNTER_PROBE, probe->name, name, 1);
}

static int compare_ages(const void *a, const void *b)
{
	const struct call_report *left = a, *right = b;

	return COMPARE(left->start_ns, right->start_ns);
}

static void unlist_past(struct flights *flights, size_t kept)
{
	while (flights->list.count > kept)
		count_for(flights, &flights->list.items[--flights->list.count],
			  "in_flight_unlisted");
}

/* Leaves the oldest first. */
static void keep_oldest(struct flights *flights)
{
	unlist_past(flights, reports_pick_longest(flights->list.items, flights->list.count,
						  LISTED_FOR_PROBE));
	vec_sort(&flights->list, compare_ages);
	unlist_past(flights, LISTED_MAX);
}

static bool is_current(const struct latency *latency, const struct call_report *report)
{
	const struct probe *probe = probe_of_id(latency, report->probe);

	return probe && probe->state == PROBE_WATCHED &&
	       (!report->start_ns ||
		report->start_ns >= latency->programs.plans[report->probe].since_ns);
}

static int gather(void *data, const void *record)
{
	const struct call_report *report = record;
	struct flights *flights = data;

	if (!is_current(flights->latency, report))
		return 0;
	if (report->sampled)
		outcomes_note(flights->latency, report->probe, report->serial,
			      report->measure.duration_ns);
	if (flights->list.count == GATHERED_MAX)
		keep_oldest(flights);
	return vec_push(&flights->list, *report);
}

static int gather_user_call(struct flights *flights, const struct user_call *call)
{
	if (flights->user_calls.count < GATHERED_MAX)
		return vec_push(&flights->user_calls, *call);
	return call->report.keyed && !call->report.frame.goroutine ? 0
								   : gather(flights, &call->report);
}

static int gather_thread_call(void *data, const void *record)
{
	const struct call_report *report = record;

	return report->frame.sp ? gather_user_call(data, &(struct user_call){ .report = *report })
				: gather(data, report);
}

/* Counts it as unmatched, unless it has ended properly since it was listed. */
static void void_user_call(struct flights *flights, const struct user_call *call)
{
	const struct programs *programs = &flights->latency->programs;
	union bpf_iter_link_info thread = { .task.tid = call->report.origin.tid };
	int map = bpf_map__fd(programs->base->maps.pending);
	struct pending_call now;

	if (!call->key.key) {
		programs->plans[call->report.probe].left_serial = call->report.serial;
		iterator_run(programs->set[SET_BASE].fd[BASE_LIST_THREADS], &thread, 1, NULL, NULL);
	} else if (bpf_map_lookup_elem(map, &call->key, &now) == 0 &&
		   now.call.start_ns == call->report.start_ns &&
		   bpf_map_delete_elem(map, &call->key) == 0 && !(now.call.flags & CALL_UNTIMED)) {
		count_for(flights, &call->report, "unmatched");
	}
}

/* A call that its thread has left may be a suspended coroutine's or be over, so it is not listed.
 */
static int sift_user_calls(struct flights *flights)
{
	size_t count = flights->user_calls.count;
	__autofree struct frame_check *checks = calloc(count + 1, sizeof(*checks));
	const struct user_call *calls = flights->user_calls.items;
	int r = 0;

	if (!checks || !count)
		return checks ? 0 : -ENOMEM;
	for (size_t i = 0; i < count; i++)
		checks[i] = (struct frame_check){ calls[i].report.origin.tid
							  ?: calls[i].report.origin.task.pid,
						  .frame = calls[i].report.frame };
	check_user_frames(&flights->latency->stuck_reader, checks, count);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (checks[i].is_gone)
			void_user_call(flights, &calls[i]);
		else if (!calls[i].report.keyed || calls[i].report.frame.goroutine)
			r = gather(flights, &calls[i].report);
	}
	return r;
}

static int gather_pending(struct flights *flights, const struct pending_key *key,
			  const struct pending_call *begun, uint64_t now)
{
	struct call_report report = {
		.probe = begun->call.probe,
		.start_ns = begun->call.start_ns,
		.measure.duration_ns = now - begun->call.start_ns,
		.origin = begun->origin,
		.values = begun->call.values,
		.keyed = key->probe,
	};
	bool doubtful = report.start_ns < flights->latency->doubtful_before_ns;

	memcpy(report.measure.during, begun->origin.during, sizeof(report.measure.during));
	if (!is_current(flights->latency, &report))
		return report.keyed && report.probe ? vec_push(&flights->dead, *key) : 0;
	if (!report.start_ns || report.start_ns > now) /* A block request may still be queued. */
		return 0;
	if (begun->call.nesting == NEST_USER) {
		report.frame =
			(struct user_frame){ begun->call.sp, begun->goroutine, begun->call.key };
		if (begun->goroutine || !report.keyed || report.measure.duration_ns < GIVE_UP_NS)
			return gather_user_call(flights, &(struct user_call){ report, *key });
	}
	if (!report.keyed ||
	    report.measure.duration_ns < (doubtful ? GIVE_UP_IN_DOUBT_NS : GIVE_UP_NS))
		return gather(flights, &report);
	count_for(flights, &report, "unmatched");
	return vec_push(&flights->dead, *key);
}

static int gather_all_pending(struct flights *flights, int map)
{
	__autofree struct pending_call *calls = calloc(BATCH, sizeof(*calls));
	struct pending_key keys[BATCH];
	uint32_t position = 0;
	int result = calls ? 0 : -ENOMEM, r = 0;

	for (bool first = true; r == 0 && result == 0; first = false) {
		uint64_t now = (uint64_t)clock_ns(CLOCK_MONOTONIC);
		uint32_t count = BATCH;

		r = bpf_map_lookup_batch(map, first ? NULL : &position, &position, keys, calls,
					 &count, NULL);
		if (r < 0 && r != -ENOENT)
			return r;
		for (uint32_t i = 0; i < count && result == 0; i++)
			result = gather_pending(flights, &keys[i], &calls[i], now);
	}
	vec_foreach(key, &flights->dead)
		bpf_map_delete_elem(map, key);
	return result;
}

static int gather_all(struct flights *flights)
{
	const struct programs *programs = &flights->latency->programs;
	int r = 0;

	if (flights->latency->threads_in_calls)
		r = iterator_run(programs->set[SET_BASE].fd[BASE_LIST_THREADS], NULL,
				 sizeof(struct call_report), gather_thread_call, flights);
	flights->latency->threads_in_calls =
		r < 0 || flights->list.count || flights->user_calls.count;
	if (r == 0)
		r = gather_all_pending(flights, bpf_map__fd(programs->base->maps.pending));
	return r < 0 ? r : sift_user_calls(flights);
}

static size_t index_of(const uint32_t *tids, size_t count, uint32_t tid)
{
	size_t i = 0;

	while (i < count && tids[i] != tid)
		i++;
	return i;
}

/* Gives the calls of the threads that have waited longest the stacks that those have now. */
static void add_stacks(struct flights *flights)
{
	struct latency *latency = flights->latency;
	struct thread_stacks threads = { 0 };
	uint32_t *tids = threads.tids;
	size_t count = 0;

	vec_foreach(report, &flights->list)
		if (!report->keyed && report->origin.tid && count < READER_THREADS_MAX &&
		    index_of(tids, count, report->origin.tid) == count)
			tids[count++] = report->origin.tid;
	if (!count || !latency->programs.set[SET_STACKS].count)
		return;
	threads.count = count;
	read_thread_stacks(&latency->stuck_reader, &latency->programs.set[SET_STACKS], &threads);
	vec_foreach(report, &flights->list) {
		size_t i = index_of(tids, count, report->origin.tid);

		if (!report->keyed && i < count)
			report->origin.stack = threads.stacks[i];
	}
}

int flights_drain(struct latency *latency, struct interval *interval)
{
	struct flights flights = { .latency = latency, .interval = interval };
	int r;

	if (latency->counters.added[LATENCY_PENDING_FULL])
		latency->doubtful_before_ns = (uint64_t)latency->drained_ns;
	r = gather_all(&flights);
	keep_oldest(&flights);
	add_stacks(&flights);
	vec_foreach(report, &flights.list)
		if (r == 0)
			r = interval_add_call(latency, interval, report, true);
	latency->had_flights = flights.list.count || flights.user_calls.count;
	vec_free(&flights.user_calls);
	vec_free(&flights.list);
	vec_free(&flights.dead);
	return r;
}
