/* Asks the daemon for each part of the HTML page, over exactly the same span of time. */
#include "cli/export/report.h"

#include "cli/client/client.h"
#include "cli/client/progress.h"
#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "include/bpf/buckets.h"
#include "lib/timestamp.h"

#define SLICES 120
#define MOST_CALLS 24
#define STACKS_PER_CALL 12
#define SLOWEST_PER_CALL 20

struct fetching {
	struct client *client;
	json_t *query;
	struct report *report;
	struct progress progress;
	struct error *error;
};

/* Takes over `parameters`. */
static int ask(struct fetching *fetching, const char *method, json_t *parameters, json_t **ret)
{
	json_auto_t *owned = parameters;

	if (!owned || json_object_set(owned, "query", fetching->query) < 0)
		return -ENOMEM;
	return client_call(fetching->client, method, owned, ret, fetching->error);
}

static int set_window(struct fetching *fetching, int64_t since_ns, int64_t until_ns)
{
	if (json_put(fetching->query, "since_ns", json_integer(since_ns)) < 0)
		return -ENOMEM;
	return json_put(fetching->query, "until_ns", json_integer(until_ns));
}

/* Learns what the window really covers, and holds it still. Returns the length of a slice. */
static int64_t pin_window(struct fetching *fetching)
{
	json_auto_t *reply = NULL;
	int r = ask(fetching, "io.profd.profile.Top",
		    json_pack("{s[s] si}", "sort", "dso", "limit", 1), &reply);
	int64_t since = time_from_rfc3339(json_text(reply, "since"));
	int64_t until = time_from_rfc3339(json_text(reply, "until"));

	/* The text is cut to microseconds, which would reach into the interval before. */
	if (r == 0 && until > since + NS_PER_US)
		r = set_window(fetching, since + NS_PER_US, until);
	return r < 0 ? r : MAX((until - since) / SLICES, 1);
}

static int fetch_signal(struct fetching *fetching, enum signal_kind signal, int64_t step_ns)
{
	struct profile_request request = { .query = fetching->query,
					   .labels = STACKS_LABELS,
					   .step_ns = step_ns };

	for (const enum label *key = signals[signal].keys; *key != LABEL_COUNT; key++)
		request.labels |= LABEL_BIT(*key);
	if (json_put(fetching->query, "signal", json_string(signal_name(signal))) < 0)
		return -ENOMEM;
	return profile_fetch(fetching->client, &request, &fetching->report->profiles[signal],
			     fetching->error);
}

static int explain_call(struct fetching *fetching, const json_t *row, json_t *call)
{
	const char *name = json_text(row, "name");
	json_auto_t *single = NULL;
	json_t *why = NULL;
	int r = ask(fetching, "io.profd.latency.Latency",
		    json_pack("{ss si}", "name", name, "slowest", SLOWEST_PER_CALL), &single);

	if (r < 0 || !json_flag(row, "timed"))
		return r;
	r = ask(fetching, "io.profd.latency.Why",
		json_pack("{ss si}", "name", name, "limit", STACKS_PER_CALL), &why);
	if (r < 0)
		return r;
	json_object_del(why, "buckets");
	if (json_put(call, "why", why) < 0)
		return -ENOMEM;
	json_object_set(call, "slowest", json_object_get(single, "slowest"));
	json_object_set(call, "in_flight_calls", json_object_get(single, "in_flight_calls"));
	return 0;
}

static int note_missed(const json_t *row, json_t *notes)
{
	uint64_t unmatched = json_u64(row, "unmatched"), lost = json_u64(row, "lost_calls");

	if (!unmatched && !lost)
		return 0;
	return json_push(
		notes,
		json_sprintf(
			"Note: %s had %s unmatched and %s unrecorded calls, which are in no figure here.",
			json_text(row, "name"), format_count(unmatched).text,
			format_count(lost).text));
}

/* Fills `calls`, by name, with those that took the most time. */
static int list_calls(struct fetching *fetching, json_t *calls, json_t **ret_notes)
{
	json_auto_t *list = NULL;
	int r = ask(fetching, "io.profd.latency.List", json_object(), &list);
	size_t i, active = 0;
	const json_t *row;

	if (r < 0)
		return r;
	*ret_notes = export_notes(list);
	json_array_foreach(json_object_get(list, "rows"), i, row) {
		const char *name = json_text(row, "name");
		json_t *call;

		if (note_missed(row, *ret_notes) < 0)
			return -ENOMEM;
		if ((!json_u64(row, "count") && !json_u64(row, "in_flight")) ||
		    ++active > MOST_CALLS)
			continue;
		progress_show(&fetching->progress, "Explaining call %zu", active);
		call = json_pack("{ss s[]}", "name", name, "slices");
		r = json_put(calls, name, call) ?: explain_call(fetching, row, call);
		if (r < 0)
			return r;
	}
	if (active <= MOST_CALLS)
		return *ret_notes ? 0 : -ENOMEM;
	return json_push(
		*ret_notes,
		json_sprintf("Note: of %zu calls, the %d that took the most time are shown.",
			     active, MOST_CALLS));
}

