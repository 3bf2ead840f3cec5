/*
 * A signal, or one call's latency, over time. Slices lie on multiples of their length. An interval
 * that crosses from one into the next is shared between them by time, and totals stay exact.
 */
#include "daemon/query/groups.h"
#include "daemon/query/profile.h"
#include "lib/histogram.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define DEFAULT_SLICES 30
#define MAX_SLICES 5000
#define DEFAULT_SERIES 5
#define MAX_SERIES 100
#define CELL_BYTES (3 * sizeof(struct u64map_entry))

struct slice {
	uint64_t observed_ns, count, ns;
	struct histogram latency;
	bool watched;
};

struct series {
	uint32_t group;
	uint64_t ns;
};

struct timeline {
	struct query *query;
	struct groups groups;
	uint32_t call;	     /* Or 0, for the query's signal. */
	struct nearest near; /* Among the calls that the window mentions. */
	bool call_known;
	int64_t start_ns, step_ns, longest_ns;
	VEC(struct slice) slices;
	VEC(struct series) series; /* By group, until they are sorted. */
	struct u64map cells;	   /* Nanoseconds, by slice and group. */
	struct sums total;
};

static void timeline_free(struct timeline *timeline)
{
	groups_free(&timeline->groups);
	vec_foreach(slice, &timeline->slices)
		histogram_free(&slice->latency);
	vec_free(&timeline->slices);
	vec_free(&timeline->series);
	u64map_free(&timeline->cells);
}

/* The part of an interval that lies in one slice, as distances from the interval's start. */
struct portion {
	size_t slice;
	uint64_t from, to, length;
};

static uint64_t up_to(uint64_t value, uint64_t at, uint64_t length)
{
	return (uint64_t)(((unsigned __int128)value * at + length / 2) / length);
}

static uint64_t share_of(const struct portion *portion, uint64_t value)
{
	if (portion->to - portion->from == portion->length)
		return value;
	return up_to(value, portion->to, portion->length) -
	       up_to(value, portion->from, portion->length);
}

static int add_time(struct timeline *timeline, size_t slice, const struct sample *sample)
{
	size_t cells = timeline->cells.count;
	int64_t group;
	uint64_t *cell;

	timeline->slices.items[slice].count += sample->count;
	timeline->slices.items[slice].ns += sample->value;
	timeline->total.count += sample->count;
	timeline->total.ns += sample->value;
	if (!timeline->groups.keys || !sample->value)
		return 0;
	group = groups_of_sample(&timeline->groups, sample);
	if (group < 0 || ((size_t)group == timeline->series.count &&
			  vec_push(&timeline->series, (struct series){ .group = group }) < 0))
		return -ENOMEM;
	cell = u64map_slot(&timeline->cells, (uint64_t)slice << 32 | (uint64_t)group);
	if (!cell)
		return -ENOMEM;
	*cell += sample->value;
	timeline->series.items[group].ns += sample->value;
	query_charge(timeline->query, (timeline->cells.count - cells) * CELL_BYTES);
	return 0;
}

