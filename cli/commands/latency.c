/* profctl latency: the table of watched calls, or all about one of them. */
#include "cli/latency/calls.h"
#include "cli/latency/chain.h"
#include "cli/render/keys.h"

#define DEFAULT_ROWS 20
#define MOST_SLOWEST 10000
#define IN_FLIGHT_SHOWN 5
#define QUIET_NAMES_SHOWN 6
#define ERRORS_SHOWN 8
#define LOSSES_SHOWN 3

static void add_stats_columns(struct table *table)
{
	static const char *const titles[] = {
		"Calls", "Errors", "Total", "p50", "p90", "p99", "Max"
	};

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(table, titles[i], COLUMN_RIGHT);
}

static void add_stats(struct table *table, const json_t *row)
{
	static const char *const durations[] = { "sum_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns" };
	uint64_t errors = json_u64(row, "errors");

	table_count(table, json_u64(row, "count"));
	table_cell(table, errors ? STYLE_HOT : STYLE_PLAIN, "%s", format_count(errors).text);
	for (size_t i = 0; i < ARRAY_SIZE(durations); i++) {
		if (json_u64(row, "sum_ns"))
			table_duration(table, json_u64(row, durations[i]));
		else
			table_text(table, "");
	}
}

static bool is_active(const json_t *row)
{
	return json_u64(row, "count") || json_u64(row, "in_flight");
}

static void add_keys(struct table *table, const json_t *row, const json_t *keys)
{
	const json_t *fields = json_object_get(row, "fields"), *item;
	size_t i;

	json_array_foreach(keys, i, item) {
		const char *key = json_string_value(item);

		if (json_object_get(fields, key))
			table_text(table, json_text(fields, key));
		else if (streq(key, "pid") && json_u64(row, "pid"))
			table_cell(table, STYLE_PLAIN, "%lld %s", (long long)json_i64(row, "pid"),
				   json_text(row, "comm"));
		else
			table_field(table, key);
	}
}

/* Draws at most `limit` rows that have calls. Returns how many have. */
static size_t show_rows(struct page *page, const json_t *keys, bool named, size_t limit)
{
	const json_t *rows = json_object_get(page->json, "rows"), *row, *key;
	bool in_flight = any_row_has(rows, "in_flight");
	struct table *table;
	size_t i, active = 0;

	if (!is_active(json_array_get(rows, 0)))
		return 0;
	page_blank(page);
	table = page_table(page);
	if (named)
		table_column(table, "Call", COLUMN_SHRINK);
	json_array_foreach(keys, i, key)
		table_column(table, json_string_value(key), COLUMN_SHRINK | COLUMN_KEEP_TAIL);
	add_stats_columns(table);
	if (in_flight)
		table_column(table, "In flight", COLUMN_RIGHT);
	json_array_foreach(rows, i, row) {
		if (!is_active(row) || ++active > limit)
			continue;
		table_row(table, row);
		if (named)
			table_field(table, "name");
		add_keys(table, row, keys);
		add_stats(table, row);
		if (json_u64(row, "in_flight"))
			table_cell(table, STYLE_WARM, "%s",
				   format_count(json_u64(row, "in_flight")).text);
	}
	return active;
}

/* Watching every system call makes hundreds of these, so they get no rows. */
static void note_quiet_probes(struct page *page, size_t active, size_t limit)
{
	const json_t *rows = json_object_get(page->json, "rows");
	size_t quiet = json_array_size(rows) - active, size;
	size_t shown = limit == SIZE_MAX ? quiet : MIN(quiet, QUIET_NAMES_SHOWN);
	__autofree char *names = NULL;
	FILE *stream;

	if (!quiet)
		return;
	stream = open_memstream(&names, &size);
	for (size_t i = 0; stream && i < shown; i++)
		fprintf(stream, "%s%s", i ? ", " : "",
			json_text(json_array_get(rows, active + i), "name"));
	if (!stream || fclose(stream) != 0)
		page->failed = true;
	else if (shown < quiet)
		page_note(page, "Watched, with no calls: %s and %zu more%s.", names, quiet - shown,
			  page_advice(page, " (--limit 0 names all)", ""));
	else
		page_note(page, "Watched, with no calls: %s.", names);
}

