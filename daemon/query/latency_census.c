/* Adds up timings, single calls and probe counters, by probe and by the keys that were asked for.
 */
#include "daemon/query/latency_census.h"

#include <fnmatch.h>

#define MAX_NAME_LENGTH 256
#define GROUP_LABELS                                                                               \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_THREAD) |                  \
	 LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) |                  \
	 LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_RUN) | LABEL_BIT(LABEL_DURING) |             \
	 LABEL_BIT(LABEL_ERROR))

/* Where the rows of one label set go. Decided once for each set, and kept in `places`. */
union place {
	struct {
		uint32_t probe;
		uint32_t group; /* NO_GROUP: the rows do not match. */
	};
	uint64_t packed;
};

#define NO_GROUP UINT32_MAX

const char *label_skip_parts(const char *text, int parts)
{
	for (; parts > 0 && *text; parts--) {
		text = strchrnul(text, LABEL_SEPARATOR);
		text += *text != '\0';
	}
	return text;
}

int during_position(const char *during, const char *name)
{
	for (int position = 0; *during; during = label_skip_parts(during, 1), position++) {
		const char *rest = skip_prefix(during, name);

		if (rest && (*rest == '\0' || *rest == LABEL_SEPARATOR))
			return position;
	}
	return -ENOENT;
}

static int read_keys(struct census *census, const json_t *by, struct error *error)
{
	const json_t *item;
	size_t i;

	if (by && !json_is_null(by) && !json_is_array(by))
		return error_set(error, -EINVAL, "'by' must be a list of keys");
	if (json_array_size(by) > CENSUS_MAX_KEYS)
		return error_set(error, -EINVAL, "too many keys to group by; give at most %d",
				 CENSUS_MAX_KEYS);
	json_array_foreach(by, i, item) {
		const char *name = json_string_value(item);
		int label = name ? label_from_name(name) : -ENOENT;

		if (!name || !*name || strlen(name) > MAX_NAME_LENGTH)
			return error_set(error, -EINVAL,
					 "a key to group by must be a word, such as comm or error");
		if (label < 0 || !(GROUP_LABELS & LABEL_BIT(label)))
			label = LABEL_FIELDS;
		census->keys[census->key_count++] = (struct census_key){ name, label, false };
	}
	return 0;
}

int census_init(struct census *census, struct query *query, struct error *error)
{
	int64_t slower_than_ns = json_i64(query->parameters, "slower_than_ns");

	census->query = query;
	census->name = json_text(query->parameters, "name");
	if (census->glob && !*census->name)
		census->name = "*";
	if (!*census->name)
		return error_set(error, -EINVAL, "name a call; 'profctl latency' lists them");
	if (strlen(census->name) > MAX_NAME_LENGTH)
		return error_set(error, -EINVAL, "the name of a call has at most %d characters",
				 MAX_NAME_LENGTH);
	if (slower_than_ns < 0)
		return error_set(error, -EINVAL, "'slower_than_ns' must not be negative");
	census->slower_than_ns = slower_than_ns;
	return read_keys(census, json_object_get(query->parameters, "by"), error);
}

void census_free(struct census *census)
{
	vec_foreach(probe, &census->probes)
		histogram_free(&probe->stats.histogram);
	vec_foreach(group, &census->groups)
		histogram_free(&group->stats.histogram);
	histogram_free(&census->faster.histogram);
	vec_free(&census->probes);
	vec_free(&census->groups);
	vec_free(&census->slowest);
	vec_free(&census->in_flight);
	u64map_free(&census->errors);
	u64map_free(&census->probe_index);
	u64map_free(&census->places);
	intern_free(&census->group_keys);
}

label_mask census_labels(const struct census *census)
{
	label_mask labels = 0;

	for (size_t i = 0; i < census->key_count; i++)
		labels |= LABEL_BIT(census->keys[i].label);
	return labels;
}

bool census_is_slow(const struct census *census, uint32_t bucket)
{
	return bucket_is_slow(bucket, census->slower_than_ns);
}

