#include "daemon/query/scan.h"

#include "daemon/query/descendants.h"
#include "daemon/query/native.h"
#include "daemon/query/releases.h"

/* Less overlap than this is rounding, as when one answer's end is the next question's start. */
#define GRAZE_NS NS_PER_MS

struct scanning {
	struct query *query;
	const struct scan *asked;
	struct releases releases;
	bool list_calls;
	/* The topics of counters that this scan is the first to read, as strings. */
	uint32_t topics[TABLE_COUNT];
	size_t topic_count;
};

int query_read(struct query *query, struct scan *scan, struct error *error)
{
	scan->dict = query->dict;
	return history_scan(query->history, scan, error);
}

void query_reach(const struct query *query, int64_t *ret_since_ns, int64_t *ret_until_ns)
{
	history_reach(query->history, ret_since_ns, ret_until_ns);
}

static void add_topic(struct scanning *scanning, const char *name, uint32_t parts)
{
	if ((scanning->asked->parts & parts) && !(scanning->query->seen.parts & parts))
		scanning->topics[scanning->topic_count++] =
			dict_add_string(scanning->query->dict, name);
}

static int add_counter(const struct scanning *scanning, const struct counter *counter)
{
	struct query_seen *seen = &scanning->query->seen;
	struct pool *pool = scanning->query->pool;

	if (counter->kind == COUNTER_PROBE && scanning->list_calls)
		return table_find(pool, &seen->watched_calls, counter->topic) ? 0 : -ENOMEM;
	for (size_t i = 0; i < scanning->topic_count; i++) {
		if (counter->topic != scanning->topics[i])
			continue;
		if (counter->kind == COUNTER_LOSS)
			return tallies_add(pool, &seen->losses, counter->name, 0, counter->value);
		if (counter->kind == COUNTER_NOTICE)
			return tallies_add(pool, &seen->stored_notices, counter->name,
					   counter->topic, counter->value);
	}
	return 0;
}

static void add_machine(struct query *query, const struct interval *interval)
{
	struct query_seen *seen = &query->seen;
	struct machine before = seen->machine;

	if (!seen->intervals++)
		seen->first_kernel = interval->machine.kernel;
	else if (before.boot_id != interval->machine.boot_id)
		seen->rebooted = true;
	seen->observed_ns += interval->duration_ns;
	seen->machine = interval->machine;
	seen->machine.present = before.present | machine_present(&interval->machine);
	readings_add(&machine_readings, before.value, interval->machine.value);
	memcpy(seen->machine.value, before.value, sizeof(before.value));
}

static int scan_interval(void *data, const struct interval *interval)
{
	struct scanning *scanning = data;
	struct query_seen *seen = &scanning->query->seen;
	struct query_cache *cache = &scanning->query->cache;
	struct interval shown = *interval; /* It shares the rows, which were read for this scan. */
	int r = query_check(scanning->query, NULL);

	if (!seen->until_ns || interval->start_ns < seen->since_ns)
		seen->since_ns = interval->start_ns;
	seen->until_ns = MAX(seen->until_ns, interval->end_ns);
	if (!seen->scanned)
		add_machine(scanning->query, interval);
	for (size_t i = 0; r == 0 && i < interval->counters.count; i++)
		r = add_counter(scanning, &interval->counters.items[i]);
	releases_apply(&scanning->releases, &shown);
	if (r == 0 && scanning->query->filter.under)
		r = descendants_update(scanning->query, interval);
	if (r == 0)
		r = native_hide(scanning->query, &shown);
	if (r == 0)
		r = scanning->asked->each(scanning->asked->data, &shown);
	if (scanning->asked->forget_labels) /* The store will give their ids to other sets. */
		cache->label_verdicts.count = cache->kept_labels.count = 0;
	return r;
}

static int refuse_two_measures(const struct query *query, struct error *error)
{
	const char *label = label_name(__builtin_ctzll(signals[query->signal].measure));
	const char *first = dict_string(query->dict, query->seen.measure);

	return error_set(
		error, -EINVAL,
		"there are samples of both %s and %s, which cannot be added up; choose one, "
		"as with --label %s=%s",
		first, dict_string(query->dict, query->seen.other_measure), label, first);
}

/* All that the filter and query_keep_labels() may read of a sample, when these are asked for. */
static label_mask labels_read(label_mask labels)
{
	labels |= LABEL_BIT(LABEL_CONTEXT) | LABEL_BIT(LABEL_IDLE) | LABEL_BIT(LABEL_DURING);
	if (labels & LABEL_BIT(LABEL_PID))
		labels |= LABEL_BIT(LABEL_CONTAINER);
	if (labels & LABEL_BIT(LABEL_COMM))
		labels |= LABEL_BIT(LABEL_COMMAND);
	if (labels & (LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER)))
		labels |= LABEL_BIT(LABEL_CGROUP);
	if (labels & LABEL_BIT(LABEL_TID))
		labels |= LABEL_BIT(LABEL_THREAD);
	return labels;
}

