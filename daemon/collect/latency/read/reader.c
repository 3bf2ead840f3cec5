#include "daemon/collect/latency/read/reader.h"

#include "daemon/collect/latency/read/histograms.h"
#include "daemon/collect/latency/read/in_flight.h"
#include "include/bpf/buckets.h"
#include "skel/latency.skel.h"

/* What the programs spend on a call that they time, beyond its hooks. These are estimates. */
#define CALL_WORK_NS 300
#define EVENT_WORK_NS 3000 /* Each has a stack. */
#define SYSCALL_HOOK_NS 40

static const struct counter_spec counter_specs[LATENCY_COUNTER_COUNT] = {
	[LATENCY_NO_STORAGE] = { COUNTER_LOSS, "latency", "no_thread_storage" },
	[LATENCY_REENTERED] = { COUNTER_LOSS, "latency", "inside_another_probe" },
	[LATENCY_TOO_DEEP] = { COUNTER_LOSS, "latency", "nested_too_deep" },
	[LATENCY_PENDING_FULL] = { COUNTER_LOSS, "latency", "too_many_in_flight" },
	[LATENCY_TABLE_FULL] = { COUNTER_LOSS, "latency", "histograms_full" },
	[LATENCY_COARSE] = { COUNTER_TALLY, "latency", "calls_without_task" },
	[LATENCY_RING_FULL] = { COUNTER_TALLY, "latency", "reports_dropped" },
	[LATENCY_NO_FIELDS] = { COUNTER_TALLY, "latency", "calls_without_fields" },
};

/* The kernel's counters of one id, which only rise. */
struct totals {
	uint32_t hits, untimed, unmatched, lost;
};

struct reader {
	struct rows rows;
	struct reports reports;
	struct in_flight in_flight;
	struct counter_totals counters;
	int64_t drained_ns;
	bool was_hit;
	/* By id. */
	struct totals totals[PROBE_SLOTS_MAX]; /* At the last drain. */
	struct call_counts calls[PROBE_SLOTS_MAX];
};

int reader_new(struct programs *programs, struct probe_table *table, struct reader **ret)
{
	struct reader *reader = *ret = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	reader->rows = (struct rows){
		programs, table, .stacks = collect_state(programs->collect, &stacks_collector, NULL)
	};
	devices_init(&reader->rows.devices);
	reader->in_flight.reports = &reader->reports;
	reader->drained_ns = clock_ns(CLOCK_MONOTONIC);
	return reports_start(&reader->reports, &reader->rows);
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	timed_job_free(reader->in_flight.stuck);
	reports_free(&reader->reports);
	devices_free(&reader->rows.devices);
	free(reader);
}

/* What an id's counters have gained since the last drain. */
static struct totals take_gains(struct reader *reader, uint32_t id)
{
	const struct programs *programs = reader->rows.programs;
	struct totals before = reader->totals[id], *now = &reader->totals[id];

	*now = (struct totals){ 0, 0, programs->plans[id].unmatched, programs->plans[id].lost };
	for (size_t cpu = 0; cpu < programs->cpus; cpu++) {
		now->hits += programs->usage[cpu * programs->slots + id].hits;
		now->untimed += programs->usage[cpu * programs->slots + id].untimed;
	}
	return (struct totals){ now->hits - before.hits, now->untimed - before.untimed,
				now->unmatched - before.unmatched, now->lost - before.lost };
}

static uint64_t take_watched_ns(const struct reader *reader, struct probe *probe, int64_t now,
				uint64_t duration_ns)
{
	uint64_t watched = probe->watched_ns;

	if (probe->state == PROBE_WATCHED)
		watched += probe->watched_since_ns <= reader->drained_ns
				   ? duration_ns
				   : (uint64_t)(now - probe->watched_since_ns);
	probe->watched_ns = 0;
	probe->watched_since_ns = now;
	return MIN(watched, duration_ns);
}