const struct census_probe *census_named(const struct census *census)
{
	vec_foreach(probe, &census->probes)
		if (probe->chosen)
			return probe;
	return NULL;
}

/* The probe's index, or -ENOMEM. */
static int64_t find_probe(struct census *census, uint32_t name)
{
	const uint64_t *index = u64map_find(&census->probe_index, name);
	const char *text = dict_string(census->query->dict, name);
	struct census_probe probe = { .name = name };

	if (index)
		return (int64_t)*index;
	probe.chosen = census->glob ? !fnmatch(census->name, text, 0) : streq(census->name, text);
	if (u64map_set(&census->probe_index, name, census->probes.count) < 0 ||
	    vec_push(&census->probes, probe) < 0)
		return -ENOMEM;
	return (int64_t)census->probes.count - 1;
}

/* A field's value. Its name may be spelled out, as "device" for "dev". */
static uint32_t field_value(struct dict *dict, const char *fields, const char *key)
{
	const char *best = NULL;
	size_t best_length = 1;

	for (; *fields; fields = label_skip_parts(fields, 1)) {
		size_t length = strcspn(fields, "=;");

		if (fields[length] != '=' || strncmp(fields, key, length) != 0)
			continue;
		if (length > best_length || key[length] == '\0') {
			best = fields + length + 1;
			best_length = length;
		}
	}
	return best ? dict_add_field(dict, best, strchrnul(best, LABEL_SEPARATOR) - best) : 0;
}

static int64_t find_group(struct census *census, const struct labels *labels)
{
	struct dict *dict = census->query->dict;
	struct census_group group = { .probe = labels->value[LABEL_PROBE] };
	int64_t index;

	for (size_t i = 0; i < census->key_count; i++) {
		struct census_key *key = &census->keys[i];

		group.value[i] = labels->value[key->label];
		if (key->label == LABEL_FIELDS)
			group.value[i] =
				field_value(dict, dict_string(dict, group.value[i]), key->name);
		key->found |= group.value[i] != 0;
	}
	index = intern_add(&census->group_keys, &group, offsetof(struct census_group, comm));
	if (index == (int64_t)census->groups.count) {
		if (vec_push(&census->groups, group) < 0)
			return -ENOMEM;
		query_charge(census->query, 2 * sizeof(group));
	}
	if (index >= 0)
		census->groups.items[index].comm = labels->value[LABEL_COMM];
	return index;
}

static bool is_recursive(const struct dict *dict, uint32_t labels)
{
	return during_position(dict_label(dict, labels, LABEL_DURING),
			       dict_label(dict, labels, LABEL_PROBE)) >= 0;
}

static int find_place(struct census *census, uint32_t labels, union place *ret)
{
	const struct dict *dict = census->query->dict;
	const struct labels *set = dict_labels(dict, labels);
	const uint64_t *known = u64map_find(&census->places, labels);
	int64_t probe, group = NO_GROUP;

	if (known) {
		ret->packed = *known;
		return 0;
	}
	probe = find_probe(census, set->value[LABEL_PROBE]);
	if (probe < 0)
		return -ENOMEM;
	if (census->probes.items[probe].chosen && query_match_labels(census->query, labels) &&
	    !(census->outermost && is_recursive(dict, labels))) {
		group = find_group(census, set);
		if (group < 0)
			return -ENOMEM;
		if (set->value[LABEL_FIELDS])
			census->fields = set->value[LABEL_FIELDS];
	}
	*ret = (union place){ .probe = probe, .group = group };
	return u64map_set(&census->places, labels, ret->packed);
}

static int add_to_stats(struct query *query, struct call_stats *stats, const struct timing *timing,
			bool failed)
{
	size_t before = stats->histogram.buckets.capacity;

	if (histogram_add(&stats->histogram, timing->bucket, timing->count, timing->sum_ns,
			  timing->max_ns) < 0)
		return -ENOMEM;
	query_charge(query, (stats->histogram.buckets.capacity - before) *
				    sizeof(struct histogram_bucket));
	stats->errors += failed ? timing->count : 0;
	stats->split_ns += timing->split_ns;
	stats->on_cpu_ns += timing->on_cpu_ns;
	stats->run_queue_ns += timing->run_queue_ns;
	return 0;
}

