/* io.profd.locks: contended locks. */
#include "daemon/query/locks.h"
#include "daemon/server/method.h"

EMBED(locks_description, "include/varlink/io.profd.locks.varlink");

static json_t *string_or_null(const struct query *query, uint32_t id)
{
	return id ? json_string(dict_string(query->dict, id)) : json_null();
}

static void put_buckets(json_t *buckets, const uint64_t below[static LOCKS_POWERS])
{
	size_t first = 0, end = LOCKS_POWERS;

	while (first < end && !below[first])
		first++;
	while (first < end && !below[end - 1])
		end--;
	for (size_t i = first; i < end; i++)
		APPEND(buckets, NUMBER("le_ns", (UINT64_C(1) << i) - 1), NUMBER("count", below[i]));
}

static int method_list(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	struct locks_request asked = { .user = json_flag(request->parameters, "user"),
				       .histogram = json_flag(request->parameters, "histogram"),
				       .limit = parameter_size(request->parameters, "limit") };
	json_t *rows = put_list(reply, "rows");
	struct locks locks;
	int r = read_keys(request->parameters, "by", LOCKS_KEYS, &asked.keys, error);

	if (r >= 0)
		r = query_locks(query, &asked, &locks, error);
	if (r < 0)
		return r;
	if (!locks.row_count)
		query_explain_empty(query,
				    asked.user ? "waits for contended futexes" : "lock waits");
	PUT(reply, NUMBER("row_count", locks.row_count), NUMBER("count", locks.count),
	    NUMBER("wait_ns", locks.ns));
	vec_foreach(row, &locks.rows) {
		json_t *json = APPEND(rows, FIELD("lock", string_or_null(query, row->lock)),
				      FIELD("type", string_or_null(query, row->type)),
				      FIELD("caller", string_or_null(query, row->caller)));

		put_labels(json, query, row->sum.labels, locks.keys);
		PUT(json, FIELD("site", json_incref(json_object_get(json, "caller"))),
		    NUMBER("count", row->sum.count), NUMBER("wait_ns", row->sum.value),
		    FIELD("max_ns", asked.user ? json_null() : json_count(row->sum.max)));
		if (row->source)
			PUT(json, STRING("caller", query, row->source));
		if (locks.by_stack)
			put_frames(json, query, row->sum.stack);
	}
	if (asked.histogram)
		put_buckets(put_list(reply, "buckets"), locks.below);
	return 0;
}

static const struct method methods[] = {
	{ "List", .query = method_list },
	{ 0 },
};

const struct interface locks_interface = { "io.profd.locks", locks_description, methods };
