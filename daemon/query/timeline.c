#include "daemon/query/timeline.h"

#include "daemon/query/slices.h"

#define DEFAULT_SERIES 5
#define MAX_SERIES 100

/* Part of one series' value in one slice. */
struct cell {
	uint32_t series, slice;
	uint64_t value;
};

struct builder {
	struct query *query;
	const struct timeline_request *request;
	struct timeline *timeline;
	uint32_t call;		/* Or 0, for the query's signal. */
	struct nearest nearest; /* Among the calls that the window mentions. */
	bool call_known;
	struct slicing slicing;
	ARRAY(struct cell) cells;
};

static int add_value(struct builder *builder, size_t slice, const struct sample *sample)
{
	struct timeline *timeline = builder->timeline;
	struct series *series = NULL;
	struct group group;
	struct cell *cell;

	timeline->slices.items[slice].count += sample->count;
	timeline->slices.items[slice].value += sample->value;
	timeline->total.count += sample->count;
	timeline->total.value += sample->value;
	if (!timeline->groups.keys || !sample->value)
		return 0;
	if (groups_of_sample(&timeline->groups, sample, &group) == 0)
		series = table_find(builder->query->pool, &timeline->series, group);
	if (!series)
		return -ENOMEM;
	/* Slices come in order of time, so only a series' last cell can be that of this slice. */
	if (!series->value || builder->cells.items[series->last_cell].slice != slice)
		series->last_cell = (uint32_t)builder->cells.count;
	cell = array_at(builder->query->pool, &builder->cells, series->last_cell);
	if (!cell)
		return -ENOMEM;
	series->number = (uint32_t)(series - timeline->series.items);
	series->value += sample->value;
	*cell = (struct cell){ series->number, (uint32_t)slice, cell->value + sample->value };
	return 0;
}