static int add_timing(struct census *census, const struct timing *timing)
{
	struct query *query = census->query;
	uint32_t error = dict_labels(query->dict, timing->labels)->value[LABEL_ERROR];
	bool failed = error && !streq(dict_string(query->dict, error), "restart");
	struct census_probe *probe;
	union place place;

	if (find_place(census, timing->labels, &place) < 0)
		return -ENOMEM;
	probe = &census->probes.items[place.probe];
	probe->fired += timing->count;
	if (place.group == NO_GROUP || timing->bucket >= BUCKET_COUNT)
		return 0;
	if (!census_is_slow(census, timing->bucket))
		return add_to_stats(query, &census->faster, timing, failed);
	if (error) {
		uint64_t *count = u64map_slot(&census->errors, error);

		if (!count)
			return -ENOMEM;
		*count += timing->count;
	}
	if (census->key_count &&
	    add_to_stats(query, &census->groups.items[place.group].stats, timing, failed) < 0)
		return -ENOMEM;
	return add_to_stats(query, &probe->stats, timing, failed);
}

static int compare_calls(const void *left, const void *right)
{
	const struct call *a = left, *b = right;

	return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->start_ns, b->start_ns);
}

static void keep_slowest(struct census *census)
{
	vec_sort(&census->slowest, compare_calls);
	census->slowest.count = MIN(census->slowest.count, census->slowest_wanted);
}

static int add_call(struct census *census, const struct call *call)
{
	union place place;

	if (find_place(census, call->labels, &place) < 0)
		return -ENOMEM;
	if (place.group == NO_GROUP || !census_is_slow(census, bucket_of(call->duration_ns)))
		return 0;
	if (call->in_flight)
		return vec_push(&census->in_flight, *call);
	if (census->slowest.count > 2 * census->slowest_wanted + 64)
		keep_slowest(census);
	return vec_push(&census->slowest, *call);
}

static int add_counter(struct census *census, const struct counter *counter)
{
	const char *name = dict_string(census->query->dict, counter->name);
	int64_t index = find_probe(census, counter->topic);
	struct census_probe *probe;

	if (index < 0)
		return -ENOMEM;
	probe = &census->probes.items[index];
	if (streq(name, "watched_ns"))
		probe->watched_ns += counter->value;
	else if (streq(name, "unmatched"))
		probe->unmatched += counter->value;
	else if (streq(name, "lost"))
		probe->lost += counter->value;
	else if (streq(name, COUNTER_UNLISTED))
		probe->unlisted += counter->value;
	return 0;
}

int census_add(struct census *census, const struct interval *interval)
{
	/* Each interval lists all that is in flight, so only the last one counts. */
	census->in_flight.count = 0;
	vec_foreach(probe, &census->probes)
		probe->unlisted = 0;

	vec_foreach(counter, &interval->counters)
		if (counter->kind == COUNTER_PROBE && add_counter(census, counter) < 0)
			return -ENOMEM;
	vec_foreach(timing, &interval->timings)
		if (add_timing(census, timing) < 0)
			return -ENOMEM;
	vec_foreach(call, &interval->calls)
		if ((!call->in_flight || call_is_open(call, interval)) &&
		    add_call(census, call) < 0)
			return -ENOMEM;
	return 0;
}

void census_finish(struct census *census)
{
	keep_slowest(census);
	vec_sort(&census->in_flight, compare_calls);
	vec_foreach(call, &census->in_flight) {
		union place place = { .packed = *u64map_find(&census->places, call->labels) };

		census->probes.items[place.probe].stats.in_flight++;
		census->groups.items[place.group].stats.in_flight++;
	}
	/* Nothing is known of the unlisted ones, so no filter can match them. */
	if (query_filtered_labels(census->query) || census->slower_than_ns)
		return;
	vec_foreach(probe, &census->probes)
		if (probe->chosen)
			probe->stats.in_flight += probe->unlisted;
}
