#include "daemon/query/machine.h"

#include <math.h>

#define SHORTEST_FOR_PEAK_NS (500 * NS_PER_MS)

/* One figure's dividend and divisor, summed over the intervals that have it. */
struct ratio {
	double weighted, weight;
};

struct series_key {
	uint32_t figure, device;
};

struct building {
	struct series_key key;
	struct machine_series series;
	struct ratio total, *slices;
	double activity; /* Of its device, by which devices are ranked. */
};

struct builder {
	struct query *query;
	const char *group;
	const struct slicing *slicing;
	TABLE(struct building) all;
	/* The time for which devices were read, since an idle one has no row. */
	uint64_t watched_ns, *watched_slices;
};

/*
 * The mean of a figure over several intervals weighs each by the figure's divisor: latencies by
 * their requests, and rates by the time. A level is the latest, but a peak the highest.
 */
static void add_value(struct ratio *ratio, enum reading_merge merge, double value, double weight)
{
	if (merge == READING_SUM)
		*ratio = (struct ratio){ ratio->weighted + value * weight, ratio->weight + weight };
	else if (merge == READING_LAST || !ratio->weight || value > ratio->weighted)
		*ratio = (struct ratio){ value, 1 };
}

static struct building *series_for(struct builder *builder, enum figure_id figure, uint32_t device)
{
	struct pool *pool = builder->query->pool;
	struct building *it =
		table_find(pool, &builder->all, (struct series_key){ figure, device });

	if (it && !it->slices) {
		it->series = (struct machine_series){ figure, device, .low = INFINITY, .peak = -1 };
		it->slices = pool_alloc(pool, builder->slicing->count + 1, sizeof(*it->slices));
	}
	return it && it->slices ? it : NULL;
}

static int add_figure(struct builder *builder, const struct interval *interval, enum figure_id id,
		      const struct device *device)
{
	const struct machine_figure *figure = &machine_figures[id];
	const uint64_t *values = device ? device->value : interval->machine.value;
	double value =
		device ? figure_value(figure, values, interval->duration_ns)
		       : figure_of_machine(figure, &interval->machine, interval->duration_ns);
	double weight = figure_divisor(figure, values, interval->duration_ns);
	enum reading_merge merge = figure_merge(figure);
	struct building *it;

	if (isnan(value))
		return 0;
	it = series_for(builder, id, device ? device->name : 0);
	if (!it)
		return -ENOMEM;
	it->series.detail = device ? device->detail : 0;
	add_value(&it->total, merge == READING_MAX ? READING_LAST : merge, value, weight);
	for (struct portion part = { 0 }; slicing_next(builder->slicing, interval, &part);)
		add_value(&it->slices[part.slice], merge, value,
			  weight * (double)(part.to - part.from) / (double)part.length);
	/* The kernel counts in ticks, so a rate over a moment says little. */
	if (merge == READING_SUM && interval->duration_ns < SHORTEST_FOR_PEAK_NS)
		return 0;
	it->series.low = MIN(it->series.low, value);
	if (value > it->series.peak) {
		it->series.peak = value;
		it->series.peak_ns = interval->start_ns;
	}
	return 0;
}

/* The collector that reads devices reads TCP's counters too. */
static bool devices_were_read(const struct interval *interval)
{
	return machine_present(&interval->machine) & FIELD_BIT(MACHINE_TCP_SENT_SEGMENTS) ||
	       interval->devices[DEVICE_FILESYSTEM].count || interval->devices[DEVICE_DISK].count ||
	       interval->devices[DEVICE_INTERFACE].count;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct builder *builder = data;
	int r = 0;

	if (devices_were_read(interval)) {
		builder->watched_ns += interval->duration_ns;
		for (struct portion part = { 0 }; slicing_next(builder->slicing, interval, &part);)
			builder->watched_slices[part.slice] +=
				share_of(&part, interval->duration_ns);
	}
	for (enum figure_id id = 0; r == 0 && id < FIGURE_COUNT; id++) {
		enum device_kind source = machine_figures[id].source;

		if (builder->group && !streq(builder->group, machine_figures[id].group))
			continue;
		if (source == OF_MACHINE)
			r = add_figure(builder, interval, id, NULL);
		for (size_t i = 0;
		     source != OF_MACHINE && r == 0 && i < interval->devices[source].count; i++)
			r = add_figure(builder, interval, id, &interval->devices[source].items[i]);
	}
	return r;
}

