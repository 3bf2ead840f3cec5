/* io.profd.latency: how long watched calls took, and why. */
#include "daemon/query/latency/why.h"
#include "daemon/server/methods/blockers.h"
#include "daemon/server/methods/latency_absence.h"

#define DEFAULT_SLOWEST 10
#define MAX_SLOWEST 10000
#define MAX_IN_FLIGHT_LISTED 100
#define MAX_STACKS 5000
#define CALL_LABELS                                                                                \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_THREAD) |                  \
	 LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_DURING) |               \
	 LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_ERROR))

EMBED(latency_description, "include/varlink/io.profd.latency.varlink");

static const char *const part_names[TIME_EXACT + 1] = {
	[TIME_ON_CPU] = "on_cpu",
	[TIME_RUN_QUEUE] = "run_queue",
	[TIME_BLOCKED] = "blocked",
	[TIME_UNSPLIT] = "unsplit",
};

/* Leaves alone what the parameters do not give. */
static int read_request(const json_t *parameters, struct latency_request *asked,
			struct error *error)
{
	const json_t *by = parameter(parameters, "by"), *slowest = parameter(parameters, "slowest");

	if (json_i64(parameters, "slower_than_ns") < 0)
		return error_set(error, -EINVAL, "'slower_than_ns' must not be negative");
	if (by && !json_is_array(by))
		return error_set(error, -EINVAL, "'by' must be a list of keys");
	if (json_array_size(by) > LATENCY_MAX_KEYS)
		return error_set(error, -EINVAL, "too many keys to group by; give at most %d",
				 LATENCY_MAX_KEYS);
	if (json_integer_value(slowest) < 0 || json_integer_value(slowest) > MAX_SLOWEST)
		return error_set(error, -EINVAL, "at most %d of the slowest calls can be listed",
				 MAX_SLOWEST);
	if (*json_text(parameters, "name"))
		asked->name = json_text(parameters, "name");
	if (json_is_integer(slowest))
		asked->slowest = (size_t)json_integer_value(slowest);
	asked->slower_than_ns = json_u64(parameters, "slower_than_ns");
	for (; asked->key_count < json_array_size(by); asked->key_count++)
		asked->keys[asked->key_count] =
			json_string_value(json_array_get(by, asked->key_count)) ?: "";
	return 0;
}

static void put_parts(json_t *row, const uint64_t parts_ns[TIME_PART_COUNT], int count)
{
	for (int part = 0; part < count; part++)
		PUT(row, { part_names[part], json_count(parts_ns[part]), "ns" });
}

static json_t *put_stats(json_t *row, const struct call_stats *stats, bool with_buckets)
{
	const struct histogram *calls = &stats->histogram;
	json_t *buckets = with_buckets ? put_list(row, "buckets") : NULL;
	uint64_t parts_ns[TIME_PART_COUNT] = { 0 };

	PUT(row, NUMBER("count", calls->count), NUMBER("errors", stats->errors),
	    NUMBER("in_flight", stats->in_flight), FLAG("timed", calls->sum_ns || !calls->count),
	    NUMBER("sum_ns", calls->sum_ns),
	    NUMBER("mean_ns", calls->count ? calls->sum_ns / calls->count : 0),
	    NUMBER("p50_ns", histogram_quantile(calls, 0.5)),
	    NUMBER("p90_ns", histogram_quantile(calls, 0.9)),
	    NUMBER("p99_ns", histogram_quantile(calls, 0.99)),
	    NUMBER("p999_ns", histogram_quantile(calls, 0.999)), NUMBER("max_ns", calls->max_ns));
	split_stats(stats, parts_ns);
	put_parts(row, parts_ns, TIME_PART_COUNT);
	vec_foreach(it, &calls->buckets)
		if (buckets)
			APPEND(buckets, NUMBER("ge_ns", bucket_low(it->bucket)),
			       NUMBER("le_ns", bucket_high(it->bucket)), NUMBER("count", it->count),
			       NUMBER("sum_ns", it->sum_ns));
	return row;
}

