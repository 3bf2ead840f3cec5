#include "daemon/collect/latency/read/reports.h"

#include "include/bpf/buckets.h"
#include "skel/latency.skel.h"

#define SLOW_TRIM_STEP 512
#define DURATIONS_USUAL 16384

static int by_probe_then_longest(const void *a, const void *b)
{
	const struct call_report *left = a, *right = b;

	if (left->probe != right->probe)
		return COMPARE(left->probe, right->probe);
	return COMPARE(right->measure.duration_ns, left->measure.duration_ns);
}

size_t reports_pick_longest(struct call_report *reports, size_t count, uint32_t most)
{
	uint32_t probe = 0, rank = 0;
	size_t kept = 0;

	if (count > 1)
		qsort(reports, count, sizeof(*reports), by_probe_then_longest);
	for (size_t i = 0; i < count; i++) {
		struct call_report report = reports[i];

		rank = report.probe == probe ? rank + 1 : 0;
		probe = report.probe;
		if (rank < most) {
			reports[i] = reports[kept];
			reports[kept++] = report;
		}
	}
	return kept;
}

/* A call only grows, so its end outranks any age that was seen before. */
void reports_note_duration(struct reports *reports, uint64_t call, uint64_t ns)
{
	const struct config *config = collect_config(reports->rows->programs->collect);
	uint64_t *slot = NULL;

	if (reports->durations[0].count < config_scale(config, DURATIONS_USUAL))
		slot = u64map_slot(&reports->durations[0], call);
	if (slot)
		*slot = MAX(*slot, ns);
	else
		reports->dropped++;
}

uint64_t reports_duration(const struct reports *reports, uint64_t call)
{
	const uint64_t *ns = NULL;

	for (size_t i = 0; !ns && i < DURATION_GENERATIONS; i++)
		ns = u64map_find(&reports->durations[i], call);
	return ns ? *ns : 0;
}

static void keep_slowest(struct reports *reports, uint32_t side)
{
	reports->slow[side].count = reports->trimmed_to[side] =
		reports_pick_longest(reports->slow[side].items, reports->slow[side].count,
				     reports->rows->programs->slowest);
}

static int on_report(void *context, void *data, size_t size)
{
	const struct duration_report *sampled = data;
	const struct call_report *report = data;
	struct reports *reports = context;
	uint32_t side;

	if (sampled->type == REPORT_DURATION) {
		reports_note_duration(reports, call_key(sampled->probe, sampled->serial),
				      sampled->duration_ns);
		return 0;
	}
	side = report->measure.side & 1;
	if (reports->slow[side].count >= reports->trimmed_to[side] + SLOW_TRIM_STEP)
		keep_slowest(reports, side);
	if (vec_push(&reports->slow[side], *report) < 0)
		reports->dropped++;
	return 0;
}

static void on_ready(void *ring)
{
	ring_buffer__consume(ring);
}

int reports_start(struct reports *reports, struct rows *rows)
{
	reports->rows = rows;
	reports->ring = ring_buffer__new(bpf_map__fd(rows->programs->base->maps.reports), on_report,
					 reports, NULL);
	if (!reports->ring)
		return -errno;
	return collect_watch(rows->programs->collect, ring_buffer__epoll_fd(reports->ring),
			     on_ready, reports->ring);
}

void reports_free(struct reports *reports)
{
	ring_buffer__free(reports->ring);
	vec_free(&reports->slow[0]);
	vec_free(&reports->slow[1]);
	u64map_free(&reports->cut_calls);
	for (size_t i = 0; i < DURATION_GENERATIONS; i++)
		u64map_free(&reports->durations[i]);
}

int reports_drain(struct reports *reports, uint32_t side, bool has_calls, struct interval *interval)
{
	__cleanup(mapping_close) struct mapping thresholds = { 0 };
	struct u64map *durations = reports->durations;
	int r;

	ring_buffer__consume(reports->ring);
	interval_count(interval, COUNTER_TALLY, "latency", "reports_dropped", reports->dropped);
	reports->dropped = 0;
	u64map_foreach(call, &reports->cut_calls)
		u64map_set(&interval->call_buckets, call->key,
			   bucket_of(reports_duration(reports, call->key)));
	if (!interval->partial) {
		u64map_free(&reports->cut_calls);
		u64map_free(&durations[DURATION_GENERATIONS - 1]);
		memmove(durations + 1, durations, (DURATION_GENERATIONS - 1) * sizeof(*durations));
		durations[0] = (struct u64map){ 0 };
	}
	if (!reports->slow[side].count && !has_calls)
		return 0;
	r = mapping_open(&thresholds, reports->rows->programs->base->maps.slowest);
	if (r == 0)
		memset((char *)thresholds.data + side * thresholds.size / 2, 0,
		       thresholds.size / 2);
	keep_slowest(reports, side);
	vec_foreach(report, &reports->slow[side])
		if (r == 0)
			r = rows_add_call(reports->rows, interval, report, false);
	vec_free(&reports->slow[side]);
	reports->trimmed_to[side] = 0;
	return r;
}