/* Returns whether any probe was hit. */
static bool read_counters(struct reader *reader, struct interval *interval)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	const char *syscalls_part = NULL;
	bool any_hit = false;

	for (uint32_t id = 1; id < PROBE_SLOTS_MAX; id++) {
		struct probe *probe = reader->rows.table->by_id[id];
		const char *name = probe ? probe->request.name : NULL;
		struct totals gains;

		if (!probe || probe->is_drained)
			continue;
		reader->rows.programs->plans[id].time_next = true;
		gains = take_gains(reader, id);
		interval_count(interval, COUNTER_PROBE, name, "watched_ns",
			       take_watched_ns(reader, probe, now, interval->duration_ns));
		interval_count(interval, COUNTER_PROBE, name, "unmatched",
			       probe->target.fires_alone ? 0 : gains.unmatched);
		interval_count(interval, COUNTER_PROBE, name, "lost", gains.lost);
		interval_count(interval, COUNTER_COST, "latency", name,
			       (uint64_t)gains.hits * probe->attachment.hit_ns);
		reader->calls[id].untimed += gains.untimed;
		any_hit |= gains.hits;
		reader->in_flight.in_threads |=
			gains.hits && hook_stays_on_thread(probe->target.hook);
		if (probe->target.hook == HOOK_SYSCALL && probe->state == PROBE_WATCHED)
			syscalls_part = syscalls_part ? SYSCALLS_PART : name;
	}
	/* While any system call is watched, all others pay for the hook too, as hits of id 0. */
	interval_count(interval, COUNTER_COST, "latency", syscalls_part ?: SYSCALLS_PART,
		       (uint64_t)take_gains(reader, 0).hits * SYSCALL_HOOK_NS);
	reader->drained_ns = now;
	return any_hit;
}

/* Untimed calls wait for a timed one to stand for them, and are lost if none can come. */
static void settle_calls(struct reader *reader, struct interval *interval)
{
	for (uint32_t id = 1; id < PROBE_SLOTS_MAX; id++) {
		struct probe *probe = reader->rows.table->by_id[id];
		struct call_counts *calls = &reader->calls[id];

		if (!probe || probe->is_drained)
			continue;
		interval_count(interval, COUNTER_COST, "latency", probe->request.name,
			       calls->timed * (probe->target.hook == HOOK_EVENT ? EVENT_WORK_NS
										: CALL_WORK_NS));
		if (!calls->timed && probe->state != PROBE_WATCHED) {
			interval_count(interval, COUNTER_PROBE, probe->request.name, "lost",
				       calls->untimed);
			interval_count(interval, COUNTER_LOSS, "latency", "untimed",
				       calls->untimed);
		}
		if (calls->timed || probe->state != PROBE_WATCHED)
			*calls = (struct call_counts){ 0 };
		probe->is_drained = probe->state == PROBE_REMOVED;
	}
}

int reader_drain(struct reader *reader, uint32_t side, struct interval *interval)
{
	struct programs *programs = reader->rows.programs;
	LOCKED(&reader->rows.table->lock);
	bool is_hit = read_counters(reader, interval), keyed_skipped;
	/* A hit that the last drain saw may have come just after its change of sides. */
	bool has_calls = is_hit || reader->was_hit;
	int r = maps_read_counters(programs->base->maps.counters, counter_specs,
				   ARRAY_SIZE(counter_specs), &reader->counters, interval);
	int results[3] = { 0 };

	reader->was_hit = is_hit;
	interval_count(interval, COUNTER_LOSS, "latency", "skipped_by_kernel",
		       programs_take_skips(programs, &keyed_skipped));
	if (keyed_skipped || reader->counters.added[LATENCY_PENDING_FULL])
		reader->in_flight.doubtful_before_ns = (uint64_t)reader->drained_ns;
	if (reader->counters.added[LATENCY_COARSE])
		interval_notice(
			interval, "latency",
			"the histograms were full, so some calls are counted under [other], without their process; raise [latency] entries");
	devices_recheck(&reader->rows.devices);
	if (has_calls)
		results[0] = histograms_drain(&reader->rows, side, interval, reader->calls);
	/* In this order, a sampled call that ends meanwhile is seen by one or the other. */
	if (has_calls || reader->in_flight.any)
		results[1] = in_flight_drain(&reader->in_flight, interval);
	results[2] = reports_drain(&reader->reports, side, has_calls, interval);
	settle_calls(reader, interval);
	return MIN(MIN(r, results[0]), MIN(results[1], results[2]));
}

void reader_label_sample(struct reader *reader, struct interval *interval,
			 const struct call_mark *mark, struct labels *labels)
{
	char buckets[CALL_MARK_DEPTH * 32] = "", *end = buckets;
	LOCKED(&reader->rows.table->lock);

	for (size_t i = 0; i < CALL_MARK_DEPTH; i++) {
		uint64_t call = call_key(mark->probe[i], mark->serial[i]);

		if (!probe_of_id(reader->rows.table, mark->probe[i]))
			continue;
		end += snprintf(end, 12, "%s%u", end > buckets ? ";" : "",
				bucket_of(reports_duration(&reader->reports, call)));
		if (u64map_find(&reader->reports.cut_calls, call))
			end += snprintf(end, 20, "@%jx", (uintmax_t)call);
	}
	labels->value[LABEL_DURING] = rows_during(&reader->rows, interval->dict, mark->probe);
	labels->value[LABEL_DURING_BUCKETS] = dict_add_string(interval->dict, buckets);
}
