/* Single calls, and what is said about one probe, as parts of a page. */
#include "cli/latency/calls.h"

#include "cli/latency/chain.h"
#include "lib/labels.h"
#include "lib/timestamp.h"

#define NOTICEABLE_AGE_NS (100 * NS_PER_MS)

struct joined join_parts(const char *label, const char *between)
{
	struct joined joined = { "" };

	for (size_t used = 0; *label && used < sizeof(joined.text);) {
		int length = (int)(strchrnul(label, LABEL_SEPARATOR) - label);

		used += snprintf(joined.text + used, sizeof(joined.text) - used, "%.*s%s", length,
				 label, label[length] ? between : "");
		label += length + (label[length] != '\0');
	}
	return joined;
}

int call_parameters(const struct cli *cli, json_t **ret, struct error *error)
{
	json_auto_t *parameters = json_object();
	int64_t slower_than_ns = 0;
	int result = cli_duration(cli, "slower-than", &slower_than_ns, error);

	if (result < 0)
		return result;
	if (json_put(parameters, "slower_than_ns", json_integer(slower_than_ns)) < 0 ||
	    (cli->operand_count &&
	     json_put(parameters, "name", json_clean_string(cli->operands[0])) < 0))
		return -ENOMEM;
	*ret = TAKE(parameters);
	return 0;
}

void page_call_losses(struct page *page, const json_t *probe)
{
	uint64_t unmatched = json_u64(probe, "unmatched"), lost = json_u64(probe, "lost_calls");

	if (unmatched)
		page_note(
			page,
			"%s: %s unmatched call%s left out: only the start or only the end was seen.",
			json_text(probe, "name"), format_count(unmatched).text,
			unmatched == 1 ? " is" : "s are");
	if (lost)
		page_note(page, "%s: %s call%s could not be recorded; 'profctl status' says why.",
			  json_text(probe, "name"), format_count(lost).text, plural(lost));
}

bool page_call_header(struct page *page, const char *title)
{
	const json_t *reply = page->json, *related = json_object_get(reply, "related"), *row;
	uint64_t watched_ns = json_u64(reply, "watched_ns"),
		 slower = json_u64(reply, "slower_than_ns");
	bool found = page_header(page, "%s %s%s%s", title, json_text(reply, "name"),
				 slower ? " slower than " : "",
				 slower ? format_duration(slower).text : "");
	size_t i;

	page_call_losses(page, reply);
	if (found && watched_ns &&
	    percent_of(watched_ns + NS_PER_SEC, json_u64(reply, "observed_ns")) < 90)
		page_note(page, "%s was watched for only %s of this window.",
			  json_text(reply, "name"), format_duration(watched_ns).text);
	if (json_array_size(related))
		page_line(page, STYLE_PLAIN, "Calls with similar names that were made:");
	json_array_foreach(related, i, row) {
		page_line(page, STYLE_PLAIN, "  %s (%s)", json_text(row, "name"),
			  format_count(json_u64(row, "count")).text);
		page_mark_row(page, row);
	}
	return found;
}

static void add_result(struct table *table, const json_t *call)
{
	if (*json_text(call, "error"))
		table_cell(table, STYLE_HOT, "%s", json_text(call, "error"));
	else
		table_field(table, "result");
}

static void add_share(struct table *table, const json_t *call, const char *key)
{
	if (json_object_get(call, key))
		table_cell(table, STYLE_PLAIN, "%.0f%%",
			   percent_of(json_u64(call, key), json_u64(call, "duration_ns")));
	else
		table_text(table, "");
}

static void add_fields(struct page *page, struct table *table, const json_t *call)
{
	json_t *fields = json_object_get(call, "fields"), *value;
	const char *during = json_text(call, "during"), *key;

	if (!json_object_size(fields) && !*during)
		return;
	/* Each item begins with two spaces. */
	table_detail(table, STYLE_PLAIN, "%*s", DETAIL_INDENT - 2, "");
	json_object_foreach(fields, key, value)
		page_append(page, STYLE_PLAIN, "  %s=%s", key, json_string_value(value) ?: "");
	if (*during)
		page_append(page, STYLE_PLAIN, "  inside %s", join_parts(during, " > ").text);
}

static void add_who(struct table *table, const json_t *call)
{
	const char *comm = json_text(call, "comm"), *thread = json_text(call, "thread");
	bool named = *thread && !streq(comm, thread);

	table_field(table, "pid");
	if (json_u64(call, "tid"))
		table_field(table, "tid");
	else
		table_text(table, "");
	table_cell(table, STYLE_PLAIN, "%s%s%s", *comm ? comm : "-", named ? "/" : "",
		   named ? thread : "");
}