static int add_samples(struct builder *builder, const struct portion *portion,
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
		if (add_value(builder, portion->slice, &part) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_timings(struct builder *builder, const struct portion *portion,
		       const struct interval *interval)
{
	struct slice *slice = &builder->timeline->slices.items[portion->slice];
	struct query *query = builder->query;

	vec_foreach(counter, &interval->counters)
		slice->watched |= counter->kind == COUNTER_PROBE && counter->topic == builder->call;
	vec_foreach(timing, &interval->timings) {
		struct sample part = { .count = share_of(portion, timing->count) };
		uint64_t before;

		if (dict_labels(query->dict, timing->labels)->value[LABEL_PROBE] != builder->call)
			continue;
		slice->watched = true;
		if (!part.count || !query_match_labels(query, timing->labels) ||
		    !bucket_is_slow(timing->bucket, query->filter.slower_than_ns))
			continue;
		before = up_to(timing->count, portion->from, portion->length);
		part.value = up_to(timing->sum_ns, before + part.count, timing->count) -
			     up_to(timing->sum_ns, before, timing->count);
		part.labels = query_keep_labels(query, timing->labels, builder->request->keys);
		if (pool_histogram_add(query->pool, &slice->latency, timing->bucket, part.count,
				       part.value, timing->max_ns) < 0 ||
		    add_value(builder, portion->slice, &part) < 0)
			return -ENOMEM;
	}
	builder->call_known |= slice->watched;
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct builder *builder = data;
	struct timeline *timeline = builder->timeline;
	struct query *query = builder->query;
	struct sums sums = { .query = query,
			     .signal = query->signal,
			     .labels = builder->request->keys & ALL_LABELS,
			     .no_kernel_total = true,
			     .labels_only = keys_ignore_code(query, query->signal,
							     builder->request->keys) };
	int r = builder->call ? 0 : sums_add(&sums, interval);

	for (struct portion portion = { 0 };
	     r == 0 && slicing_next(&builder->slicing, interval, &portion);) {
		timeline->slices.items[portion.slice].observed_ns +=
			share_of(&portion, interval->duration_ns);
		r = builder->call ? add_timings(builder, &portion, interval)
				  : add_samples(builder, &portion, &sums);
	}
	sums_clear(&sums);
	return r;
}

/* The first pass reads no rows: only which calls were watched. */
static int note_interval(void *data, const struct interval *interval)
{
	struct builder *builder = data;

	vec_foreach(counter, &interval->counters)
		if (builder->call && counter->kind == COUNTER_PROBE && !builder->call_known) {
			builder->call_known = counter->topic == builder->call;
			nearest_offer(&builder->nearest,
				      dict_string(interval->dict, counter->topic));
		}
	return 0;
}

static int make_slices(struct builder *builder)
{
	const struct slicing *slicing = &builder->slicing;

	builder->timeline->step_ns = slicing->step_ns;
	for (int64_t i = 0; i < (int64_t)slicing->count; i++)
		if (array_push(builder->query->pool, &builder->timeline->slices,
			       (struct slice){ .since_ns = slicing->since_ns +
							   i * slicing->step_ns }) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_series(const void *left, const void *right)
{
	const struct series *a = left, *b = right;

	return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->number, b->number);
}

/* Gives each of the largest groups a series, and all the others one more. */
static int make_series(struct builder *builder)
{
	size_t wanted = MIN(builder->request->series ?: DEFAULT_SERIES, MAX_SERIES), *position;
	struct timeline *timeline = builder->timeline;
	struct pool *pool = builder->query->pool;
	struct series *series = timeline->series.items;

	vec_sort(&timeline->series, compare_series);
	position = pool_alloc(pool, timeline->series.count, sizeof(*position));
	if (!position)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->series.count; i++) {
		position[series[i].number] = MIN(i, wanted);
		if (i >= wanted) {
			series[wanted].others++;
			series[wanted].value += i > wanted ? series[i].value : 0;
		}
	}
	timeline->series.count = MIN(timeline->series.count, wanted + 1);
	vec_foreach(slice, &timeline->slices) {
		slice->values = pool_alloc(pool, timeline->series.count, sizeof(*slice->values));
		if (!slice->values)
			return -ENOMEM;
	}
	vec_foreach(cell, &builder->cells)
		timeline->slices.items[cell->slice].values[position[cell->series]] += cell->value;
	return 0;
}

static int check_request(const struct timeline_request *request, bool call, struct error *error)
{
	if (request->keys & LABEL_BIT(KEY_SRCLINE))
		return error_set(error, -EINVAL,
				 "a timeline cannot be stacked by srcline; try symbol");
	if (call && (request->keys & KEYS_OF_CODE))
		return error_set(
			error, -EINVAL,
			"a call's latency has no symbols; try --by comm, or 'profctl why'");
	return 0;
}

int query_timeline(struct query *query, const struct timeline_request *request,
		   struct timeline *timeline, struct error *error)
{
	struct builder builder = {
		query,
		request,
		timeline,
		.call = dict_add_string(query->dict, request->call ?: ""),
		.nearest.typed = request->call,
	};
	struct scan scan = { .labels = request->keys & ALL_LABELS,
			     .coarse = !builder.call &&
				       keys_ignore_code(query, query->signal, request->keys),
			     .each = note_interval,
			     .data = &builder };
	const struct slice_request slices = { request->step_ns, request->slices,
					      request->whole_window };
	int r = check_request(request, builder.call, error);

	*timeline = (struct timeline){ .groups = { .query = query, .keys = request->keys } };
	if (r == 0)
		r = slicing_plan(query, &slices, &scan, &builder.slicing, error);
	if (r == 0)
		r = make_slices(&builder);
	scan.parts = builder.call ? PART_TIMINGS : PART_SAMPLES(query->signal);
	scan.summing.by = scan.coarse ? SUM_BY_OBJECT : SUM_BY_FUNCTION;
	scan.each = add_interval;
	if (r == 0)
		r = query_scan(query, &scan, error);
	if (r == 0 && builder.call && !builder.call_known && query->seen.intervals)
		return error_set(error, -ENOENT, "no call '%.64s' was watched in this window; %s",
				 request->call,
				 did_you_mean(query, &builder.nearest, "see 'profctl latency'"));
	return r < 0 ? r : make_series(&builder);
}
