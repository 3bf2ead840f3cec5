#include "daemon/collect/latency/read/in_flight.h"

#include "daemon/collect/latency/read/memory.h"
#include "skel/latency.skel.h"

/* The oldest are listed, and the rest counted. */
#define LISTED_FOR_PROBE 64
#define LISTED_MAX 512
#define GATHERED_MAX 2048
#define BATCH 128

/* A call that ends on another thread has nothing to tell that its end was missed. */
#define GIVE_UP_NS NS_PER_HOUR
#define GIVE_UP_IN_DOUBT_NS NS_PER_MIN

struct open_report {
	struct call_report report;
	struct pending_key key; /* Zero for a call that is in its thread's own storage. */
};

struct pass {
	struct in_flight *in_flight;
	struct rows *rows;
	struct interval *interval;
	int pending_fd;
	VEC(struct call_report) list;
	VEC(struct open_report) user_calls; /* An exception may have ended them unseen. */
};

static void count_for(struct pass *pass, const struct call_report *report, const char *name)
{
	const struct probe *probe = probe_of_id(pass->rows->table, report->probe);

	interval_count(pass->interval, COUNTER_PROBE, probe->request.name, name, 1);
}

static int oldest_first(const void *a, const void *b)
{
	const struct call_report *left = a, *right = b;

	return COMPARE(left->start_ns, right->start_ns);
}

static void unlist_past(struct pass *pass, size_t kept)
{
	while (pass->list.count > kept)
		count_for(pass, &pass->list.items[--pass->list.count], "in_flight_unlisted");
}

static void keep_oldest(struct pass *pass)
{
	unlist_past(pass,
		    reports_pick_longest(pass->list.items, pass->list.count, LISTED_FOR_PROBE));
	vec_sort(&pass->list, oldest_first);
	unlist_past(pass, LISTED_MAX);
}

/* False if its probe has been switched off since it began. */
static bool is_current(const struct rows *rows, const struct call_report *report)
{
	const struct probe *probe = probe_of_id(rows->table, report->probe);

	return probe && probe->state == PROBE_WATCHED &&
	       (!report->start_ns ||
		report->start_ns >= rows->programs->plans[report->probe].since_ns);
}

/* A user function that its thread has left may be a coroutine's, or be over, so it is not listed.
 */
static bool is_set_aside(const struct call_report *report)
{
	return report->keyed && report->frame.sp && !report->frame.goroutine;
}

static int add_to_list(struct pass *pass, const struct call_report *report)
{
	if (is_set_aside(report))
		return 0;
	if (report->sampled) {
		uint64_t call = call_key(report->probe, report->serial);

		reports_note_duration(pass->in_flight->reports, call, report->measure.duration_ns);
		u64map_slot(&pass->in_flight->reports->cut_calls, call);
	}
	if (pass->list.count == GATHERED_MAX)
		keep_oldest(pass);
	return vec_push(&pass->list, *report);
}

static int gather(struct pass *pass, const struct open_report *call)
{
	if (call->report.frame.sp && pass->user_calls.count < GATHERED_MAX)
		return vec_push(&pass->user_calls, *call);
	return add_to_list(pass, &call->report);
}

static int gather_from_thread(void *data, const void *record)
{
	struct open_report call = { .report = *(const struct call_report *)record };
	struct pass *pass = data;

	return is_current(pass->rows, &call.report) ? gather(pass, &call) : 0;
}

/* Counts a call as unmatched, unless it has ended properly since it was read. */
static void give_up(struct pass *pass, const struct open_report *call)
{
	const struct programs *programs = pass->rows->programs;
	struct pending_call now;

	if (!call->key.key && !call->key.probe) {
		programs->plans[call->report.probe].left_serial = call->report.serial;
		iterator_run(programs->set[SET_BASE].fd[BASE_LIST_THREADS], call->report.origin.tid,
			     1, NULL, NULL);
	} else if (bpf_map_lookup_elem(pass->pending_fd, &call->key, &now) == 0 &&
		   now.call.start_ns == call->report.start_ns &&
		   bpf_map_delete_elem(pass->pending_fd, &call->key) == 0 &&
		   !(now.call.flags & CALL_UNTIMED)) {
		count_for(pass, &call->report, "unmatched");
	}
}

