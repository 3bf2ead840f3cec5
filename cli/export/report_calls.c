/* Asks about the watched calls: once for the whole window, and once for each slice of it. */
#include "cli/export/report_calls.h"

#include "cli/client/progress.h"
#include "cli/export/export.h"

#define MOST_CALLS 24
#define STACKS_PER_CALL 12
#define SLOWEST_PER_CALL 20
#define SLOWEST_PER_SLICE 5 /* cli/web/report/saved.js has this number too. */
#define SLOWEST_OF_ALL_CALLS 500

struct fetching {
	struct client *client;
	json_t *query;
	json_t *slower_than; /* For calls this is a parameter, not a part of the query. Or NULL. */
	json_t *calls;	     /* By name. */
	json_t *notes;
	json_t *stacks, *stack_ids; /* Of the slices' slowest calls, which mostly repeat. */
	struct progress progress;
	struct error *error;
};

static void fetching_free(struct fetching *fetching)
{
	json_decref(fetching->query);
	json_decref(fetching->calls);
	json_decref(fetching->notes);
	json_decref(fetching->stacks);
	json_decref(fetching->stack_ids);
	progress_clear(&fetching->progress);
}

/* Takes over `parameters`. */
static int ask(struct fetching *fetching, const char *method, json_t *parameters, json_t **ret)
{
	json_auto_t *owned = parameters;

	if (json_object_update_new(owned, json_pack("{sO sO*}", "query", fetching->query,
						    "slower_than_ns", fetching->slower_than)) < 0)
		return -ENOMEM;
	return client_call(fetching->client, method, owned, ret, fetching->error);
}

static int explain_call(struct fetching *fetching, const json_t *row, json_t *call)
{
	const char *name = json_text(row, "name");
	json_auto_t *single = NULL, *why = NULL;
	int r;

	if (!json_flag(row, "timed") && !json_u64(row, "in_flight"))
		return 0;
	r = ask(fetching, "io.profd.latency.Latency",
		json_pack("{ss si}", "name", name, "slowest", SLOWEST_PER_CALL), &single);
	if (r == 0)
		r = ask(fetching, "io.profd.latency.Why",
			json_pack("{ss si}", "name", name, "limit", STACKS_PER_CALL), &why);
	if (r < 0)
		return r;
	json_object_del(why, "buckets");
	return json_object_update_new(
		       call, json_pack("{sO sO sO}", "why", why, "slowest",
				       json_object_get(single, "slowest"), "in_flight_calls",
				       json_object_get(single, "in_flight_calls"))) < 0
		       ? -ENOMEM
		       : 0;
}

static int note_missed(const json_t *row, json_t *notes)
{
	uint64_t unmatched = json_u64(row, "unmatched"), lost = json_u64(row, "lost_calls");

	if (!unmatched && !lost)
		return 0;
	return json_push(
		notes,
		json_sprintf(
			"Note: %s had %s unmatched and %s unrecorded calls, which the figures leave out.",
			json_text(row, "name"), format_count(unmatched).text,
			format_count(lost).text));
}

static int add_call(struct fetching *fetching, const json_t *row)
{
	json_t *call;

	if (json_object_size(fetching->calls) == MOST_CALLS)
		return 0;
	progress_show(&fetching->progress, "Explaining call %zu",
		      json_object_size(fetching->calls) + 1);
	call = json_pack("{ss sO s[]}", "name", json_text(row, "name"), "in_flight",
			 json_object_get(row, "in_flight"), "slices");
	if (json_put(fetching->calls, json_text(row, "name"), call) < 0)
		return -ENOMEM;
	return explain_call(fetching, row, call);
}

/* Chooses the calls that are in flight, and then those that took the most time. */
static int list_calls(struct fetching *fetching)
{
	json_auto_t *list = NULL;
	int r = ask(fetching, "io.profd.latency.List", json_object(), &list);
	const json_t *rows = json_object_get(list, "rows"), *row;
	size_t i, active = 0;

	if (r < 0)
		return r;
	fetching->notes = export_notes(list);
	json_array_foreach(rows, i, row) {
		active += json_u64(row, "count") || json_u64(row, "in_flight");
		if (r == 0)
			r = note_missed(row, fetching->notes);
		if (r == 0 && json_u64(row, "in_flight"))
			r = add_call(fetching, row);
	}
	json_array_foreach(rows, i, row)
		if (r == 0 && json_u64(row, "count") && !json_u64(row, "in_flight"))
			r = add_call(fetching, row);
	if (r < 0 || active <= MOST_CALLS)
		return r;
	return json_push(
		fetching->notes,
		json_sprintf(
			"Note: %d of %zu calls are shown: those in flight, and those that took the most time.",
			MOST_CALLS, active));
}

/* The index of a call's stack in `stacks`. NULL: out of memory. */
static json_t *stack_id(struct fetching *fetching, const json_t *call)
{
	json_auto_t *stack = json_pack("{sO sO}", "frames", json_object_get(call, "frames"),
				       "kernel_frames", json_object_get(call, "kernel_frames"));
	__autofree char *key = json_dumps(stack, JSON_COMPACT);

	if (!key)
		return NULL;
	if (!json_object_get(fetching->stack_ids, key) &&
	    (json_put(fetching->stack_ids, key,
		      json_integer((json_int_t)json_array_size(fetching->stacks))) < 0 ||
	     json_array_append(fetching->stacks, stack) < 0))
		return NULL;
	return json_object_get(fetching->stack_ids, key);
}