static void put_probe(json_t *row, const struct probe_stats *probe, bool buckets)
{
	PUT(put_stats(row, &probe->stats, buckets), NUMBER("unmatched", probe->unmatched),
	    NUMBER("lost_calls", probe->lost), NUMBER("watched_ns", probe->watched_ns));
}

/* "dev=vda;op=write" as an object. */
static json_t *fields_json(const char *text)
{
	json_t *fields = json_object();

	for (; *text; text = label_skip_parts(text, 1)) {
		size_t length = label_part_length(text), key = strcspn(text, "=");

		if (key < length)
			json_object_setn_new(fields, text, key,
					     json_stringn(text + key + 1, length - key - 1));
	}
	return fields;
}

static void put_calls(json_t *rows, const struct query *query, const struct call *calls,
		      size_t count)
{
	for (const struct call *call = calls; count--; call++) {
		const uint32_t *label = dict_labels(query->dict, call->labels)->value;
		uint64_t parts_ns[TIME_PART_COUNT] = { 0 };
		json_t *row =
			APPEND(rows, STRING("name", query, label[LABEL_PROBE]),
			       TIME("time", call->start_ns),
			       NUMBER("duration_ns", call->duration_ns), NUMBER("tid", call->tid),
			       FIELD("result",
				     call->has_result ? json_integer(call->result) : json_null()),
			       FIELD("fields",
				     fields_json(dict_string(
					     query->dict, call->detail ?: label[LABEL_FIELDS]))));

		put_labels(row, query, call->labels, CALL_LABELS);
		put_frames(row, query, call->stack);
		split_call(call, parts_ns);
		put_parts(row, parts_ns, call->split ? TIME_UNSPLIT : 0);
	}
}

static void put_single_calls(json_t *reply, const struct latency *latency)
{
	put_calls(put_list(reply, "slowest"), latency->query, latency->slowest.items,
		  latency->slowest.count);
	put_calls(put_list(reply, "in_flight_calls"), latency->query, latency->in_flight.items,
		  MIN(latency->in_flight.count, MAX_IN_FLIGHT_LISTED));
}

/* Adds all that Latency and Why both say about the named call. */
static void put_named_call(json_t *reply, const struct latency *latency)
{
	json_t *errors = json_object();
	uint64_t restarts = 0;

	vec_foreach(tally, &latency->errors.list) {
		const char *name = dict_string(latency->query->dict, tally->key.name);

		if (streq(name, "restart"))
			restarts = tally->value;
		else
			PUT(errors, NUMBER(name, tally->value));
	}
	PUT(reply, FIELD("name", json_clean_string(latency->request.name)),
	    NUMBER("slower_than_ns", latency->request.slower_than_ns),
	    FIELD("errors_by_name", errors), NUMBER("restarts", restarts));
	put_probe(reply, latency_probe(latency), true);
	put_single_calls(reply, latency);
}

static void put_group_keys(json_t *row, const struct latency *latency,
			   const struct call_group *group)
{
	struct labels labels = { .value[LABEL_COMM] = group->comm };
	struct query *query = latency->query;
	json_t *fields = json_object();
	label_mask mask = 0;

	for (size_t i = 0; i < latency->request.key_count; i++) {
		enum label label = latency->key_labels[i];

		labels.value[label] = group->key.value[i];
		if (label == LABEL_FIELDS)
			PUT(fields, STRING(latency->request.keys[i], query, group->key.value[i]));
		else
			mask |= LABEL_BIT(label) | (label == LABEL_PID ? LABEL_BIT(LABEL_COMM) : 0);
	}
	put_labels(row, query, dict_add_labels(query->dict, &labels), mask);
	/* Fields stand beside the labels too, unless their names are taken. */
	json_object_update_missing(row, fields);
	json_put(row, "fields", fields);
}

