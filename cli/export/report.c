/* Asks the daemon for each part of the HTML report, over exactly the same span of time. */
#include "cli/export/report.h"

#include <limits.h>

#include "cli/export/report_calls.h"
#include "cli/export/report_signal.h"
#include "lib/timestamp.h"
#include "version.h"

#define SLICES 120
#define ZONE_STEP_SECONDS 900 /* Clocks change on a quarter of an hour. */

/*
 * Fixes whichever ends of the window would move with the clock, and returns the length of a slice.
 * Ends that were given stay, so the daemon's notes on how the window was widened stay too.
 */
static int64_t pin_window(struct client *client, json_t *query, struct error *error)
{
	json_auto_t *parameters =
		json_pack("{sO s[s] si}", "query", query, "sort", "dso", "limit", 1);
	json_auto_t *reply = NULL;
	int r = parameters ? client_call(client, "io.profd.profile.Top", parameters, &reply, error)
			   : -ENOMEM;
	int64_t since = time_from_rfc3339(json_text(reply, "since"));
	int64_t until = time_from_rfc3339(json_text(reply, "until"));

	if (r < 0 || until <= since + NS_PER_US)
		return r < 0 ? r : 1;
	/* The text is cut to microseconds, which would reach into the interval before. */
	if (!json_object_get(query, "since_ns") &&
	    json_put(query, "since_ns", json_integer(since + NS_PER_US)) < 0)
		return -ENOMEM;
	if (json_put(query, "until_ns",
		     json_integer(MIN(json_i64(query, "until_ns") ?: until, until))) < 0)
		return -ENOMEM;
	return (until - since) / SLICES;
}

/* The local time zone from each moment on at which it changes, as at the end of summer time. */
static json_t *zones_json(int64_t since_ns, int64_t until_ns)
{
	json_auto_t *zones = json_array();
	time_t first = MAX(since_ns, until_ns - 400 * NS_PER_DAY) / NS_PER_SEC;
	long offset = LONG_MIN;

	for (time_t at = first - first % ZONE_STEP_SECONDS; at <= MAX(until_ns / NS_PER_SEC, first);
	     at += ZONE_STEP_SECONDS) {
		struct tm local = { 0 };

		localtime_r(&at, &local);
		if (local.tm_gmtoff == offset)
			continue;
		offset = local.tm_gmtoff;
		if (json_push(zones, json_pack("{sI ss si}", "start", (json_int_t)at * 1000, "name",
					       local.tm_zone ?: "", "offset", (int)offset * 1000)) <
		    0)
			return NULL;
	}
	return TAKE(zones);
}

json_t *report_about(const json_t *header, int64_t since_ns, int64_t until_ns)
{
	__autofree char *filter = filter_as_options(json_object_get(header, "filter"), NULL);
	json_auto_t *list = json_array();

	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		if (json_push(list, report_describe(&signals[signal])) < 0)
			return NULL;
	return json_pack("{ss ss ss sI ss ss ss so sI sI sO}", "host", json_text(header, "host"),
			 "kernel", json_text(header, "kernel"), "event", json_text(header, "event"),
			 "frequency", (json_int_t)json_i64(header, "frequency"), "scope",
			 json_text(header, "scope"), "filter", filter, "version", PROFD_VERSION,
			 "zones", zones_json(since_ns, until_ns), "start",
			 (json_int_t)(since_ns / NS_PER_MS), "end",
			 (json_int_t)(until_ns / NS_PER_MS), "signals", list);
}

/*
 * The daemon refuses to add up samples that measure different things, such as two perf events.
 * That must not cost the other signals, so this one is left empty, with the reason.
 */
static int make_empty(const struct signal *signal, struct profile *ret, struct error *error)
{
	*ret = (struct profile){ dict_new(), signal,
				 .header = json_pack("{ss}", "empty", error->message) };
	*error = (struct error){ 0 };
	return ret->dict && ret->header ? 0 : -ENOMEM;
}

int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error)
{
	json_auto_t *pinned = json_deep_copy(query), *list = json_array(), *about = NULL,
		    *latency = NULL;
	int first = MAX(signal_from_name(json_text(query, "signal")), SIGNAL_CPU);
	int64_t step_ns = pin_window(client, pinned, error);

	if (step_ns < 0)
		return (int)step_ns;
	for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
		const struct profile_request request = { pinned, report_labels(&signals[signal]),
							 .step_ns = step_ns, .inlined = true,
							 .name_scripts = true };
		__cleanup(profile_free) struct profile profile = { 0 };
		bool on_request = signals[signal].measure && signal != first;
		int r = json_put(pinned, "signal", json_string(signals[signal].name));

		if (r == 0)
			r = profile_fetch(client, &request, &profile, error);
		/* A signal that is sampled only on request needs no tab if it is empty. */
		if (r == 0 && on_request && !profile.samples.count)
			continue;
		if (r == -EINVAL && on_request)
			r = make_empty(&signals[signal], &profile, error);
		if (r == 0)
			r = json_push(list, report_signal(&profile));
		if (r == 0 && signal == SIGNAL_CPU)
			r = report_calls(client, pinned, &profile, &latency, error);
		if (r < 0)
			return r;
		if (signal == SIGNAL_CPU)
			about = report_about(profile.header,
					     time_from_rfc3339(json_text(profile.header, "since")),
					     time_from_rfc3339(json_text(profile.header, "until")));
		if (signal != first)
			continue;
		ret->header = json_incref(profile.header);
		ret->title = export_title(&profile);
		ret->window = export_window(&profile);
	}
	ret->query = TAKE(pinned);
	ret->data = json_pack("{sO ss sO sO}", "about", about, "first", signals[first].name,
			      "signals", list, "latency", latency);
	return ret->data ? 0 : -ENOMEM;
}

void report_free(struct report *report)
{
	json_decref(TAKE(report->data));
	json_decref(TAKE(report->header));
	json_decref(TAKE(report->query));
}
