/*
 * Chooses what a scan reads. It starts at the coarsest level, and takes finer intervals in place of
 * one where they are all still there and would give a better answer.
 */
#include "daemon/store/internal.h"

/* At the default limit on memory: the stored bytes that a scan reads for the sake of detail. */
#define DETAIL_BYTES (16 * MIB)
/* An interval in a bundle is small, but takes as long to read as one of this size. */
#define LEAST_BYTES KIB
/* Intervals that follow each other can lie this far apart by the wall clock. */
#define JITTER_NS NS_PER_MS

struct planner {
	struct catalog *catalog;
	const struct scan *scan;
	int finest; /* The finest level that is cheap enough to read. */
	struct entries *plan;
};

static int spend(void *data, const struct entry *entry)
{
	int64_t *left = data;

	*left -= MAX(entry->bytes, (int64_t)LEAST_BYTES);
	return *left < 0;
}

/* Whether a roll-up took something, other than labels, that the scan would like. */
static bool lacks_detail(const struct scan *scan, const struct entry *entry)
{
	table_mask reduced = entry->leaves_dropped | (entry->tables[VARIANT_MAIN] & PART_CALLS);

	if (scan->labels)
		reduced |= entry->tables[VARIANT_LABELS];
	if (scan->detail != DETAIL_LEAF)
		reduced |= entry->stacks_dropped;
	if (scan->detail == DETAIL_OFFSETS)
		reduced |= entry->tables[VARIANT_MAIN];
	return scan->parts & reduced;
}

/* The labels that the scan needs, and that the tables it reads have lost or could not have. */
static label_mask labels_missed(const struct scan *scan, const struct entry *entry)
{
	table_mask cpu = PART_SAMPLES(SIGNAL_CPU);

	return scan->labels &
	       (entry->format->labels_lacked | (scan->parts & cpu ? entry->labels_dropped[0] : 0) |
		(scan->parts & ~cpu ? entry->labels_dropped[1] : 0));
}

/* What one finer level has of a coarse interval. */
struct survey {
	const struct scan *scan;
	label_mask labels; /* These two are needed, and missing from the coarse interval. */
	table_mask tables;
	bool is_better;
	uint64_t observed_ns;
	int64_t covered_ns; /* It has no gap from the start of the window to here. */
};

static int survey_entry(void *data, const struct entry *entry)
{
	struct survey *survey = data;

	survey->observed_ns += MAX(entry->duration_ns, 1);
	if (entry->start_ns <= survey->covered_ns + JITTER_NS)
		survey->covered_ns = MAX(survey->covered_ns, entry->end_ns);
	survey->is_better |= survey->labels & ~labels_missed(survey->scan, entry) ||
			     survey->tables & entry->tables[VARIANT_MAIN];
	return 0;
}

/* 1 if the part of an interval inside a window is better read from finer levels. */
static int wants_finer(const struct planner *planner, const struct entry *entry, int64_t since,
		       int64_t until)
{
	const struct scan *scan = planner->scan;
	int64_t length = MIN(entry->end_ns - entry->start_ns, levels[entry->level].span_ns);
	/* Queries ask for a hair less than their window, which is no reason to read more. */
	int64_t slack = scan->coarse ? JITTER_NS : 0;
	bool too_long = entry->start_ns + slack < since || entry->end_ns - slack > until ||
			(scan->step_ns > 0 && length > scan->step_ns);

	for (int level = entry->level - 1; level >= 0; level--) {
		struct survey survey = {
			.scan = scan,
			.labels = labels_missed(scan, entry),
			.tables = scan->parts & entry->format->tables_lacked,
			.is_better =
				too_long || (level >= planner->finest && lacks_detail(scan, entry)),
			.covered_ns = MAX(since, entry->start_ns),
		};
		int r;

		if (!survey.is_better && !survey.labels && !survey.tables)
			break;
		r = catalog_walk(planner->catalog, level, entry->start_ns, entry->end_ns,
				 survey_entry, &survey);
		if (r < 0)
			return r;
		/* A gap is harmless only if it is outside the window, or nothing was observed in
		 * it. */
		if (survey.is_better && (survey.observed_ns >= MAX(entry->duration_ns, 1) ||
					 survey.covered_ns >= MIN(until, entry->end_ns)))
			return 1;
	}
	return 0;
}

/* Covers a span with this level and those below it. */
static int cover(const struct planner *planner, int level, int64_t since, int64_t until)
{
	__cleanup(vec_free) struct entries entries = { 0 };
	struct entries *plan = planner->plan;
	int64_t covered = since;
	int r;

	if (level < 0 || since >= until)
		return 0;
	r = catalog_list(planner->catalog, level, since, until, &entries);
	for (size_t i = 0; r >= 0 && i < entries.list.count; i++) {
		const struct entry *entry = &entries.list.items[i];

		r = wants_finer(planner, entry, since, until);
		if (r == 0)
			r = cover(planner, level - 1, covered, entry->start_ns);
		if (r)
			continue;
		if (plan->list.count &&
		    plan->list.items[plan->list.count - 1].end_ns > entry->start_ns)
			return -EUCLEAN;
		r = vec_push(&plan->list, *entry);
		covered = entry->end_ns;
	}
	return r < 0 ? r : cover(planner, level - 1, covered, until);
}

int plan_scan(struct store_reader *reader, const struct scan *scan, struct entries *ret)
{
	struct planner planner = { reader->catalog, scan, LEVEL_COUNT, ret };
	int64_t since = CLAMP(scan->since_ns, -STORE_MAX_TIME, STORE_MAX_TIME) + reader->clock_ns;
	int64_t until = CLAMP(scan->until_ns, -STORE_MAX_TIME, STORE_MAX_TIME) + reader->clock_ns;
	int r = 0;

	while (r == 0 && planner.finest > 0 && !scan->coarse) {
		int64_t left = (int64_t)(DETAIL_BYTES * reader->limits.memory_scale);

		r = catalog_walk(reader->catalog, planner.finest - 1, since, until, spend, &left);
		planner.finest -= r == 0;
	}
	return r < 0 ? r : cover(&planner, LEVEL_COUNT - 1, since, until);
}