static int gather_pending(struct pass *pass, const struct pending_key *key,
			  const struct pending_call *begun, uint64_t now)
{
	struct open_report call = { { .probe = begun->call.probe,
				      .start_ns = begun->call.start_ns,
				      .measure.duration_ns = now - begun->call.start_ns,
				      .origin = begun->origin,
				      .values = begun->call.values,
				      .keyed = key->probe },
				    *key };
	struct call_report *report = &call.report;
	bool doubtful = report->start_ns < pass->in_flight->doubtful_before_ns;

	memcpy(report->measure.during, begun->origin.during, sizeof(report->measure.during));
	if (begun->call.nesting == NEST_USER)
		report->frame =
			(struct user_frame){ begun->call.sp, begun->goroutine,
					     (uint32_t)begun->call.key,
					     .links_frame = begun->call.flags & CALL_LINKS_FRAME };
	if (!is_current(pass->rows, report)) {
		if (report->keyed && report->probe)
			bpf_map_delete_elem(pass->pending_fd, key);
		return 0;
	}
	if (!report->start_ns || report->start_ns > now) /* A block request may still be queued. */
		return 0;
	if (!report->keyed || report->frame.goroutine ||
	    report->measure.duration_ns < (doubtful ? GIVE_UP_IN_DOUBT_NS : GIVE_UP_NS))
		return gather(pass, &call);
	give_up(pass, &call);
	return 0;
}

/* Batches go by hash bucket, so deleting what has been read disturbs none. */
static int gather_all_pending(struct pass *pass)
{
	__autofree struct pending_call *calls = calloc(BATCH, sizeof(*calls));
	struct pending_key keys[BATCH];
	uint32_t position = 0;
	int result = calls ? 0 : -ENOMEM, r = 0;

	for (bool first = true; r == 0 && result == 0; first = false) {
		uint64_t now = (uint64_t)clock_ns(CLOCK_MONOTONIC);
		uint32_t count = BATCH;

		r = bpf_map_lookup_batch(pass->pending_fd, first ? NULL : &position, &position,
					 keys, calls, &count, NULL);
		if (r < 0 && r != -ENOENT)
			return r;
		for (uint32_t i = 0; i < count && result == 0; i++)
			result = gather_pending(pass, &keys[i], &calls[i], now);
	}
	return result;
}

static int check_user_calls(struct pass *pass)
{
	const struct open_report *calls = pass->user_calls.items;
	size_t count = pass->user_calls.count;
	__autofree struct frame_check *checks = calloc(count + 1, sizeof(*checks));
	int r = checks ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < count; i++) {
		checks[i].pid = calls[i].report.origin.tid ?: calls[i].report.origin.task.pid;
		checks[i].frame = calls[i].report.frame;
	}
	if (r == 0 && count)
		memory_check_frames(&pass->in_flight->stuck, checks, count);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (checks[i].is_gone)
			give_up(pass, &calls[i]);
		else
			r = add_to_list(pass, &calls[i].report);
	}
	return r;
}

static size_t index_of(const struct thread_stacks *threads, uint32_t tid)
{
	size_t i = 0;

	while (i < threads->count && threads->tids[i] != tid)
		i++;
	return i;
}

/* Gives the calls of the threads that have waited longest the stacks that those have now. */
static void add_stacks(struct pass *pass)
{
	const struct loaded_set *programs = &pass->rows->programs->set[SET_STACKS];
	struct thread_stacks threads = { 0 };

	vec_foreach(report, &pass->list)
		if (!report->keyed && report->origin.tid &&
		    threads.count < ARRAY_SIZE(threads.tids) &&
		    index_of(&threads, report->origin.tid) == threads.count)
			threads.tids[threads.count++] = report->origin.tid;
	if (!threads.count || !programs->count)
		return;
	memory_read_stacks(&pass->in_flight->stuck, programs, &threads);
	vec_foreach(report, &pass->list)
		if (!report->keyed && index_of(&threads, report->origin.tid) < threads.count)
			report->origin.stack =
				threads.stacks[index_of(&threads, report->origin.tid)];
}

int in_flight_drain(struct in_flight *in_flight, struct interval *interval)
{
	struct rows *rows = in_flight->reports->rows;
	struct pass pass = { in_flight, rows, interval,
			     .pending_fd = bpf_map__fd(rows->programs->base->maps.pending) };
	int r = 0;

	if (in_flight->in_threads)
		r = iterator_run(rows->programs->set[SET_BASE].fd[BASE_LIST_THREADS], 0,
				 sizeof(struct call_report), gather_from_thread, &pass);
	in_flight->in_threads = r < 0 || pass.list.count || pass.user_calls.count;
	if (r == 0)
		r = gather_all_pending(&pass);
	in_flight->any = r < 0 || pass.list.count || pass.user_calls.count;
	if (r == 0)
		r = check_user_calls(&pass);
	keep_oldest(&pass);
	add_stacks(&pass);
	vec_foreach(report, &pass.list)
		if (r == 0)
			r = rows_add_call(rows, interval, report, true);
	vec_free(&pass.list);
	vec_free(&pass.user_calls);
	return r;
}
