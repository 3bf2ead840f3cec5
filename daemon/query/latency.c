/* The table of watched calls, and the histogram, groups and single calls of one of them. */
#include "daemon/query/groups.h"
#include "daemon/query/latency_census.h"

#define DEFAULT_SLOWEST 10
#define MAX_SLOWEST 10000

/* Occurrences of a `count:` probe, by error and stack. */
struct event_group {
	uint32_t error, stack;
	uint64_t count;
};

struct latency {
	struct census census;
	struct u64map events; /* From error << 32 | stack to a count. */
};

static void latency_free(struct latency *latency)
{
	census_free(&latency->census);
	u64map_free(&latency->events);
}

static int add_interval(void *data, const struct interval *interval)
{
	struct latency *latency = data;
	struct query *query = latency->census.query;

	vec_foreach(event, &interval->events) {
		uint64_t error = dict_labels(query->dict, event->labels)->value[LABEL_ERROR],
			 *count;

		if (!streq(dict_label(query->dict, event->labels, LABEL_PROBE),
			   latency->census.name) ||
		    !query_match_labels(query, event->labels))
			continue;
		count = u64map_slot(&latency->events, error << 32 | event->stack);
		if (!count)
			return -ENOMEM;
		*count += event->count;
	}
	return census_add(&latency->census, interval);
}

/* A key that no call had is a mistake, unless there were no calls to have it. */
static int check_keys(const struct census *census, struct error *error)
{
	const char *fields = dict_string(census->query->dict, census->fields);
	char known[200] = "";

	for (size_t used = 0; *fields && used < sizeof(known); fields = label_skip_parts(fields, 1))
		used += snprintf(known + used, sizeof(known) - used, ", %.*s",
				 (int)strcspn(fields, "=;"), fields);
	for (size_t i = 0; i < census->key_count; i++) {
		const struct census_key *key = &census->keys[i];

		if (key->label == LABEL_FIELDS && !key->found && census->groups.count)
			return error_set(
				error, -EINVAL,
				"cannot group these calls by '%s'; use comm, pid, thread, uid, "
				"cgroup, unit, container, during, error%s",
				key->name, known);
	}
	return 0;
}

static int gather(struct latency *latency, struct query *query, uint32_t parts, struct error *error)
{
	const json_t *slowest = json_object_get(query->parameters, "slowest");
	struct census *census = &latency->census;
	struct scan scan = {
		.parts = parts, .detail = DETAIL_FUNCTIONS, .each = add_interval, .data = latency
	};
	int result = census_init(census, query, error);

	if (result < 0)
		return result;
	if (json_integer_value(slowest) < 0 || json_integer_value(slowest) > MAX_SLOWEST)
		return error_set(error, -EINVAL, "at most %d of the slowest calls can be listed",
				 MAX_SLOWEST);
	if (json_is_integer(slowest))
		census->slowest_wanted = json_integer_value(slowest);
	scan.labels = census_labels(census);
	result = query_scan(query, &scan, error);
	if (result < 0)
		return result;
	census_finish(census);
	return check_keys(census, error);
}

static int compare_stats(const struct call_stats *a, const struct call_stats *b)
{
	return COMPARE(b->histogram.sum_ns, a->histogram.sum_ns) ?:
	       COMPARE(b->histogram.count, a->histogram.count) ?:
	       COMPARE(b->in_flight, a->in_flight);
}

static int compare_groups(const void *left, const void *right)
{
	const struct census_group *a = left, *b = right;

	return compare_stats(&a->stats, &b->stats) ?: memcmp(a->value, b->value, sizeof(a->value));
}

static int put_group_keys(json_t *row, const struct census *census,
			  const struct census_group *group)
{
	struct query *query = census->query;
	struct labels labels = { .value[LABEL_COMM] = group->comm };
	label_mask mask = census_labels(census) & ~LABEL_BIT(LABEL_FIELDS);
	json_auto_t *fields = json_object();

	for (size_t i = 0; i < census->key_count; i++) {
		const struct census_key *key = &census->keys[i];

		labels.value[key->label] = group->value[i];
		if (key->label == LABEL_FIELDS &&
		    json_put(fields, key->name,
			     json_string(dict_string(query->dict, group->value[i]))) < 0)
			return -ENOMEM;
	}
	if (mask & LABEL_BIT(LABEL_PID))
		mask |= LABEL_BIT(LABEL_COMM);
	/* Fields stand beside the labels too, unless their names are taken. */
	if (query_put_labels(query, dict_add_labels(query->dict, &labels), mask, row) < 0 ||
	    json_object_update_missing(row, fields) < 0)
		return -ENOMEM;
	return json_put(row, "fields", TAKE(fields));
}

static json_t *stats_row(const struct query *query, uint32_t name, const struct call_stats *stats)
{
	json_auto_t *row = json_pack("{ss}", "name", dict_string(query->dict, name));

	if (!row || put_call_stats(row, stats, json_flag(query->parameters, "buckets")) < 0)
		return NULL;
	return TAKE(row);
}