static struct table *calls_table(struct page *page, bool named, bool ended, bool split)
{
	struct table *table = page_table(page);

	table_column(table, ended ? "Duration" : "Age", COLUMN_RIGHT);
	if (named)
		table_column(table, "Call", COLUMN_SHRINK);
	table_column(table, "Began", COLUMN_LEFT);
	if (ended)
		table_column(table, "Result", COLUMN_RIGHT);
	if (split) {
		table_column(table, "CPU", COLUMN_RIGHT);
		table_column(table, "Queue", COLUMN_RIGHT);
		table_column(table, "Blocked", COLUMN_RIGHT);
	}
	table_column(table, "PID", COLUMN_RIGHT);
	table_column(table, "TID", COLUMN_RIGHT);
	table_column(table, "Command", COLUMN_SHRINK);
	return table;
}

static void add_start(struct table *table, const json_t *reply, const json_t *call)
{
	int64_t start_ns = time_from_rfc3339(json_text(call, "time"));
	int64_t until_ns = time_from_rfc3339(json_text(reply, "until"));
	bool same_day =
		streq(format_time_as(start_ns, "%F").text, format_time_as(until_ns, "%F").text);

	table_cell(table, STYLE_PLAIN, "%s.%03d",
		   format_time_as(start_ns, same_day ? "%T" : "%F %T").text,
		   (int)(start_ns % NS_PER_SEC / NS_PER_MS));
}

static void add_calls(struct page *page, const json_t *calls, size_t limit, bool ended)
{
	bool named = !json_object_get(page->json, "name");
	bool split = ended && (any_row_has(calls, "on_cpu_ns") || any_row_has(calls, "blocked_ns"));
	struct table *table = calls_table(page, named, ended, split);
	bool contained = any_row_has(calls, "container");
	const json_t *above = NULL;

	if (contained)
		table_column(table, "Container", COLUMN_SHRINK | COLUMN_MINOR);
	for (size_t i = 0; i < MIN(json_array_size(calls), limit); i++) {
		const json_t *call = json_array_get(calls, i),
			     *frames = json_object_get(call, "frames");

		table_row(table, call);
		table_cell(table, STYLE_BOLD, "%s",
			   format_duration(json_u64(call, "duration_ns")).text);
		if (named)
			table_field(table, "name");
		add_start(table, page->json, call);
		if (ended)
			add_result(table, call);
		if (split) {
			add_share(table, call, "on_cpu_ns");
			add_share(table, call, "run_queue_ns");
			add_share(table, call, "blocked_ns");
		}
		add_who(table, call);
		if (contained)
			table_field(table, "container");
		add_fields(page, table, call);
		if (json_array_size(frames) && json_equal(frames, above))
			table_detail(table, STYLE_DIM, "%*s(the same stack)", DETAIL_INDENT, "");
		else
			table_chain(page, table, call);
		above = frames;
	}
}

void page_slowest(struct page *page, const json_t *calls, size_t limit)
{
	page_blank(page);
	if (!json_array_size(calls)) {
		page_line(
			page, STYLE_PLAIN,
			"None of these calls can be listed: profd stores only the slowest few singly.");
		return;
	}
	page_line(page, STYLE_BOLD, "Slowest calls");
	add_calls(page, calls, limit, true);
}

void page_in_flight(struct page *page, size_t limit, bool all)
{
	const json_t *calls = json_object_get(page->json, "in_flight_calls");
	uint64_t total = MAX(json_u64(page->json, "in_flight"), json_array_size(calls));
	size_t shown = MIN(json_array_size(calls), limit);

	/* A busy probe always has young calls in flight. They matter only if no call has ended. */
	all |= json_object_get(page->json, "count") && !json_u64(page->json, "count");
	while (!all && shown &&
	       json_i64(json_array_get(calls, shown - 1), "duration_ns") < NOTICEABLE_AGE_NS)
		shown--;
	if (!shown)
		return;
	page_blank(page);
	page_line(page, STYLE_WARM, "Still in flight at %s",
		  format_time_as(time_from_rfc3339(json_text(page->json, "until")), "%T").text);
	if (shown < total)
		page_append(page, STYLE_PLAIN, " (the oldest %zu of %s)", shown,
			    format_count(total).text);
	add_calls(page, calls, shown, false);
}