/* A row for each group, or without keys for each probe. */
static void put_rows(json_t *reply, const struct latency *latency, const json_t *parameters)
{
	bool grouped = latency->request.key_count, buckets = json_flag(parameters, "buckets");
	size_t count = grouped ? latency->groups.count : latency->chosen_count;
	json_t *rows = put_list(PUT(reply, NUMBER("total_rows", count)), "rows");

	for (size_t i = 0; i < apply_limit(count, parameter_size(parameters, "limit")); i++) {
		uint32_t name = grouped ? latency->groups.items[i].key.probe
					: latency->probes.items[i].name;
		json_t *row = APPEND(rows, STRING("name", latency->query, name));

		if (grouped)
			put_group_keys(put_stats(row, &latency->groups.items[i].stats, buckets),
				       latency, &latency->groups.items[i]);
		else
			put_probe(row, &latency->probes.items[i], buckets);
	}
}

static int method_list(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	struct latency_request asked = { .name = "*", .glob = true };
	struct latency latency;
	int r = read_request(request->parameters, &asked, error);

	if (r == 0)
		r = query_latency(query, &asked, &latency, error);
	if (r < 0)
		return r;
	put_rows(reply, &latency, request->parameters);
	put_single_calls(reply, &latency);
	if (!latency.chosen_count)
		query->seen.empty =
			latency.probes.count
				? "No call that was watched then has such a name."
				: "No call was watched then. 'profctl probe list' shows what can be.";
	return 0;
}

static int method_latency(struct request *request, struct query *query, json_t *reply,
			  struct error *error)
{
	struct latency_request asked = { .name = "", .slowest = DEFAULT_SLOWEST };
	size_t limit = parameter_size(request->parameters, "limit");
	struct latency latency;
	json_t *events;
	int r = read_request(request->parameters, &asked, error);

	if (r == 0)
		r = query_latency(query, &asked, &latency, error);
	if (r < 0)
		return r;
	put_named_call(reply, &latency);
	if (asked.key_count)
		put_rows(reply, &latency, request->parameters);
	events = put_list(PUT(reply, NUMBER("total_events", latency.events.list.count)), "events");
	latency.events.list.count = apply_limit(latency.events.list.count, limit);
	vec_foreach(event, &latency.events.list)
		put_frames(APPEND(events, STRING("error", query, event->key.name),
				  NUMBER("count", event->value)),
			   query, event->key.detail);
	return explain_absence(request, &latency, reply, error);
}

static void put_sampled(json_t *reply, const struct query *query, const struct why *why,
			size_t limit)
{
	const struct evidence *evidence = &why->evidence;
	json_t *parts = put_list(reply, "parts"), *causes = put_list(reply, "causes");
	json_t *stacks = put_list(reply, "stacks");
	uint64_t samples = 0;

	for (int part = 0; part < TIME_PART_COUNT; part++) {
		samples += evidence->sampled[part].count;
		APPEND(parts, TEXT("part", part_names[part]), NUMBER("ns", why->part_ns[part]),
		       PERCENT("percent", why->part_ns[part], why->total_ns),
		       NUMBER("samples", evidence->sampled[part].count),
		       FLAG("enough", evidence->sampled[part].count >= WHY_ENOUGH_SAMPLES));
	}
	vec_foreach(share, &evidence->causes.list)
		APPEND(causes, TEXT("part", part_names[share->key.part]),
		       STRING("cause", query, share->key.name),
		       PERCENT("percent", share->ns, why->total_ns),
		       REAL("margin", why_margin(why, share)), NUMBER("samples", share->count));
	for (size_t i = 0; i < apply_limit(MIN(evidence->stacks.list.count, MAX_STACKS), limit);
	     i++) {
		const struct share *share = &evidence->stacks.list.items[i];
		bool lock = share->key.part == TIME_IN_LOCKS;
		enum signal_kind signal =
			share->key.part == TIME_ON_CPU ? SIGNAL_CPU : SIGNAL_WAITS;
		json_t *row =
			APPEND(stacks, TEXT("signal", signal_name(lock ? SIGNAL_LOCKS : signal)),
			       FIELD("part",
				     lock ? json_null() : json_string(part_names[share->key.part])),
			       STRING("cause", query, share->key.name),
			       PERCENT("percent", MIN(share->ns, why->total_ns), why->total_ns),
			       NUMBER("samples", share->count),
			       NUMBER("call_frame", why_call_frame(why, share->key.detail)));

		put_frames(row, query, share->key.detail);
	}
	PUT(reply, NUMBER("samples", samples), FLAG("too_few_samples", why->too_few_samples),
	    NUMBER("total_stacks", evidence->stacks.list.count));
}