int query_scan(struct query *query, const struct scan *asked, struct error *error)
{
	int64_t graze = query->until_ns - query->since_ns > 4 * GRAZE_NS ? GRAZE_NS : 0;
	label_mask filtered = query_filtered_labels(query);
	struct scanning scanning = { .query = query,
				     .asked = asked,
				     .list_calls = filtered & LABEL_BIT(LABEL_DURING) };
	struct query_seen *seen = &query->seen;
	uint64_t hidden_ns = seen->hidden_ns;
	struct scan scan = *asked;
	int r = 0, limit;

	add_topic(&scanning, "daemon", ~0U);
	add_topic(&scanning, "latency", PART_TIMINGS | PART_CALLS | PART_PROBE_EVENTS);
	add_topic(&scanning, "cgroups", PART_ACCOUNTS);
	add_topic(&scanning, "processes",
		  query->filter.under && !seen->scanned ? ~0U : PART_PROCESSES);
	add_topic(&scanning, "machine", PART_DEVICES);
	add_topic(&scanning, "machine_events", PART_EVENTS);
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		add_topic(&scanning, signal_name(signal), PART_SAMPLES(signal));
	scan.parts |= query->filter.under ? PART_PROCESSES : 0;
	scan.since_ns = query->since_ns + graze;
	scan.until_ns = query->until_ns - (query->reaches_now ? 0 : graze);
	scan.labels |= filtered | signals[query->signal].measure;
	scan.summing.labels = labels_read(scan.labels);
	/* A filter could be left with a handful of rows, and a release with none to cancel. */
	if (!query_matches_all(query, query->signal) || query->signal == SIGNAL_MEMORY)
		scan.summing.estimate = NULL;
	/* A release is matched with its gain by the whole stack, and may have other labels. */
	if (scan.parts & PART_SAMPLES(SIGNAL_MEMORY)) {
		scan.detail = MAX(scan.detail, DETAIL_FUNCTIONS);
	} else if (query->filter.skip_unmatched && filtered) {
		scan.summing.wanted = query_may_need;
		scan.summing.data = query;
	}
	scan.each = scan_interval;
	scan.data = &scanning;
	query->cache.kept_mask = query->cache.kept_labels.count = 0;
	query->cache.shown_stacks.count = 0;
	query->cache.scan = &scan;
	if (scan.since_ns < scan.until_ns && (scan.parts & PART_SAMPLES(SIGNAL_MEMORY)))
		r = releases_read(query, &scan, &scanning.releases, error);
	if (r >= 0 && scan.since_ns < scan.until_ns && query_check(query, NULL) == 0)
		r = query_read(query, &scan, error);
	query->cache.scan = NULL;
	/* This also gives a message to the failure of a check that was made along the way. */
	limit = query_check(query, error);
	if (limit < 0 || r < 0)
		return limit < 0 ? limit : r;
	/* A second pass over the waits has hidden the same ones again. */
	if (seen->parts & PART_SAMPLES(SIGNAL_WAITS))
		seen->hidden_ns = hidden_ns;
	seen->scanned = true;
	seen->parts |= scan.parts;
	seen->labels_gone |= scan.labels_gone & scan.labels;
	seen->offsets_gone |= scan.offsets_gone && scan.detail == DETAIL_OFFSETS;
	seen->stacks_folded |= scan.stacks_folded && asked->detail != DETAIL_LEAF;
	/* A coarse scan of leaves is made by a view that shows no functions. */
	seen->leaves_folded |= scan.leaves_folded && !(scan.coarse && asked->detail == DETAIL_LEAF);
	seen->damage = scan.damage ?: seen->damage;
	return seen->other_measure ? refuse_two_measures(query, error) : 0;
}

struct run_span {
	struct query *query;
	uint32_t run;
	int64_t since_ns, until_ns;
};

static int extend_run_span(void *data, const struct interval *interval)
{
	struct run_span *span = data;
	bool found = false;

	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			found |= dict_labels(interval->dict, sample->labels)->value[LABEL_RUN] ==
				 span->run;
	vec_foreach(timing, &interval->timings)
		found |= dict_labels(interval->dict, timing->labels)->value[LABEL_RUN] == span->run;
	vec_foreach(call, &interval->calls)
		found |= dict_labels(interval->dict, call->labels)->value[LABEL_RUN] == span->run;
	if (found) {
		span->since_ns = span->until_ns ? span->since_ns : interval->start_ns;
		span->until_ns = interval->end_ns;
	}
	return query_check(span->query, NULL);
}

int query_fit_to_run(struct query *query, struct error *error)
{
	struct run_span span = { .query = query,
				 .run = dict_add_string(query->dict,
							query->filter.patterns[LABEL_RUN] ?: "") };
	struct scan scan = {
		.since_ns = query->since_ns,
		.until_ns = query->until_ns,
		.parts = (PART_SAMPLES(SIGNAL_COUNT) - 1) | PART_TIMINGS | PART_CALLS,
		.labels = LABEL_BIT(LABEL_RUN),
		.each = extend_run_span,
		.data = &span,
	};
	int r;

	if (!span.run || (query->since_given && query->until_given))
		return 0;
	query->history->cuts = CUTS_ALL;
	r = query_read(query, &scan, error);
	query->history->cuts = CUTS_AT_EDGES;
	/* Where a roll-up has taken the label, the run's ends are not known. */
	if (r < 0 || !span.until_ns || (scan.labels_gone & LABEL_BIT(LABEL_RUN)))
		return r;
	if (!query->since_given)
		query->since_ns = MAX(query->since_ns, span.since_ns - GRAZE_NS);
	if (!query->until_given && span.until_ns + GRAZE_NS < query->until_ns) {
		query->until_ns = span.until_ns + GRAZE_NS;
		query->reaches_now = false;
	}
	return 0;
}