/* A device's rates count the time in which it was idle too. */
static double mean_of(const struct machine_figure *figure, struct ratio ratio, uint64_t watched_ns)
{
	if (figure->source != OF_MACHINE && !figure->divisor && !figure_is_level(figure))
		ratio.weight = MAX(ratio.weight, (double)watched_ns);
	return ratio.weight > 0 ? ratio.weighted / ratio.weight : NAN;
}

static int finish_series(const struct builder *builder, struct building *it)
{
	const struct machine_figure *figure = &machine_figures[it->series.figure];
	struct machine_series *series = &it->series;

	series->values =
		pool_alloc(builder->query->pool, builder->slicing->count + 1, sizeof(double));
	if (!series->values)
		return -ENOMEM;
	for (size_t i = 0; i < builder->slicing->count; i++)
		series->values[i] = mean_of(figure, it->slices[i], builder->watched_slices[i]);
	series->value = mean_of(figure, it->total, builder->watched_ns);
	series->weight = it->total.weight;
	if (series->peak < 0)
		series->peak_ns = builder->query->seen.since_ns;
	series->peak = MAX(series->peak, series->value);
	series->low = MIN(series->low, series->value);
	if (!figure->divisor && !figure_is_level(figure) && figure->source != OF_MACHINE &&
	    it->total.weight < (double)builder->watched_ns)
		series->low = 0;
	return 0;
}

/* A disk ranks by the time that it was busy, a file system by fullness, an interface by packets. */
static double activity_of(struct builder *builder, const struct building *it)
{
	static const enum figure_id ranks[] = { [DEVICE_DISK] = FIGURE_DISK_BUSY,
						[DEVICE_FILESYSTEM] = FIGURE_FILESYSTEM_FULL,
						[DEVICE_INTERFACE] = FIGURE_NETWORK_PACKETS };
	enum device_kind source = machine_figures[it->key.figure].source;
	const struct building *rank =
		source == OF_MACHINE
			? NULL
			: table_get(&builder->all,
				    (struct series_key){ ranks[source], it->key.device });

	return rank ? rank->series.value : 0;
}

static int compare_series(const void *left, const void *right, void *dict)
{
	const struct building *a = left, *b = right;
	enum device_kind source = machine_figures[a->key.figure].source;

	if (source != machine_figures[b->key.figure].source || a->key.device == b->key.device)
		return COMPARE(a->key.figure, b->key.figure);
	if (a->activity != b->activity)
		return COMPARE(b->activity, a->activity);
	return strcmp(dict_string(dict, a->key.device), dict_string(dict, b->key.device));
}

static int check_group(const char *group, struct error *error)
{
	for (size_t i = 0; i < FIGURE_COUNT; i++)
		if (!group || streq(group, machine_figures[i].group))
			return 0;
	return error_set(
		error, -EINVAL,
		"there are no figures for '%.64s'; choose cpu, pressure, memory, disk, filesystem or network",
		group);
}

int query_machine(struct query *query, const struct machine_request *request,
		  struct machine_history *history, struct error *error)
{
	struct builder builder = { query, request->group, .slicing = &history->slicing };
	struct scan scan = { 0 };
	int r = check_group(request->group, error);

	*history = (struct machine_history){ 0 };
	if (r == 0)
		r = slicing_plan(query, &request->slices, &scan, &history->slicing, error);
	if (r < 0)
		return r;
	builder.watched_slices =
		pool_alloc(query->pool, history->slicing.count + 1, sizeof(uint64_t));
	scan = (struct scan){ .parts = PART_DEVICES,
			      .step_ns = scan.step_ns,
			      .each = add_interval,
			      .data = &builder };
	r = builder.watched_slices ? query_scan(query, &scan, error) : -ENOMEM;
	for (size_t i = 0; r == 0 && i < builder.all.count; i++)
		r = finish_series(&builder, &builder.all.items[i]);
	if (r < 0)
		return r;
	vec_foreach(it, &builder.all)
		it->activity = activity_of(&builder, it);
	array_sort(&builder.all, compare_series, query->dict);
	vec_foreach(it, &builder.all)
		if (array_push(query->pool, &history->series, it->series) < 0)
			return -ENOMEM;
	return 0;
}