/* A note for each of the first few probes that missed calls, and one for all the others. */
static void note_losses(struct page *page, const json_t *rows)
{
	uint64_t unmatched = 0, lost = 0;
	size_t i, probes = 0;
	const json_t *row;

	json_array_foreach(rows, i, row) {
		if (!json_u64(row, "unmatched") && !json_u64(row, "lost_calls"))
			continue;
		if (++probes <= LOSSES_SHOWN) {
			page_call_losses(page, row);
		} else {
			unmatched += json_u64(row, "unmatched");
			lost += json_u64(row, "lost_calls");
		}
	}
	if (probes > LOSSES_SHOWN)
		page_note(page, "%zu more probe%s had %s unmatched and %s unrecorded calls.",
			  probes - LOSSES_SHOWN, plural(probes - LOSSES_SHOWN),
			  format_count(unmatched).text, format_count(lost).text);
}

static void show_in_flight(struct cli *cli, struct page *page, size_t limit)
{
	bool all = cli_flag(cli, "slowest") || cli_value(cli, "limit");

	page_in_flight(page, all ? limit : IN_FLIGHT_SHOWN, all);
}

static void show_table(struct cli *cli, struct page *page, const json_t *keys, size_t limit)
{
	const json_t *rows = json_object_get(page->json, "rows");
	size_t active;

	if (!page_header(page, "Latency of watched calls"))
		return;
	active = show_rows(page, keys, true, limit);
	if (!active) {
		page_blank(page);
		page_line(page, STYLE_PLAIN, "No calls in this window%s.",
			  json_object_size(json_object_get(page->json, "filter")) ||
					  cli_value(cli, "slower-than")
				  ? " match the filter"
				  : "");
	}
	page_note_limit(page, MIN(active, limit),
			json_array_size(keys) ? json_u64(page->json, "total_rows") : active);
	note_losses(page, rows);
	note_quiet_probes(page, active, limit);
	if (active && cli_flag(cli, "slowest"))
		page_slowest(page, json_object_get(page->json, "slowest"), limit);
	show_in_flight(cli, page, limit);
}

static void show_errors(struct page *page)
{
	json_t *errors = json_object_get(page->json, "errors_by_name"), *count;
	uint64_t restarts = json_u64(page->json, "restarts");
	const char *name;
	size_t shown = 0;

	/* The daemon puts the commonest first. */
	json_object_foreach(errors, name, count) {
		if (shown == ERRORS_SHOWN)
			break;
		if (!shown)
			page_line(page, STYLE_PLAIN, "Errors:");
		page_append(page, STYLE_HOT, "%s %s", shown++ ? "," : "", name);
		page_append(page, STYLE_PLAIN, " %s", format_count(json_u64(errors, name)).text);
	}
	if (json_object_size(errors) > shown)
		page_append(page, STYLE_PLAIN, " and %zu more%s", json_object_size(errors) - shown,
			    page_advice(page, " (--by error)", ""));
	if (restarts)
		page_note(
			page,
			"%s call%s interrupted by a signal, to be restarted; that is not an error.",
			format_count(restarts).text, restarts == 1 ? " was" : "s were");
}

static void show_summary(struct page *page)
{
	const json_t *reply = page->json;
	uint64_t watched_ns = json_u64(reply, "watched_ns"), sum_ns = json_u64(reply, "sum_ns");
	double rate = (double)json_u64(reply, "count") * NS_PER_SEC / (double)MAX(watched_ns, 1);
	struct table *table;

	page_blank(page);
	table = page_table(page);
	add_stats_columns(table);
	table_column(table, "Mean", COLUMN_RIGHT);
	table_column(table, "Rate", COLUMN_RIGHT);
	table_row(table, NULL);
	add_stats(table, reply);
	table_text(table, sum_ns ? format_duration(json_u64(reply, "mean_ns")).text : "");
	if (watched_ns)
		table_cell(table, STYLE_PLAIN, "%.*f/s", rate < 1 ? 3 : rate < 100, rate);
	show_errors(page);
	if (sum_ns > json_u64(reply, "unsplit_ns"))
		page_note(
			page,
			"%.0f%% of the time was on CPU, %.0f%% in the run queue and %.0f%% blocked; "
			"'profctl why %s' shows where.",
			percent_of(json_u64(reply, "on_cpu_ns"), sum_ns),
			percent_of(json_u64(reply, "run_queue_ns"), sum_ns),
			percent_of(json_u64(reply, "blocked_ns"), sum_ns),
			json_text(reply, "name"));
}