static int put_rows(json_t *reply, json_t *rows, size_t total)
{
	return json_put(reply, "rows", rows)
		       ?: json_put(reply, "total_rows", json_integer((json_int_t)total));
}

static int put_groups(json_t *reply, struct census *census)
{
	json_auto_t *rows = json_array();
	size_t count = 0;

	vec_sort(&census->groups, compare_groups);
	vec_foreach(group, &census->groups)
		count += group->stats.histogram.count || group->stats.in_flight;
	for (size_t i = 0; i < query_row_limit(census->query, count); i++) {
		const struct census_group *group = &census->groups.items[i];
		json_t *row = stats_row(census->query, group->probe, &group->stats);

		if (json_push(rows, row) < 0 || put_group_keys(row, census, group) < 0)
			return -ENOMEM;
	}
	return put_rows(reply, TAKE(rows), count);
}

static int compare_probes(const void *left, const void *right, void *dict)
{
	const struct census_probe *a = left, *b = right;

	return COMPARE(b->chosen, a->chosen) ?: compare_stats(&a->stats, &b->stats) ?:
	       strcmp(dict_string(dict, a->name), dict_string(dict, b->name));
}

static int put_probes(json_t *reply, struct census *census)
{
	json_auto_t *rows = json_array();
	size_t count = 0;

	if (census->probes.count)
		qsort_r(census->probes.items, census->probes.count, sizeof(struct census_probe),
			compare_probes, census->query->dict);
	vec_foreach(probe, &census->probes)
		count += probe->chosen;
	for (size_t i = 0; i < query_row_limit(census->query, count); i++) {
		const struct census_probe *probe = &census->probes.items[i];
		json_t *row = stats_row(census->query, probe->name, &probe->stats);

		if (json_push(rows, row) < 0 ||
		    json_put(row, "unmatched", json_integer((json_int_t)probe->unmatched)) < 0 ||
		    json_put(row, "lost_calls", json_integer((json_int_t)probe->lost)) < 0 ||
		    json_put(row, "watched_ns", json_integer((json_int_t)probe->watched_ns)) < 0)
			return -ENOMEM;
	}
	return put_rows(reply, TAKE(rows), count);
}

static int explain_empty_table(const struct census *census, json_t *reply)
{
	if (!census->query->seen.intervals) {
		query_explain_empty(census->query, "calls");
		return 0;
	}
	return json_put(
		reply, "empty",
		json_string(
			census->probes.count
				? "No call that was watched then has such a name."
				: "No call was watched then. 'profctl probe list' shows what can be."));
}

int query_latency_table(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(latency_free) struct latency latency = { .census.glob = true };
	struct census *census = &latency.census;
	json_auto_t *reply = json_object();
	int result = gather(&latency, query, CENSUS_PARTS, error);

	if (result < 0)
		return result;
	if ((census->key_count ? put_groups(reply, census) : put_probes(reply, census)) < 0 ||
	    put_calls_in_flight(reply, census) < 0 ||
	    json_put(reply, "slowest",
		     calls_json(query, census->slowest.items, census->slowest.count)) < 0)
		return -ENOMEM;
	if (!census_named(census) && explain_empty_table(census, reply) < 0)
		return -ENOMEM;
	*ret = TAKE(reply);
	return 0;
}

static int compare_events(const void *left, const void *right)
{
	const struct event_group *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->stack, b->stack) ?: COMPARE(a->error, b->error);
}

static int put_events(json_t *reply, const struct latency *latency)
{
	__cleanup(vec_free) VEC(struct event_group) groups = { 0 };
	const struct query *query = latency->census.query;
	json_auto_t *rows = json_array();

	u64map_foreach(entry, &latency->events)
		if (vec_push(&groups, (struct event_group){ entry->key >> 32, (uint32_t)entry->key,
							    entry->value }) < 0)
			return -ENOMEM;
	vec_sort(&groups, compare_events);
	groups.count = query_row_limit(query, groups.count);
	vec_foreach(group, &groups) {
		json_t *row = json_pack("{ss sI}", "error", dict_string(query->dict, group->error),
					"count", (json_int_t)group->count);

		if (json_push(rows, row) < 0 || put_frames(row, query->dict, group->stack) < 0)
			return -ENOMEM;
	}
	return json_put(reply, "events", TAKE(rows))
		       ?: json_put(reply, "total_events",
				   json_integer((json_int_t)latency->events.count));
}

int query_latency(struct query *query, const struct live_probes *live, json_t **ret,
		  struct error *error)
{
	__cleanup(latency_free) struct latency latency = { .census.slowest_wanted =
								   DEFAULT_SLOWEST };
	struct census *census = &latency.census;
	json_auto_t *reply = json_object();
	int result = gather(&latency, query, CENSUS_PARTS | PART_EVENTS, error);

	if (result < 0)
		return result;
	if (put_named_call(reply, census) < 0 || put_events(reply, &latency) < 0 ||
	    (census->key_count && put_groups(reply, census) < 0))
		return -ENOMEM;
	result = explain_absence(census, live, reply, error);
	if (result < 0)
		return result;
	*ret = TAKE(reply);
	return 0;
}