static int add_call_slice(const json_t *row, const struct profile_slice *slice, json_t *call,
			  json_t *bounds)
{
	json_auto_t *pairs = json_array();
	const json_t *bucket;
	size_t i;

	json_array_foreach(json_object_get(row, "buckets"), i, bucket) {
		uint32_t number = bucket_of(json_u64(bucket, "ge_ns"));
		char key[16];

		snprintf(key, sizeof(key), "%u", number);
		if (json_push(pairs, json_integer(number)) < 0 ||
		    json_push(pairs, json_integer(json_i64(bucket, "count"))) < 0 ||
		    json_put(bounds, key,
			     json_pack("[II]", (json_int_t)json_i64(bucket, "ge_ns"),
				       (json_int_t)json_i64(bucket, "le_ns"))) < 0)
			return -ENOMEM;
	}
	return json_push(json_object_get(call, "slices"),
			 json_pack("{sI sI sI sI sI sI sO}", "start",
				   (json_int_t)(slice->start_ns / NS_PER_MS), "end",
				   (json_int_t)(slice->end_ns / NS_PER_MS), "count",
				   (json_int_t)json_i64(row, "count"), "errors",
				   (json_int_t)json_i64(row, "errors"), "sum",
				   (json_int_t)json_i64(row, "sum_ns"), "max",
				   (json_int_t)json_i64(row, "max_ns"), "buckets", pairs));
}

/* The histograms of one slice, so that they can follow a selection on the timeline. */
static int slice_calls(struct fetching *fetching, const struct profile_slice *slice, json_t *calls,
		       json_t *bounds)
{
	json_auto_t *list = NULL;
	const json_t *row;
	size_t i;
	int r = set_window(fetching, slice->start_ns, MAX(slice->end_ns, slice->start_ns + 1));

	if (r == 0)
		r = ask(fetching, "io.profd.latency.List", json_pack("{sb}", "buckets", true),
			&list);
	json_array_foreach(json_object_get(list, "rows"), i, row) {
		json_t *call = json_object_get(calls, json_text(row, "name"));

		if (r == 0 && call && json_u64(row, "count"))
			r = add_call_slice(row, slice, call, bounds);
	}
	return r;
}

static int fetch_latency(struct fetching *fetching)
{
	static const char *const not_for_calls[] = { "signal", "kernel", "user", "dso", "all" };
	const struct profile *cpu = &fetching->report->profiles[SIGNAL_CPU];
	json_auto_t *calls = json_object(), *bounds = json_object(), *list = json_array();
	json_auto_t *notes = NULL;
	const char *name;
	json_t *call;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(not_for_calls); i++)
		json_object_del(fetching->query, not_for_calls[i]);
	r = list_calls(fetching, calls, &notes);
	for (size_t i = 0; r == 0 && json_object_size(calls) && i < cpu->slices.count; i++) {
		progress_show(&fetching->progress, "Reading histograms: %zu%%",
			      100 * i / cpu->slices.count);
		r = slice_calls(fetching, &cpu->slices.items[i], calls, bounds);
	}
	if (r < 0)
		return r;
	json_object_foreach(calls, name, call)
		if (json_push(list, json_incref(call)) < 0)
			return -ENOMEM;
	fetching->report->latency =
		json_pack("{sO sO sO}", "notes", notes, "bounds", bounds, "calls", list);
	return fetching->report->latency ? 0 : -ENOMEM;
}

int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error)
{
	json_auto_t *copy = json_deep_copy(query);
	struct fetching fetching = {
		.client = client, .query = copy, .report = ret, .error = error
	};
	int64_t step_ns = copy ? pin_window(&fetching) : -ENOMEM;
	int r = (int)MIN(step_ns, 0);

	ret->first = MAX(signal_from_name(json_text(query, "signal")), SIGNAL_CPU);
	for (enum signal_kind signal = 0; r == 0 && signal < SIGNAL_COUNT; signal++)
		r = fetch_signal(&fetching, signal, step_ns);
	if (r == 0)
		r = fetch_latency(&fetching);
	progress_clear(&fetching.progress);
	return r;
}

void report_free(struct report *report)
{
	for (size_t i = 0; i < SIGNAL_COUNT; i++)
		profile_free(&report->profiles[i]);
	json_decref(TAKE(report->latency));
}
