#include "daemon/totals/totals.h"

#include "daemon/model/memory.h"
#include "lib/hash.h"
#include "lib/histogram.h"
#include "lib/lock.h"
#include "lib/u64map.h"

#define MAX_LABELS 3
#define USUAL_SERIES 512 /* In a family. */
#define MIN_SERIES 128
#define STALE_NS NS_PER_HOUR

enum family {
	CALLS,
	CALL_ERRORS,
	CALLS_IN_FLIGHT,
	CALLS_UNMATCHED,
	LOCK_WAITS,
	LOCK_CLASSES,
	CPU_TIME,
	WAIT_TIME,
	MEMORY_HELD,
	EVENTS,
	EVENTS_BY_UNIT,
	CGROUPS,
	PROCESSES,
	FAMILY_COUNT
};

static const struct {
	const char *name, *labels[MAX_LABELS];
} families[FAMILY_COUNT] = {
	[CALLS] = { "calls", { "call" } },
	[CALL_ERRORS] = { "call_errors", { "call", "error" } },
	[CALLS_IN_FLIGHT] = { "calls_in_flight", { "call" } },
	[CALLS_UNMATCHED] = { "calls_unmatched", { "call" } },
	[LOCK_WAITS] = { "lock_waits", { "type" } },
	[LOCK_CLASSES] = { "lock_classes", { "class", "type" } },
	[CPU_TIME] = { "cpu", { "context" } },
	[WAIT_TIME] = { "waits", { "cause" } },
	[MEMORY_HELD] = { "memory", { "unit", "container" } },
	[EVENTS] = { "events", { "kind" } },
	[EVENTS_BY_UNIT] = { "unit_events", { "kind", "unit", "container" } },
	[CGROUPS] = { "cgroups", { "cgroup", "unit", "container" } },
	[PROCESSES] = { "processes", { "unit", "container" } },
};

/* The names of a series' values: their own for cgroups and processes, and these for the rest. */
enum {
	COUNT,
	NS,
	MAX_NS,
	BYTES
};
static const char *const plain_fields[ACCOUNT_FIELD_COUNT] = { "count", "ns", "max_ns", "bytes" };

struct series {
	uint64_t key;
	int64_t seen_ns;
	json_t *labels;
	uint32_t present;
	uint64_t value[ACCOUNT_FIELD_COUNT];
	struct histogram histogram;
};

struct table {
	VEC(struct series) list;
	struct u64map index;
	int64_t searched_ns; /* When it last had no stale series. */
};

struct totals {
	pthread_mutex_t lock;
	struct table tables[FAMILY_COUNT];
	size_t limit;
	uint64_t dropped;
	int64_t now_ns;
};

static void series_done(struct series *series)
{
	json_decref(series->labels);
	histogram_free(&series->histogram);
}

static struct series *vacant_series(struct totals *totals, struct table *table)
{
	if (table->list.count < totals->limit)
		return vec_push(&table->list, (struct series){ 0 }) < 0
			       ? NULL
			       : &table->list.items[table->list.count - 1];
	if (table->searched_ns == totals->now_ns)
		return NULL;
	vec_foreach(series, &table->list) {
		if (totals->now_ns - series->seen_ns < STALE_NS)
			continue;
		u64map_remove(&table->index, series->key);
		series_done(series);
		*series = (struct series){ 0 };
		return series;
	}
	table->searched_ns = totals->now_ns;
	return NULL;
}

/* NULL if there is no room. */
static struct series *series_for(struct totals *totals, enum family family,
				 const char *const values[MAX_LABELS])
{
	struct table *table = &totals->tables[family];
	json_auto_t *labels = NULL;
	struct series *series;
	uint64_t key = 0, *at;
	int r = 0;

	for (size_t i = 0; i < MAX_LABELS && values[i]; i++)
		key = hash_u64(key) ^ hash_bytes(values[i], strlen(values[i]));
	at = u64map_find(&table->index, key);
	series = at ? &table->list.items[*at] : vacant_series(totals, table);
	if (series && !at) {
		labels = json_object();
		for (size_t i = 0; i < MAX_LABELS && values[i] && r == 0; i++)
			r = json_put(labels, families[family].labels[i], json_string(values[i]));
		if (r < 0 ||
		    u64map_set(&table->index, key, (uint64_t)(series - table->list.items)) < 0)
			series = NULL;
		else
			*series = (struct series){ .key = key, .labels = TAKE(labels) };
	}
	if (series)
		series->seen_ns = totals->now_ns;
	totals->dropped += !series;
	return series;
}