static void show_events(struct page *page)
{
	const json_t *events = json_object_get(page->json, "events"), *event;
	struct table *table;
	size_t i;

	page_note(page, "This probe counts a single tracepoint, so it has no durations.");
	if (!json_array_size(events))
		return;
	page_blank(page);
	table = page_table(page);
	table_column(table, "Events", COLUMN_RIGHT);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Error and stack", COLUMN_LEFT);
	json_array_foreach(events, i, event) {
		table_row(table, event);
		table_count(table, json_u64(event, "count"));
		table_percent(table,
			      percent_of(json_u64(event, "count"), json_u64(page->json, "count")));
		table_text(table, json_text(event, "error"));
		table_chain(page, table, event);
	}
	page_note_limit(page, json_array_size(events), json_u64(page->json, "total_events"));
}

static void show_call(struct cli *cli, struct page *page, const json_t *keys, size_t limit)
{
	bool slowest = cli_flag(cli, "slowest"), timed = json_flag(page->json, "timed");

	if (!page_call_header(page, "Latency of"))
		return;
	show_summary(page);
	if (json_array_size(keys))
		page_note_limit(page, show_rows(page, keys, false, limit),
				json_u64(page->json, "total_rows"));
	else if (!timed)
		show_events(page);
	else if (!slowest)
		page_histogram(page, json_object_get(page->json, "buckets"));
	if (slowest && timed && json_u64(page->json, "count"))
		page_slowest(page, json_object_get(page->json, "slowest"), limit);
	show_in_flight(cli, page, limit);
}

static int view_latency(struct cli *cli, struct page *page, struct error *error)
{
	bool table = !cli->operand_count || strpbrk(cli->operands[0], "*?[");
	json_auto_t *keys = cli_list(cli, "by", "");
	size_t limit = cli->limit ?: SIZE_MAX;
	json_auto_t *parameters = NULL;
	struct cli asking = *cli;
	int result = call_parameters(cli, &parameters, error);

	if (result < 0)
		return result;
	if (json_put(parameters, "by", json_incref(keys)) < 0 ||
	    (cli_flag(cli, "slowest") &&
	     json_put(parameters, "slowest", json_integer((json_int_t)MIN(limit, MOST_SLOWEST))) <
		     0))
		return -ENOMEM;
	/* The table names the probes that had no calls too, and so needs every row. */
	if (table && !json_array_size(keys) && !(cli->json && cli_value(cli, "limit")))
		asking.limit = 0;
	result = cli_query(&asking, table ? "io.profd.latency.List" : "io.profd.latency.Latency",
			   TAKE(parameters), &page->json, error);
	if (result < 0)
		return result;
	keys_add_container(keys, json_object_get(page->json, "rows"));
	(table ? show_table : show_call)(cli, page, keys, limit);
	return 0;
}

const struct command latency_command = {
	.name = "latency",
	.summary = "Show how long the watched calls took",
	.usage = "[NAME]",
	.help = "Alone, or with a pattern, lists the watched calls by the time that they took in all. "
		"With a name, draws that call's histogram, with its errors by name. Counts, totals and "
		"maxima are exact, and quantiles are within 2%.\n\n"
		"Calls that had not returned by the end of the window are listed as in flight, with "
		"their age and stack: those older than 100 ms, or with --slowest all. A count: probe has "
		"no durations; its events are shown by error and stack.\n\n"
		"A KEY is comm, command, parent, pid, thread, tid, uid, cgroup, unit, container, during, error, or a field of "
		"the probe, such as the device of block I/O or the procedure of an RPC.",
	.examples = "# Which processes suffer from slow fsyncs on NFS?\n"
		    "profctl latency nfs_fsync --by comm --slower-than 100ms\n"
		    "# The worst calls of last night, with their files and stacks\n"
		    "profctl latency nfs_fsync --slowest --since 02:00 --until 04:00\n"
		    "profctl latency 'nfs_*'",
	.options =
		(const struct option_spec[]){
			{ .name = "by",
			  .value = "KEY",
			  .list = true,
			  .help = "a row for each value of these keys" },
			{ .name = "slowest",
			  .help = "list the slowest single calls, with fields and stacks" },
			SLOWER_THAN_OPTION("only calls that took at least this long"),
			{ 0 },
		},
	.groups = (OPTIONS_QUERY & ~OPTIONS_CODE) | OPTIONS_LIMIT,
	.max_operands = 1,
	.default_limit = DEFAULT_ROWS,
	.view = view_latency,
};