/* The first few of a reply's "slowest" that have this name. NULL: out of memory. */
static json_t *pick_slowest(struct fetching *fetching, const json_t *reply, const char *name)
{
	json_auto_t *picked = json_array();
	const json_t *call;
	size_t i;

	json_array_foreach(json_object_get(reply, "slowest"), i, call) {
		if (json_array_size(picked) == SLOWEST_PER_SLICE ||
		    !streq(json_text(call, "name"), name))
			continue;
		if (json_push(picked, json_pack("{ss sO sO* ss ss ss sO* sO}", "time",
						json_text(call, "time"), "duration_ns",
						json_object_get(call, "duration_ns"), "pid",
						json_object_get(call, "pid"), "comm",
						json_text(call, "comm"), "container",
						json_text(call, "container"), "error",
						json_text(call, "error"), "fields",
						json_object_get(call, "fields"), "stack",
						stack_id(fetching, call))) < 0)
			return NULL;
	}
	return TAKE(picked);
}

static int add_call_slice(const json_t *row, const struct profile_slice *slice, json_t *slowest,
			  json_t *call)
{
	json_auto_t *buckets = json_array();
	const json_t *bucket;
	size_t i;

	/* A quantile is the middle of its bucket, or exact if the bucket holds a single call. */
	json_array_foreach(json_object_get(row, "buckets"), i, bucket) {
		json_int_t low = json_i64(bucket, "ge_ns"), count = json_i64(bucket, "count");

		if (json_push(buckets,
			      json_pack("[III]", low + (json_i64(bucket, "le_ns") - low) / 2, count,
					(json_int_t)(count == 1 ? json_i64(bucket, "sum_ns")
								: 0))) < 0)
			return -ENOMEM;
	}
	return json_push(
		json_object_get(call, "slices"),
		json_pack("{sI sI sO sO sO sO sO sO}", "start",
			  (json_int_t)(slice->start_ns / NS_PER_MS), "end",
			  (json_int_t)(slice->end_ns / NS_PER_MS), "count",
			  json_object_get(row, "count"), "errors", json_object_get(row, "errors"),
			  "sum", json_object_get(row, "sum_ns"), "max",
			  json_object_get(row, "max_ns"), "buckets", buckets, "slowest", slowest));
}

/* `list` has the slowest of all calls together. If others crowd this one out, it is asked for. */
static int slice_call(struct fetching *fetching, const json_t *list, const json_t *row,
		      const struct profile_slice *slice)
{
	const char *name = json_text(row, "name");
	json_auto_t *slowest = pick_slowest(fetching, list, name), *single = NULL;
	int r = 0;

	if (json_array_size(json_object_get(list, "slowest")) == SLOWEST_OF_ALL_CALLS &&
	    json_array_size(slowest) < SLOWEST_PER_SLICE) {
		r = ask(fetching, "io.profd.latency.Latency",
			json_pack("{ss si}", "name", name, "slowest", SLOWEST_PER_SLICE), &single);
		json_decref(slowest);
		slowest = pick_slowest(fetching, single, name);
	}
	return r < 0 ? r
		     : add_call_slice(row, slice, slowest, json_object_get(fetching->calls, name));
}

/* The histograms and slowest calls of one slice, so that they can follow a selection. */
static int slice_calls(struct fetching *fetching, const struct profile_slice *slice)
{
	json_auto_t *list = NULL;
	const json_t *row;
	size_t i;
	int r;

	if (json_put(fetching->query, "since_ns", json_integer(slice->start_ns)) < 0 ||
	    json_put(fetching->query, "until_ns",
		     json_integer(MAX(slice->end_ns, slice->start_ns + 1))) < 0)
		return -ENOMEM;
	r = ask(fetching, "io.profd.latency.List",
		json_pack("{sb si}", "buckets", true, "slowest", SLOWEST_OF_ALL_CALLS), &list);
	json_array_foreach(json_object_get(list, "rows"), i, row)
		if (r == 0 && json_u64(row, "count") &&
		    json_object_get(fetching->calls, json_text(row, "name")))
			r = slice_call(fetching, list, row, slice);
	return r;
}

int report_calls(struct client *client, const json_t *query, const struct profile *profile,
		 json_t **ret, struct error *error)
{
	static const char *const not_for_calls[] = { "signal", "all",  "slower_than_ns",
						     "kernel", "user", "dso" };
	__cleanup(fetching_free) struct fetching fetching = {
		.client = client,
		.query = json_deep_copy(query),
		.slower_than = json_object_get(query, "slower_than_ns"),
		.calls = json_object(),
		.stacks = json_array(),
		.stack_ids = json_object(),
		.error = error,
	};
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(not_for_calls); i++)
		json_object_del(fetching.query, not_for_calls[i]);
	r = list_calls(&fetching);
	if (r == 0 &&
	    (json_flag(query, "kernel") || json_flag(query, "user") || *json_text(query, "dso")))
		r = json_push(
			fetching.notes,
			json_string("Note: --kernel, --user and --dso do not apply to calls."));
	for (size_t i = 0; r == 0 && json_object_size(fetching.calls) && i < profile->slices.count;
	     i++) {
		progress_show(&fetching.progress, "Reading histograms: %zu%%",
			      100 * i / profile->slices.count);
		r = slice_calls(&fetching, &profile->slices.items[i]);
	}
	if (r < 0)
		return r;
	*ret = json_pack("{sO sO sO}", "notes", fetching.notes, "calls", fetching.calls, "stacks",
			 fetching.stacks);
	return *ret ? 0 : -ENOMEM;
}
