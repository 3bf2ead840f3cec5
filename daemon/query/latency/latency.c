#include "daemon/query/latency/latency.h"

#include <fnmatch.h>

#define MAX_NAME_LENGTH 256
#define GROUP_LABELS                                                                               \
	(WHO_LABELS | LABEL_BIT(LABEL_RUN) | LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_ERROR))

/* Where the rows of one label set are added. It is worked out once for each set. */
struct route {
	bool known, matches;
	uint32_t probe, group; /* Indexes. */
};

int during_position(const char *during, const char *name)
{
	for (int position = 0; *during; during = label_skip_parts(during, 1), position++) {
		const char *rest = skip_prefix(during, name);

		if (rest && (*rest == '\0' || *rest == LABEL_SEPARATOR))
			return position;
	}
	return -ENOENT;
}

/* The scheduler's clock differs a little from ours, so each part is cut to fit the whole. */
static void split_time(uint64_t whole_ns, uint64_t split_ns, uint64_t on_cpu_ns,
		       uint64_t run_queue_ns, uint64_t parts_ns[TIME_PART_COUNT])
{
	split_ns = MIN(split_ns, whole_ns);
	on_cpu_ns = MIN(on_cpu_ns, split_ns);
	run_queue_ns = MIN(run_queue_ns, split_ns - on_cpu_ns);
	parts_ns[TIME_ON_CPU] += on_cpu_ns;
	parts_ns[TIME_RUN_QUEUE] += run_queue_ns;
	parts_ns[TIME_BLOCKED] += split_ns - on_cpu_ns - run_queue_ns;
	parts_ns[TIME_UNSPLIT] += whole_ns - split_ns;
}

void split_stats(const struct call_stats *stats, uint64_t parts_ns[TIME_PART_COUNT])
{
	split_time(stats->histogram.sum_ns, stats->split_ns, stats->on_cpu_ns, stats->run_queue_ns,
		   parts_ns);
}

void split_call(const struct call *call, uint64_t parts_ns[TIME_PART_COUNT])
{
	split_time(call->duration_ns, call->split ? call->duration_ns : 0, call->on_cpu_ns,
		   call->run_queue_ns, parts_ns);
}

int latency_begin(struct query *query, const struct latency_request *request,
		  struct latency *latency, struct error *error)
{
	*latency = (struct latency){ .query = query, .request = *request };
	if (!*request->name)
		return error_set(error, -EINVAL, "name a call; 'profctl latency' lists them");
	if (strlen(request->name) > MAX_NAME_LENGTH)
		return error_set(error, -EINVAL, "the name of a call has at most %d characters",
				 MAX_NAME_LENGTH);
	for (size_t i = 0; i < request->key_count; i++) {
		int label = label_from_name(request->keys[i]);

		if (!*request->keys[i] || strlen(request->keys[i]) > MAX_NAME_LENGTH)
			return error_set(error, -EINVAL,
					 "a key to group by must be a word, such as comm or error");
		latency->key_labels[i] =
			label >= 0 && (GROUP_LABELS & LABEL_BIT(label)) ? label : LABEL_FIELDS;
	}
	return 0;
}

const struct probe_stats *latency_probe(const struct latency *latency)
{
	static const struct probe_stats none;

	return latency->chosen_count ? latency->probes.items : &none;
}

static struct probe_stats *find_probe(struct latency *latency, uint32_t name)
{
	const char *text = dict_string(latency->query->dict, name), *wanted = latency->request.name;
	size_t before = latency->probes.count;
	struct probe_stats *probe = table_find(latency->query->pool, &latency->probes, name);

	if (probe && latency->probes.count > before) {
		probe->chosen =
			latency->request.glob ? !fnmatch(wanted, text, 0) : streq(wanted, text);
		latency->chosen_count += probe->chosen;
	}
	return probe;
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

static struct call_group *find_group(struct latency *latency, const uint32_t *label)
{
	struct dict *dict = latency->query->dict;
	struct call_group_key key = { .probe = label[LABEL_PROBE] };

