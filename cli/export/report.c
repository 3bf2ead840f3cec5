/* Asks the daemon for each part of the HTML report, over exactly the same span of time. */
#include "cli/export/report.h"

#include "cli/client/progress.h"
#include "cli/export/report_signal.h"
#include "lib/timestamp.h"
#include "version.h"

#define SLICES 120
#define MOST_CALLS 24
#define STACKS_PER_CALL 12
#define SLOWEST_PER_CALL 20

struct fetching {
	struct client *client;
	json_t *query;
	struct profile first; /* The signal that was asked for. Its slices serve the calls too. */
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

static int fetch_signal(struct fetching *fetching, const struct signal *signal, int64_t step_ns,
			struct profile *ret)
{
	struct profile_request request = { fetching->query, report_labels(signal),
					   .step_ns = step_ns };

	if (json_put(fetching->query, "signal", json_string(signal->name)) < 0)
		return -ENOMEM;
	return profile_fetch(fetching->client, &request, ret, fetching->error);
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
		r = json_put(calls, name, call) < 0 ? -ENOMEM : explain_call(fetching, row, call);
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

static int add_call_slice(const json_t *row, const struct profile_slice *slice, json_t *call)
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
	return json_push(json_object_get(call, "slices"),
			 json_pack("{sI sI sO sO sO sO sO}", "start",
				   (json_int_t)(slice->start_ns / NS_PER_MS), "end",
				   (json_int_t)(slice->end_ns / NS_PER_MS), "count",
				   json_object_get(row, "count"), "errors",
				   json_object_get(row, "errors"), "sum",
				   json_object_get(row, "sum_ns"), "max",
				   json_object_get(row, "max_ns"), "buckets", buckets));
}

/* The histograms of one slice, so that they can follow a selection on the timeline. */
static int slice_calls(struct fetching *fetching, const struct profile_slice *slice, json_t *calls)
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
			r = add_call_slice(row, slice, call);
	}
	return r;
}

/* LatencyData, as cli/web/report/data.js describes it. */
static int fetch_latency(struct fetching *fetching, json_t **ret)
{
	static const char *const not_for_calls[] = { "signal", "kernel", "user", "dso", "all" };
	const struct profile *first = &fetching->first;
	json_auto_t *calls = json_object(), *list = json_array(), *notes = NULL;
	const char *name;
	json_t *call;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(not_for_calls); i++)
		json_object_del(fetching->query, not_for_calls[i]);
	r = list_calls(fetching, calls, &notes);
	for (size_t i = 0; r == 0 && json_object_size(calls) && i < first->slices.count; i++) {
		progress_show(&fetching->progress, "Reading histograms: %zu%%",
			      100 * i / first->slices.count);
		r = slice_calls(fetching, &first->slices.items[i], calls);
	}
	json_object_foreach(calls, name, call)
		if (json_push(list, json_incref(call)) < 0)
			return -ENOMEM;
	*ret = json_pack("{sO sO}", "notes", notes, "calls", list);
	return r;
}

static json_t *about_json(const json_t *header)
{
	int64_t since = time_from_rfc3339(json_text(header, "since"));
	int64_t until = time_from_rfc3339(json_text(header, "until"));
	__autofree char *filter = filter_as_options(json_object_get(header, "filter"), NULL);
	time_t seconds = until / NS_PER_SEC;
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
	return json_pack("{ss ss ss sI ss ss ss ss si sI sI ss}", "host", json_text(header, "host"),
			 "kernel", json_text(header, "kernel"), "event", json_text(header, "event"),
			 "frequency", (json_int_t)json_i64(header, "frequency"), "scope",
			 json_text(header, "scope"), "filter", filter, "version", PROFD_VERSION,
			 "zone", local.tm_zone ?: "", "offset", (int)local.tm_gmtoff * 1000,
			 "start", (json_int_t)(since / NS_PER_MS), "end",
			 (json_int_t)(until / NS_PER_MS), "first", json_text(header, "signal"));
}

static void fetching_free(struct fetching *fetching)
{
	json_decref(fetching->query);
	profile_free(&fetching->first);
	progress_clear(&fetching->progress);
}

int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error)
{
	__cleanup(fetching_free) struct fetching fetching = { client, json_deep_copy(query),
							      .error = error };
	int first = MAX(signal_from_name(json_text(query, "signal")), SIGNAL_CPU);
	int64_t step_ns = fetching.query ? pin_window(&fetching) : -ENOMEM;
	json_auto_t *list = json_array(), *latency = NULL;
	int r = (int)MIN(step_ns, 0);

	for (int signal = 0; r == 0 && signal < SIGNAL_COUNT; signal++) {
		__cleanup(profile_free) struct profile other = { 0 };
		struct profile *profile = signal == first ? &fetching.first : &other;

		r = fetch_signal(&fetching, &signals[signal], step_ns, profile);
		if (r == 0)
			r = json_push(list, report_signal(profile));
	}
	if (r == 0)
		r = fetch_latency(&fetching, &latency);
	if (r < 0)
		return r;
	ret->header = json_incref(fetching.first.header);
	ret->title = export_title(&fetching.first);
	ret->window = export_window(&fetching.first);
	ret->data = json_pack("{so sO sO}", "about", about_json(ret->header), "signals", list,
			      "latency", latency);
	return ret->data ? 0 : -ENOMEM;
}

void report_free(struct report *report)
{
	json_decref(TAKE(report->data));
	json_decref(TAKE(report->header));
}