#define SERIES(totals, family, ...)                                                                \
	series_for(totals, family, (const char *[MAX_LABELS]){ __VA_ARGS__ })

static void add(struct series *series, uint64_t count, uint64_t ns, uint64_t max_ns)
{
	if (!series)
		return;
	series->present = 1U << COUNT | 1U << NS | 1U << MAX_NS;
	series->value[COUNT] += count;
	series->value[NS] += ns;
	series->value[MAX_NS] = MAX(series->value[MAX_NS], max_ns);
}

static void add_timing(struct series *series, const struct timing *timing)
{
	if (series && histogram_add(&series->histogram, timing->bucket, timing->count,
				    timing->sum_ns, timing->max_ns) == 0)
		add(series, timing->count, timing->sum_ns, timing->max_ns);
}

static void add_calls(struct totals *totals, const struct interval *interval)
{
	const struct dict *dict = interval->dict;

	vec_foreach(timing, &interval->timings) {
		const char *probe = dict_label(dict, timing->labels, LABEL_PROBE);
		const char *error = dict_label(dict, timing->labels, LABEL_ERROR);

		add_timing(SERIES(totals, CALLS, probe), timing);
		if (*error && !streq(error, "restart"))
			add(SERIES(totals, CALL_ERRORS, probe, error), timing->count, 0, 0);
	}
	vec_foreach(series, &totals->tables[CALLS_IN_FLIGHT].list)
		memset(series->value, 0, sizeof(series->value));
	vec_foreach(call, &interval->calls)
		if (call->in_flight)
			add(SERIES(totals, CALLS_IN_FLIGHT,
				   dict_label(dict, call->labels, LABEL_PROBE)),
			    1, 0, call->duration_ns);
	vec_foreach(counter, &interval->counters) {
		const char *probe = dict_string(dict, counter->topic);
		const char *name = dict_string(dict, counter->name);

		if (counter->kind == COUNTER_PROBE && streq(name, "unmatched"))
			add(SERIES(totals, CALLS_UNMATCHED, probe), counter->value, 0, 0);
		else if (counter->kind == COUNTER_PROBE && streq(name, COUNTER_UNLISTED))
			add(SERIES(totals, CALLS_IN_FLIGHT, probe), counter->value, 0, 0);
	}
}

static void add_samples(struct totals *totals, const struct interval *interval)
{
	const struct dict *dict = interval->dict;

	vec_foreach(sample, &interval->samples[SIGNAL_CPU])
		add(SERIES(totals, CPU_TIME, dict_label(dict, sample->labels, LABEL_CONTEXT)),
		    sample->count, sample->value, 0);
	vec_foreach(sample, &interval->samples[SIGNAL_WAITS]) {
		const struct labels *labels = dict_labels(dict, sample->labels);

		if (!labels->value[LABEL_IDLE] || labels->value[LABEL_DURING])
			add(SERIES(totals, WAIT_TIME,
				   dict_string(dict, labels->value[LABEL_CAUSE])),
			    sample->count, sample->value, 0);
	}
	vec_foreach(sample, &interval->samples[SIGNAL_LOCKS])
		add(SERIES(totals, LOCK_CLASSES, dict_label(dict, sample->labels, LABEL_CLASS),
			   dict_label(dict, sample->labels, LABEL_TYPE)),
		    sample->count, sample->value, sample->max);
	vec_foreach(timing, &interval->lock_timings)
		add_timing(SERIES(totals, LOCK_WAITS, dict_label(dict, timing->labels, LABEL_TYPE)),
			   timing);
}

/* An interval's gains come before what its processes gave back, so no sum falls below zero. */
static void add_memory(struct totals *totals, const struct interval *interval)
{
	const struct dict *dict = interval->dict;

	vec_foreach(sample, &interval->samples[SIGNAL_MEMORY]) {
		struct series *series =
			SERIES(totals, MEMORY_HELD, dict_label(dict, sample->labels, LABEL_UNIT),
			       dict_label(dict, sample->labels, LABEL_CONTAINER));

		if (!series)
			continue;
		if (memory_row_of(dict, sample) == MEMORY_GAINED)
			series->value[BYTES] += sample->value;
		else
			series->value[BYTES] -= MIN(sample->value, series->value[BYTES]);
		/* A series that holds no memory is left out, and its place is free. */
		series->present = series->value[BYTES] ? 1U << BYTES : 0;
		if (!series->present)
			series->seen_ns -= STALE_NS;
	}
}