	for (size_t i = 0; i < latency->request.key_count; i++) {
		key.value[i] = label[latency->key_labels[i]];
		if (latency->key_labels[i] == LABEL_FIELDS)
			key.value[i] = field_value(dict, dict_string(dict, key.value[i]),
						   latency->request.keys[i]);
	}
	return table_find(latency->query->pool, &latency->groups, key);
}

static const struct route *find_route(struct latency *latency, uint32_t labels)
{
	struct query *query = latency->query;
	struct route *route = array_at(query->pool, &latency->routes, labels);
	const uint32_t *label = dict_labels(query->dict, labels)->value;
	struct probe_stats *probe;
	struct call_group *group;

	if (!route || route->known)
		return route;
	probe = find_probe(latency, label[LABEL_PROBE]);
	if (!probe)
		return NULL;
	*route = (struct route){ .known = true, .probe = probe - latency->probes.items };
	if (!probe->chosen || !query_match_labels(query, labels) ||
	    (latency->request.outermost &&
	     during_position(dict_string(query->dict, label[LABEL_DURING]),
			     dict_string(query->dict, probe->name)) >= 0))
		return route;
	group = find_group(latency, label);
	if (!group)
		return NULL;
	group->comm = query_comm(query, labels);
	latency->fields = label[LABEL_FIELDS] ?: latency->fields;
	route->matches = true;
	route->group = group - latency->groups.items;
	return route;
}

static int add_to_stats(struct pool *pool, struct call_stats *stats, const struct timing *timing,
			bool failed)
{
	stats->errors += failed ? timing->count : 0;
	stats->split_ns += timing->split_ns;
	stats->on_cpu_ns += timing->on_cpu_ns;
	stats->run_queue_ns += timing->run_queue_ns;
	return pool_histogram_add(pool, &stats->histogram, timing->bucket, timing->count,
				  timing->sum_ns, timing->max_ns);
}

static int add_timing(struct latency *latency, const struct timing *timing)
{
	struct pool *pool = latency->query->pool;
	uint32_t error = dict_labels(latency->query->dict, timing->labels)->value[LABEL_ERROR];
	bool failed = error && !streq(dict_string(latency->query->dict, error), "restart");
	const struct route *route = find_route(latency, timing->labels);

	if (!route)
		return -ENOMEM;
	latency->probes.items[route->probe].fired += timing->count;
	if (!route->matches || timing->bucket >= BUCKET_COUNT)
		return 0;
	if (!bucket_is_slow(timing->bucket, latency->request.slower_than_ns))
		return add_to_stats(pool, &latency->faster, timing, failed);
	if (error && tallies_add(pool, &latency->errors, error, 0, timing->count) < 0)
		return -ENOMEM;
	if (latency->request.key_count &&
	    add_to_stats(pool, &latency->groups.items[route->group].stats, timing, failed) < 0)
		return -ENOMEM;
	return add_to_stats(pool, &latency->probes.items[route->probe].stats, timing, failed);
}

static int compare_calls(const void *left, const void *right)
{
	const struct call *a = left, *b = right;

	if (a->duration_ns != b->duration_ns)
		return COMPARE(b->duration_ns, a->duration_ns);
	return COMPARE(a->start_ns, b->start_ns);
}

static void keep_slowest(struct latency *latency)
{
	vec_sort(&latency->slowest, compare_calls);
	latency->slowest.count = MIN(latency->slowest.count, latency->request.slowest);
}

static int add_call(struct latency *latency, const struct call *call)
{
	const struct route *route = find_route(latency, call->labels);

	if (!route)
		return -ENOMEM;
	if (!route->matches ||
	    !bucket_is_slow(bucket_of(call->duration_ns), latency->request.slower_than_ns))
		return 0;
	if (latency->slowest.count > 2 * latency->request.slowest + 64)
		keep_slowest(latency);
	return array_push(latency->query->pool,
			  call->in_flight ? &latency->in_flight : &latency->slowest, *call);
}

static int add_counter(struct latency *latency, const struct counter *counter)
{
	const char *name = dict_string(latency->query->dict, counter->name);
	struct probe_stats *probe = find_probe(latency, counter->topic);

	if (!probe)
		return -ENOMEM;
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

int latency_add_interval(struct latency *latency, const struct interval *interval)
{
	struct query *query = latency->query;

	/* Each interval lists all that is in flight, so only the last one counts. */
	latency->in_flight.count = 0;
	vec_foreach(probe, &latency->probes)
		probe->unlisted = 0;

	vec_foreach(counter, &interval->counters)
		if (counter->kind == COUNTER_PROBE && add_counter(latency, counter) < 0)
			return -ENOMEM;
	vec_foreach(timing, &interval->timings)
		if (add_timing(latency, timing) < 0)
			return -ENOMEM;
	vec_foreach(call, &interval->calls)
		if ((!call->in_flight || call_is_open(call, interval)) &&
		    add_call(latency, call) < 0)
			return -ENOMEM;
	vec_foreach(event, &interval->probe_events)
		if (streq(dict_label(query->dict, event->labels, LABEL_PROBE),
			  latency->request.name) &&
		    query_match_labels(query, event->labels) &&
		    tallies_add(query->pool, &latency->events,
				dict_labels(query->dict, event->labels)->value[LABEL_ERROR],
				event->stack, event->count) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_stats(const struct call_stats *a, const struct call_stats *b)
{
	if (a->histogram.sum_ns != b->histogram.sum_ns)
		return COMPARE(b->histogram.sum_ns, a->histogram.sum_ns);
	if (a->histogram.count != b->histogram.count)
		return COMPARE(b->histogram.count, a->histogram.count);
	return COMPARE(b->in_flight, a->in_flight);
}

static int compare_groups(const void *left, const void *right)
{
	const struct call_group *a = left, *b = right;
	int order = compare_stats(&a->stats, &b->stats);

	return order != 0 ? order : memcmp(a->key.value, b->key.value, sizeof(a->key.value));
}

static int compare_probes(const void *left, const void *right, void *dict)
{
	const struct probe_stats *a = left, *b = right;
	int order = compare_stats(&a->stats, &b->stats);

	if (a->chosen != b->chosen)
		return COMPARE(b->chosen, a->chosen);
	return order != 0 ? order : strcmp(dict_string(dict, a->name), dict_string(dict, b->name));
}

void latency_end(struct latency *latency)
{
	/* Nothing is known of the unlisted calls, so no filter can match them. */
	bool filtered = query_filtered_labels(latency->query) || latency->request.slower_than_ns;

	keep_slowest(latency);
	vec_sort(&latency->in_flight, compare_calls);
	vec_foreach(call, &latency->in_flight) {
		const struct route *route = &latency->routes.items[call->labels];

		latency->probes.items[route->probe].stats.in_flight++;
		latency->groups.items[route->group].stats.in_flight++;
	}
	vec_foreach(probe, &latency->probes)
		probe->stats.in_flight += probe->chosen && !filtered ? probe->unlisted : 0;
	array_sort(&latency->probes, compare_probes, latency->query->dict);
	vec_sort(&latency->groups, compare_groups);
	tallies_sort(&latency->errors);
	tallies_sort(&latency->events);
}

/* A field that no call had is a mistake, unless there were no calls to have it. */
static int check_field(const struct latency *latency, size_t key, struct error *error)
{
	const char *fields = dict_string(latency->query->dict, latency->fields);
	char known[200] = "";

	if (latency->key_labels[key] != LABEL_FIELDS || !latency->groups.count)
		return 0;
	vec_foreach(group, &latency->groups)
		if (group->key.value[key])
			return 0;
	for (size_t used = 0; *fields && used < sizeof(known); fields = label_skip_parts(fields, 1))
		used += snprintf(known + used, sizeof(known) - used, ", %.*s",
				 (int)strcspn(fields, "=;"), fields);
	return error_set(error, -EINVAL,
			 "cannot group these calls by '%s'; use comm, pid, thread, uid, cgroup, "
			 "unit, container, during, error%s",
			 latency->request.keys[key], known);
}

static int add_interval(void *latency, const struct interval *interval)
{
	return latency_add_interval(latency, interval);
}

int query_latency(struct query *query, const struct latency_request *request,
		  struct latency *latency, struct error *error)
{
	struct scan scan = {
		.parts = PART_TIMINGS | (request->timings_only ? 0 : PART_CALLS) |
			 (request->glob ? 0 : PART_PROBE_EVENTS),
		.detail = DETAIL_FUNCTIONS,
		.each = add_interval,
		.data = latency,
	};
	size_t with_calls = 0;
	int r = latency_begin(query, request, latency, error);

	for (size_t i = 0; i < request->key_count; i++)
		scan.labels |= LABEL_BIT(latency->key_labels[i]);
	if (r == 0)
		r = query_scan(query, &scan, error);
	if (r == 0)
		latency_end(latency);
	for (size_t i = 0; i < request->key_count && r == 0; i++)
		r = check_field(latency, i, error);
	vec_foreach(group, &latency->groups)
		with_calls += group->stats.histogram.count || group->stats.in_flight;
	latency->groups.count = with_calls;
	return r;
}