static void put_nested(json_t *rows, const struct query *query, const struct why *why)
{
	bool estimated = why->evidence.latency.request.slower_than_ns;

	vec_foreach(share, &why->nested) {
		json_t *path = json_array();

		for (const char *rest = dict_string(query->dict, share->key.name); *rest;
		     rest = label_skip_parts(rest, 1))
			json_push(path, json_stringn(rest, label_part_length(rest)));
		APPEND(rows,
		       FIELD("name", json_incref(json_array_get(path, json_array_size(path) - 1))),
		       FIELD("path", path),
		       FIELD("count", estimated ? json_null() : json_count(share->count)),
		       NUMBER("sum_ns", share->ns), PERCENT("percent", share->ns, why->total_ns),
		       FLAG("estimated", estimated),
		       FLAG("asynchronous", !estimated && share->split_ns < share->ns / 2));
	}
}

static void put_shares(json_t *rows, const struct why *why, const struct shares *shares)
{
	vec_foreach(share, &shares->list)
		APPEND(rows, STRING("name", why->evidence.latency.query, share->key.name),
		       NUMBER("count", share->count), NUMBER("sum_ns", share->ns),
		       PERCENT("percent", share->ns, why->total_ns));
}

static int method_why(struct request *request, struct query *query, json_t *reply,
		      struct error *error)
{
	struct latency_request asked = { .name = "" };
	json_t *locks = put_list(reply, "locks");
	struct why why;
	const struct evidence *evidence = &why.evidence;
	int r = read_request(request->parameters, &asked, error);

	if (r == 0)
		r = query_why(query, asked.name, asked.slower_than_ns, &why, error);
	if (r < 0)
		return r;
	put_named_call(reply, &evidence->latency);
	PUT(reply, NUMBER("total_ns", why.total_ns),
	    NUMBER("recursive_calls", evidence->recursive_calls));
	if (asked.slower_than_ns)
		json_put(reply, "faster",
			 put_stats(OBJECT(FIELD("name", json_clean_string(asked.name))),
				   &evidence->latency.faster, false));
	put_sampled(reply, query, &why, parameter_size(request->parameters, "limit"));
	put_nested(put_list(reply, "nested"), query, &why);
	vec_foreach(share, &evidence->locks.list)
		put_labels(APPEND(locks, NUMBER("count", share->count),
				  NUMBER("wait_ns", share->ns),
				  PERCENT("percent", MIN(share->ns, why.total_ns), why.total_ns)),
			   query, share->key.name, LOCK_LABELS);
	put_shares(put_list(reply, "within"), &why, &evidence->within);
	put_shares(put_list(reply, "comms"), &why, &evidence->comms);
	put_shares(put_list(reply, "fields"), &why, &evidence->fields);
	r = put_leading_blockers(reply, query, asked.name, asked.slower_than_ns, error);
	return r < 0 ? r : explain_absence(request, &evidence->latency, reply, error);
}

static const struct method methods[] = {
	{ "List", .query = method_list },
	{ "Latency", .query = method_latency },
	{ "Why", .query = method_why },
	{ 0 },
};

const struct interface latency_interface = { "io.profd.latency", latency_description, methods };
