#include "daemon/query/explain/survey.h"

#include <math.h>

#include "daemon/incidents/rules.h"

/* A long span is read from roll-ups, in about this many intervals. */
#define MOST_INTERVALS 120

struct surveying {
	struct query *query;
	struct survey *survey;
	struct measurements measurements;
	TABLE(struct labels) labels; /* Until the scan has ended, rows have an index into this. */
};

static uint32_t keep_labels(struct surveying *it, uint32_t labels)
{
	struct dict *dict = it->query->dict;
	const struct labels *kept =
		table_find(it->query->pool, &it->labels, *dict_labels(dict, labels));

	dict->failed |= !kept;
	return kept ? (uint32_t)(kept - it->labels.items) : 0;
}

static void restore_labels(const struct surveying *it)
{
	struct dict *dict = it->query->dict;

	vec_foreach(row, &it->survey->list)
		row->labels = dict_add_labels(dict, &it->labels.items[row->labels]);
	vec_foreach(row, &it->survey->processes)
		row->labels = dict_add_labels(dict, &it->labels.items[row->labels]);
}

static int add_measurement(struct surveying *it, const struct measurement *measurement,
			   enum side side, int64_t ns)
{
	struct surveyed *row = table_find(it->query->pool, &it->survey->list, measurement->key);

	if (!row)
		return -ENOMEM;
	if (!row->mean[BASE].ns && !row->mean[NOW].ns) {
		*row = (struct surveyed){ measurement->key, measurement->service,
					  measurement->measure, measurement->detail,
					  .labels = keep_labels(it, measurement->labels) };
		/* A service that appears later has all its memory to answer for. */
		row->first = it->survey->points.count > 1 ? 0 : measurement->value;
	}
	if (side == NOW && measurement->value >= row->high[NOW])
		row->labels = keep_labels(it, measurement->labels);
	mean_add(&row->mean[side], measurement->value, ns);
	row->high[side] = MAX(row->high[side], measurement->value);
	row->samples += side == NOW ? measurement->samples : 0;
	if (measurement->first_ns >= it->survey->since_ns &&
	    measurement->first_ns < it->survey->until_ns) {
		row->events += measurement->value;
		row->first_event_ns = row->first_event_ns ?: measurement->first_ns;
	}
	return 0;
}

static int add_process(struct surveying *it, const struct process *process, enum side side)
{
	const uint32_t *label = dict_labels(it->query->dict, process->labels)->value;
	uint64_t exits = process->value[PROCESS_EXITS];
	struct pool *pool = it->query->pool;
	struct surveyed_process *row;

	if (exits && side == NOW &&
	    tallies_add(pool, &it->survey->exits, label[LABEL_PARENT], label[LABEL_COMMAND],
			exits) < 0)
		return -ENOMEM;
	if (!process->pid || is_part_of_profd(dict_string(it->query->dict, label[LABEL_COMM])) ||
	    (exits && process->lifetime_ns < NS_PER_SEC && !process->status &&
	     process->value[PROCESS_WRITTEN_BYTES] < MIB))
		return 0;
	row = table_find(pool, &it->survey->processes, process->pid);
	if (!row)
		return -ENOMEM;
	*row = (struct surveyed_process){ process->pid, keep_labels(it, process->labels),
					  process->started_ns, process->status,
					  row->written_bytes +
						  process->value[PROCESS_WRITTEN_BYTES] };
	return 0;
}