static void add_accounts(struct totals *totals, const struct interval *interval)
{
	const struct dict *dict = interval->dict;

	vec_foreach(account, &interval->accounts) {
		struct series *series =
			SERIES(totals, CGROUPS, dict_label(dict, account->labels, LABEL_CGROUP),
			       dict_label(dict, account->labels, LABEL_UNIT),
			       dict_label(dict, account->labels, LABEL_CONTAINER));

		for (uint32_t i = 0; series && i < ACCOUNT_FIELD_COUNT; i++) {
			if (!(account->present & 1U << i))
				continue;
			if (ACCOUNT_LEVELS & 1U << i)
				series->value[i] = 0;
			series->value[i] += account->value[i];
			series->present |= 1U << i;
		}
	}
}

static void add_events(struct totals *totals, const struct interval *interval)
{
	/* A series that begins at 1 shows no increase, so an alert would miss the first event. */
	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
		add(SERIES(totals, EVENTS,
			   kind == EVENT_RESTART_LOOP ? "unit-failure" : event_kind_names[kind]),
		    0, 0, 0);
	vec_foreach(event, &interval->events) {
		const char *kind = event->kind == EVENT_UNIT_STOP && event->detail
					   ? "unit-failure"
					   : event_kind_names[event->kind];
		const char *unit = dict_label(interval->dict, event->labels, LABEL_UNIT);
		const char *container = dict_label(interval->dict, event->labels, LABEL_CONTAINER);

		add(SERIES(totals, EVENTS, kind), event->count, 0, 0);
		if (*container || has_suffix(unit, ".service"))
			add(SERIES(totals, EVENTS_BY_UNIT, kind, *container ? "" : unit, container),
			    event->count, 0, 0);
	}
}

static void add_processes(struct totals *totals, const struct interval *interval)
{
	_Static_assert((int)PROCESS_SUM_COUNT <= ACCOUNT_FIELD_COUNT,
		       "a series must hold the sums");
	vec_foreach(process, &interval->processes) {
		struct series *series = SERIES(
			totals, PROCESSES, dict_label(interval->dict, process->labels, LABEL_UNIT),
			dict_label(interval->dict, process->labels, LABEL_CONTAINER));

		for (uint32_t i = 0; series && i < PROCESS_SUM_COUNT; i++) {
			series->value[i] += process->value[i];
			series->present |= 1U << i;
		}
	}
}

void totals_add(struct totals *totals, const struct interval *interval)
{
	LOCKED(&totals->lock);
	totals->now_ns += (int64_t)interval->duration_ns;
	add_calls(totals, interval);
	add_samples(totals, interval);
	add_memory(totals, interval);
	add_accounts(totals, interval);
	add_processes(totals, interval);
	add_events(totals, interval);
}

static json_t *describe(enum family family, const struct series *series)
{
	const char *const *fields = family == CGROUPS	  ? account_field_names
				    : family == PROCESSES ? process_field_names
							  : plain_fields;
	json_auto_t *values = json_object(), *buckets = json_array();

	for (uint32_t i = 0; i < ACCOUNT_FIELD_COUNT; i++)
		if (series->present & 1U << i &&
		    json_put(values, fields[i], json_integer((json_int_t)series->value[i])) < 0)
			return NULL;
	vec_foreach(each, &series->histogram.buckets)
		if (json_push(buckets,
			      json_pack("[II]",
					(json_int_t)MIN(bucket_high(each->bucket), INT64_MAX),
					(json_int_t)each->count)) < 0)
			return NULL;
	return json_pack("{ss so sO sO}", "family", families[family].name, "labels",
			 json_deep_copy(series->labels), "values", values, "buckets", buckets);
}

int totals_describe(struct totals *totals, json_t *reply)
{
	json_auto_t *list = json_array();
	int r;

	LOCKED(&totals->lock);
	r = json_put(reply, "series_dropped", json_integer((json_int_t)totals->dropped));
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		vec_foreach(series, &totals->tables[family].list)
			if (r == 0 && series->labels)
				r = json_push(list, describe(family, series));
	return r < 0 ? r : json_put(reply, "series", TAKE(list));
}

int totals_new(const struct config *config, struct totals **ret)
{
	struct totals *totals = calloc(1, sizeof(*totals));

	if (!totals)
		return -ENOMEM;
	pthread_mutex_init(&totals->lock, NULL);
	totals->limit = MAX(config_scale(config, USUAL_SERIES), MIN_SERIES);
	*ret = totals;
	return 0;
}

void totals_free(struct totals *totals)
{
	for (size_t i = 0; totals && i < FAMILY_COUNT; i++) {
		vec_foreach(series, &totals->tables[i].list)
			series_done(series);
		vec_free(&totals->tables[i].list);
		u64map_free(&totals->tables[i].index);
	}
	free(totals);
}