static int add_samples(struct timeline *timeline, const struct portion *portion,
		       const struct sums *sums)
{
	uint64_t count = 0, given = 0;

	vec_foreach(row, &sums->rows) {
		struct sample part = *row;

		/* Rounded as a running sum, or all single samples would land in one slice. */
		count += row->count;
		part.count = share_of(portion, count) - MIN(given, share_of(portion, count));
		given += part.count;
		part.value = share_of(portion, row->value);
		if (add_time(timeline, portion->slice, &part) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_timings(struct timeline *timeline, const struct portion *portion,
		       const struct interval *interval)
{
	struct slice *slice = &timeline->slices.items[portion->slice];
	size_t capacity = slice->latency.buckets.capacity;
	struct query *query = timeline->query;

	vec_foreach(counter, &interval->counters)
		slice->watched |=
			counter->kind == COUNTER_PROBE && counter->topic == timeline->call;
	vec_foreach(timing, &interval->timings) {
		struct sample part = { .count = share_of(portion, timing->count) };
		uint64_t before;

		if (dict_labels(query->dict, timing->labels)->value[LABEL_PROBE] != timeline->call)
			continue;
		slice->watched = true;
		if (!part.count || !query_match_labels(query, timing->labels) ||
		    !query_match_bucket(query, timing->bucket))
			continue;
		before = up_to(timing->count, portion->from, portion->length);
		part.value = up_to(timing->sum_ns, before + part.count, timing->count) -
			     up_to(timing->sum_ns, before, timing->count);
		part.labels =
			query_keep_labels(query, timing->labels, groups_labels(&timeline->groups));
		if (histogram_add(&slice->latency, timing->bucket, part.count, part.value,
				  timing->max_ns) < 0 ||
		    add_time(timeline, portion->slice, &part) < 0)
			return -ENOMEM;
	}
	query_charge(query, (slice->latency.buckets.capacity - capacity) *
				    sizeof(struct histogram_bucket));
	timeline->call_known |= slice->watched;
	return 0;
}

static int spread(struct timeline *timeline, const struct interval *interval,
		  const struct sums *sums)
{
	int64_t start = interval->start_ns - timeline->start_ns, step = timeline->step_ns;
	int64_t length = MAX(interval->end_ns - interval->start_ns, 1);
	int r = 0;

	for (int64_t at = MAX(start, 0) / step;
	     at * step < start + length && (size_t)at < timeline->slices.count && r >= 0; at++) {
		const struct portion portion = {
			.slice = (size_t)at,
			.from = (uint64_t)MAX(at * step - start, 0),
			.to = (uint64_t)MIN((at + 1) * step - start, length),
			.length = (uint64_t)length,
		};

		timeline->slices.items[at].observed_ns += share_of(&portion, interval->duration_ns);
		r = timeline->call ? add_timings(timeline, &portion, interval)
				   : add_samples(timeline, &portion, sums);
	}
	return r;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct timeline *timeline = data;
	struct query *query = timeline->query;
	struct sums sums = { 0 };
	int r = 0;

	if (!timeline->call)
		r = sums_add(query, &sums, interval, query->signal,
			     groups_labels(&timeline->groups));
	if (r >= 0)
		r = spread(timeline, interval, &sums);
	sums_clear(query, &sums);
	return r;
}

static int survey_interval(void *data, const struct interval *interval)
{
	struct timeline *timeline = data;

	timeline->longest_ns = MAX(timeline->longest_ns, interval->end_ns - interval->start_ns);
	vec_foreach(counter, &interval->counters)
		if (timeline->call && counter->kind == COUNTER_PROBE && !timeline->call_known) {
			timeline->call_known = counter->topic == timeline->call;
			nearest_offer(&timeline->near, dict_string(interval->dict, counter->topic));
		}
	return 0;
}

/* The shortest round length that is not much less than this. */
static int64_t round_step(int64_t least_ns)
{
	static const int seconds[] = { 1,   2,	 5,    10,   15,   30,	  60,	 120,  300,
				       600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };

	least_ns -= least_ns / 10;
	for (size_t i = 0; i < ARRAY_SIZE(seconds); i++)
		if (seconds[i] * NS_PER_SEC >= least_ns)
			return seconds[i] * NS_PER_SEC;
	return (least_ns / NS_PER_DAY + 1) * NS_PER_DAY;
}

static int64_t slices_wanted(const struct query *query)
{
	int64_t slices = json_i64(query->parameters, "slices");

	return slices > 0 ? MIN(slices, MAX_SLICES / 2) : DEFAULT_SLICES;
}

/* Reads no rows: only how far the intervals reach, and how long they are. */
static int survey(struct timeline *timeline, struct scan *scan, struct error *error)
{
	struct query *query = timeline->query;
	struct scan times = { .labels = scan->labels, .each = survey_interval, .data = timeline };
	int64_t oldest, newest;

	query_reach(query, &oldest, &newest);
	times.step_ns = timeline->step_ns;
	if (!times.step_ns)
		times.step_ns =
			round_step((MIN(query->until_ns, newest) - MAX(query->since_ns, oldest)) /
				   slices_wanted(query));
	scan->step_ns = times.step_ns;
	return query_scan(query, &times, error);
}

static int make_slices(struct timeline *timeline, struct error *error)
{
	struct query *query = timeline->query;
	int64_t since = query->seen.since_ns, until = query->seen.until_ns, count;

	if (json_flag(query->parameters, "whole_window")) {
		since = query->seen.intervals ? MIN(since, query->since_ns) : query->since_ns;
		until = MAX(until, query->until_ns);
	}
	if (until > INT64_MAX / 8 * 7 || since < 0)
		return error_set(error, -EINVAL, "this window reaches too far for a timeline");
	if (!timeline->step_ns)
		timeline->step_ns = round_step(
			MAX((until - since) / slices_wanted(query), timeline->longest_ns));
	timeline->start_ns = since - since % timeline->step_ns;
	count = until > since ? (until - timeline->start_ns - 1) / timeline->step_ns + 1 : 0;
	if (count > MAX_SLICES)
		return error_set(
			error, -EINVAL,
			"steps of %s cut this window into more than %d slices; choose a longer --step",
			format_duration((uint64_t)timeline->step_ns).text, MAX_SLICES);
	if (timeline->longest_ns > timeline->step_ns + timeline->step_ns / 4)
		query_notice(
			query,
			"stored intervals here are up to %s long, and each is spread evenly over its steps",
			format_duration((uint64_t)timeline->longest_ns).text);
	while (count--)
		if (vec_push(&timeline->slices, (struct slice){ 0 }) < 0)
			return -ENOMEM;
	return 0;
}

/* Calls by power of two, for a heat map. */
static json_t *bands_json(const struct histogram *histogram)
{
	json_auto_t *bands = json_array();
	uint64_t count = 0;

	vec_foreach(it, &histogram->buckets) {
		uint32_t last = it->bucket | (BUCKET_SUBS - 1);

		count += it->count;
		if (it + 1 < histogram->buckets.items + histogram->buckets.count &&
		    it[1].bucket <= last)
			continue;
		if (json_push(bands, json_pack("{sI sI}", "le_ns",
					       (json_int_t)MIN(bucket_high(last), INT64_MAX),
					       "count", (json_int_t)count)) < 0)
			return NULL;
		count = 0;
	}
	return TAKE(bands);
}

static int put_latency(json_t *json, const struct slice *slice)
{
	const struct histogram *it = &slice->latency;

	return json_object_update_new(
		json, json_pack("{sb sI sI sI sI so}", "watched", slice->watched, "p50_ns",
				(json_int_t)histogram_quantile(it, 0.5), "p90_ns",
				(json_int_t)histogram_quantile(it, 0.9), "p99_ns",
				(json_int_t)histogram_quantile(it, 0.99), "max_ns",
				(json_int_t)it->max_ns, "buckets", bands_json(it)));
}

/* One value for each series shown and, if there are more, one for the rest. */
static json_t *values_json(const struct timeline *timeline, size_t slice, size_t shown)
{
	uint64_t rest = timeline->slices.items[slice].ns;
	json_auto_t *values = json_array();

	for (size_t i = 0; i < shown; i++) {
		const uint64_t *cell = u64map_find(
			&timeline->cells, (uint64_t)slice << 32 | timeline->series.items[i].group);

		rest -= cell ? *cell : 0;
		if (json_push(values, json_integer(cell ? (json_int_t)*cell : 0)) < 0)
			return NULL;
	}
	if (shown < timeline->series.count && json_push(values, json_integer((json_int_t)rest)) < 0)
		return NULL;
	return TAKE(values);
}

static json_t *slice_json(const struct timeline *timeline, size_t index, size_t shown)
{
	const struct slice *slice = &timeline->slices.items[index];
	int64_t since = timeline->start_ns + (int64_t)index * timeline->step_ns;
	json_auto_t *json =
		json_pack("{ss ss sb sI sI sI sf so}", "since", format_rfc3339(since).text, "until",
			  format_rfc3339(since + timeline->step_ns).text, "gap",
			  !slice->observed_ns, "observed_ns", (json_int_t)slice->observed_ns,
			  "count", (json_int_t)slice->count, "ns", (json_int_t)slice->ns, "rate",
			  percent_of(slice->ns, slice->observed_ns) / 100, "series_ns",
			  values_json(timeline, index, shown));

	return json && timeline->call && put_latency(json, slice) < 0 ? NULL : TAKE(json);
}

static int compare_series(const void *left, const void *right)
{
	const struct series *a = left, *b = right;

	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->group, b->group);
}

static json_t *series_json(const struct timeline *timeline, size_t shown)
{
	const struct dict *dict = timeline->query->dict;
	json_auto_t *list = json_array();
	uint64_t rest = timeline->total.ns;

	for (size_t i = 0; i < shown; i++) {
		const struct series *it = &timeline->series.items[i];
		json_t *json =
			json_pack("{ss sI}", "name",
				  dict_string(dict, groups_name(&timeline->groups, it->group)),
				  "ns", (json_int_t)it->ns);

		rest -= it->ns;
		if (json_push(list, json) < 0 ||
		    groups_put(&timeline->groups, &timeline->groups.list.items[it->group], json) <
			    0)
			return NULL;
	}
	if (shown < timeline->series.count &&
	    json_push(list, json_pack("{ss sI sI}", "name", "[other]", "ns", (json_int_t)rest,
				      "others", (json_int_t)(timeline->series.count - shown))) < 0)
		return NULL;
	return TAKE(list);
}

static int put_totals(struct timeline *timeline, json_t *reply, struct error *error)
{
	struct query *query = timeline->query;
	const char *name = dict_string(query->dict, timeline->call);

	if (!timeline->call)
		return sums_put_totals(query, &timeline->total, reply);
	if (!timeline->call_known && timeline->near.best)
		return error_set(error, -ENOENT,
				 "no call '%.64s' was watched in this window; did you mean '%s'?",
				 name, timeline->near.best);
	if (!timeline->call_known && query->seen.intervals)
		return error_set(
			error, -ENOENT,
			"no call '%.64s' was watched in this window; see 'profctl latency'", name);
	if (!timeline->total.count)
		query_explain_empty(query, "calls");
	return json_object_update_new(reply,
				      json_pack("{ss sI sI}", "call", name, "count",
						(json_int_t)timeline->total.count, "total_ns",
						(json_int_t)timeline->total.ns)) < 0
		       ? -ENOMEM
		       : 0;
}

static int timeline_reply(struct timeline *timeline, json_t **ret, struct error *error)
{
	int64_t wanted = json_i64(timeline->query->parameters, "series");
	size_t shown = MIN(timeline->series.count,
			   (size_t)(wanted > 0 ? MIN(wanted, MAX_SERIES) : DEFAULT_SERIES));
	json_auto_t *slices = json_array();
	json_auto_t *reply = NULL;
	int r;

	vec_sort(&timeline->series, compare_series);
	for (size_t i = 0; i < timeline->slices.count; i++)
		if (json_push(slices, slice_json(timeline, i, shown)) < 0)
			return -ENOMEM;
	reply = json_pack("{sI so sO}", "step_ns", (json_int_t)timeline->step_ns, "series",
			  series_json(timeline, shown), "slices", slices);
	r = reply ? put_totals(timeline, reply, error) : -ENOMEM;
	if (r >= 0)
		*ret = TAKE(reply);
	return r;
}

static int read_parameters(struct timeline *timeline, struct error *error)
{
	struct query *query = timeline->query;
	int r = sort_keys_read(query, "by", &timeline->groups.keys, error);

	timeline->near.typed = json_text(query->parameters, "call");
	timeline->call = dict_add_string(query->dict, timeline->near.typed);
	timeline->step_ns = json_i64(query->parameters, "step_ns");
	if (r < 0)
		return r;
	if (timeline->step_ns &&
	    (timeline->step_ns < 100 * NS_PER_MS || timeline->step_ns > 366 * NS_PER_DAY))
		return error_set(error, -EINVAL, "--step must be between 100ms and a year");
	if (timeline->groups.keys & LABEL_BIT(KEY_SRCLINE))
		return error_set(error, -EINVAL,
				 "a timeline cannot be stacked by srcline; try symbol");
	if (timeline->call && (timeline->groups.keys & KEYS_OF_CODE))
		return error_set(
			error, -EINVAL,
			"a call's latency has no symbols; try --by comm, or 'profctl why'");
	return 0;
}

int query_timeline(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(timeline_free) struct timeline timeline = { .query = query,
							      .groups.query = query };
	struct scan scan = { .detail = DETAIL_LEAF, .each = add_interval, .data = &timeline };
	int r = read_parameters(&timeline, error);

	scan.parts = timeline.call ? PART_TIMINGS : PART_SAMPLES(query->signal);
	scan.labels = groups_labels(&timeline.groups);
	if (r >= 0)
		r = survey(&timeline, &scan, error);
	if (r >= 0)
		r = make_slices(&timeline, error);
	if (r >= 0)
		r = query_scan(query, &scan, error);
	return r < 0 ? r : timeline_reply(&timeline, ret, error);
}