static int add_machine(struct surveying *it, const struct interval *interval, enum side side)
{
	struct machine *sum = &it->survey->machine[side], before = *sum;

	*sum = interval->machine;
	memcpy(sum->value, before.value, sizeof(sum->value));
	readings_add(&machine_readings, sum->value, interval->machine.value);
	for (enum device_kind kind = 0; kind < DEVICE_KIND_COUNT; kind++)
		vec_foreach(device, &interval->devices[kind]) {
			struct surveyed_device *row =
				table_find(it->query->pool, &it->survey->devices,
					   (struct surveyed_device_key){ kind, device->name });

			if (!row)
				return -ENOMEM;
			readings_add(&device_readings[kind], row->value[side], device->value);
		}
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct surveying *it = data;
	struct survey *survey = it->survey;
	/* A roll-up that is longer than the span holds it, and so counts as the span. */
	int64_t slack =
		MIN(interval->end_ns - interval->start_ns, survey->until_ns - survey->since_ns) / 2;
	enum side side = interval->end_ns - slack > survey->since_ns ? NOW : BASE;
	const struct measurement *charted;
	int r = measure_interval(&it->measurements, interval);

	charted = measurements_find(&it->measurements, survey->charted);
	if (r == 0)
		r = array_push(it->query->pool, &survey->points,
			       (struct point){ interval->start_ns, interval->end_ns,
					       charted ? charted->value : 0 });
	if (r < 0 || interval->start_ns + slack > survey->until_ns)
		return r;
	survey->observed_ns[side] += interval->duration_ns;
	survey->has_waits |= interval->samples[SIGNAL_WAITS].count > 0;
	survey->has_blockers |= interval->samples[SIGNAL_BLOCKERS].count > 0;
	vec_foreach(measurement, &it->measurements.list)
		if (r == 0)
			r = add_measurement(it, measurement, side, (int64_t)interval->duration_ns);
	vec_foreach(process, &interval->processes)
		if (r == 0)
			r = add_process(it, process, side);
	return r < 0 ? r : add_machine(it, interval, side);
}

static bool matches_filter(void *query, uint32_t labels)
{
	return query_match_labels(query, labels);
}

int survey_take(struct query *query, struct survey *survey, struct error *error)
{
	struct surveying it = { query, survey, .measurements = { matches_filter, .data = query } };
	struct scan scan = {
		.parts = MEASURED_PARTS,
		.detail = DETAIL_LEAF,
		.step_ns = MAX((query->until_ns - query->since_ns) / MOST_INTERVALS, 1),
		.labels = MEASURED_LABELS,
		.forget_labels = true,
		.each = add_interval,
		.data = &it,
	};
	int r = query_scan(query, &scan, error);

	if (r == 0)
		restore_labels(&it);
	table_clear(query->pool, &it.labels);
	measurements_free(&it.measurements);
	tallies_sort(&survey->exits);
	return r;
}

double surveyed_mean(const struct survey *survey, const struct surveyed *it, enum side side)
{
	struct mean mean = it->mean[side];

	if (!measure_is_sparse(it->measure))
		mean.ns = (int64_t)survey->observed_ns[side];
	return mean_of(mean);
}

double survey_mean(const struct survey *survey, uint64_t service, enum measure measure,
		   enum side side)
{
	const struct surveyed *it = table_get(&survey->list, measurement_key(service, measure, ""));

	return it ? surveyed_mean(survey, it, side) : 0;
}

double surveyed_rise(const struct survey *survey, const struct surveyed *it)
{
	if (it->measure == MEASURE_MEMORY_GROWTH)
		return fmax(it->high[NOW], it->high[BASE]) - it->first;
	return surveyed_mean(survey, it, NOW) - surveyed_mean(survey, it, BASE);
}

const struct surveyed *survey_top_riser(const struct survey *survey, enum measure measure,
					uint64_t except, double least)
{
	const struct surveyed *top = NULL;

	vec_foreach(it, &survey->list)
		if (it->measure == measure && it->service != except &&
		    surveyed_rise(survey, it) >= least) {
			least = surveyed_rise(survey, it);
			top = it;
		}
	return top;
}

const struct surveyed_device *survey_busiest_device(const struct survey *survey,
						    enum device_kind kind, unsigned int field)
{
	const struct surveyed_device *top = NULL;
	double most = 0;

	vec_foreach(it, &survey->devices) {
		double rise = survey_rate(survey, it->value[NOW][field], NOW) -
			      survey_rate(survey, it->value[BASE][field], BASE);

		if (it->key.kind == kind && rise > most) {
			most = rise;
			top = it;
		}
	}
	return top;
}
