/* profctl why: where the time inside one watched call went, on one screen. */
#include "cli/latency/breakdown.h"

#define DEFAULT_BRANCHES 10
#define NESTED_SHOWN 6
#define LOCKS_SHOWN 3
#define SHARES_SHOWN 3
#define LEAST_PERCENT 0.5
#define BAR_WIDTH 20
#define LONG_TAIL_RATIO 5

static void show_summary(struct page *page)
{
	const json_t *reply = page->json, *faster = json_object_get(reply, "faster");
	uint64_t count = json_u64(reply, "count"), sum_ns = json_u64(reply, "sum_ns");
	uint64_t errors = json_u64(reply, "errors"), in_flight = json_u64(reply, "in_flight");

	page_blank(page);
	if (!count)
		page_line(page, STYLE_PLAIN, "No call has ended");
	else if (faster)
		page_line(page, STYLE_PLAIN, "%s of %s calls, with %.0f%% of their time",
			  format_count(count).text,
			  format_count(count + json_u64(faster, "count")).text,
			  percent_of(sum_ns, sum_ns + json_u64(faster, "sum_ns")));
	else
		page_line(page, STYLE_PLAIN, "%s call%s took %s", format_count(count).text,
			  plural(count), format_duration(sum_ns).text);
	if (count > 1)
		page_append(page, STYLE_PLAIN, ": p50 %s, p99 %s, max %s",
			    format_duration(json_u64(reply, "p50_ns")).text,
			    format_duration(json_u64(reply, "p99_ns")).text,
			    format_duration(json_u64(reply, "max_ns")).text);
	if (errors)
		page_append(page, STYLE_HOT, "; %s failed", format_count(errors).text);
	if (in_flight)
		page_append(page, STYLE_WARM, "; %s in flight", format_count(in_flight).text);
	page_append(page, STYLE_PLAIN, ".");
}

static void show_split(struct page *page)
{
	static const struct {
		const char *title, *key;
	} parts[] = {
		{ "on CPU", "on_cpu_ns" },
		{ "run queue", "run_queue_ns" },
		{ "blocked", "blocked_ns" },
		{ "across threads", "unsplit_ns" },
	};
	const json_t *reply = page->json, *faster = json_object_get(reply, "faster");
	uint64_t calls = json_u64(reply, "count") + json_u64(reply, "in_flight");
	uint64_t faster_calls = json_u64(faster, "count");
	struct table *table;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Measured", COLUMN_LEFT);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Total", COLUMN_RIGHT);
	table_column(table, "Per call", COLUMN_RIGHT);
	if (faster_calls)
		table_column(table, "Per faster call", COLUMN_RIGHT);
	table_column(table, "", COLUMN_SHRINK);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const json_t *part = json_array_get(json_object_get(reply, "parts"), i);
		uint64_t ns = json_u64(part, "ns");

		if (!ns && streq(json_text(part, "part"), "unsplit"))
			continue;
		table_row(table, NULL);
		table_text(table, parts[i].title);
		table_cell(table, STYLE_BOLD, "%.1f%%", json_double(part, "percent"));
		table_duration(table, ns);
		table_duration(table, ns / MAX(calls, 1));
		if (faster_calls)
			table_duration(table, json_u64(faster, parts[i].key) / faster_calls);
		if (json_double(part, "percent") >= LEAST_PERCENT)
			table_cell(
				table, STYLE_SERIES + i, "%s",
				page_bar(page, json_double(part, "percent") / 100, BAR_WIDTH).text);
	}
}

/* Whether one of the first `most` rows of a list is large enough to show. */
static bool is_shown(const json_t *row, size_t *shown, size_t most, size_t limit)
{
	return !limit || (json_double(row, "percent") >= LEAST_PERCENT && ++*shown <= most);
}

static struct table *share_table(struct page *page, const char *count, const char *title)
{
	struct table *table;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Total", COLUMN_RIGHT);
	table_column(table, count, COLUMN_RIGHT);
	table_column(table, title, COLUMN_SHRINK);
	return table;
}

static void add_share(struct table *table, const json_t *row, const char *ns_key)
{
	table_row(table, row);
	table_cell(table, STYLE_BOLD, "%s%.1f%%", json_flag(row, "estimated") ? "~" : "",
		   json_double(row, "percent"));
	table_duration(table, json_u64(row, ns_key));
	table_text(table, json_u64(row, "count") ? format_count(json_u64(row, "count")).text : "");
}

static void show_nested(struct page *page, size_t limit)
{
	struct table *table = NULL;
	size_t i, shown = 0;
	const json_t *row;

	json_array_foreach(json_object_get(page->json, "nested"), i, row) {
		int depth = (int)json_array_size(json_object_get(row, "path")) - 1;

		if (!is_shown(row, &shown, NESTED_SHOWN, limit))
			continue;
		if (!table)
			table = share_table(page, "Calls", "Watched calls inside it");
		add_share(table, row, "sum_ns");
		table_cell(table, STYLE_PLAIN, "%*s%s%s", 2 * depth, "", json_text(row, "name"),
			   json_flag(row, "asynchronous") ? " (asynchronous: these may overlap)"
							  : "");
	}
	if (shown > NESTED_SHOWN)
		page_note(page, "%zu more watched calls are inside it%s.", shown - NESTED_SHOWN,
			  page_advice(page, " (--limit 0 shows all)", ""));
}

static void show_locks(struct page *page, size_t limit)
{
	struct table *table = NULL;
	size_t i, shown = 0;
	const json_t *row;

	json_array_foreach(json_object_get(page->json, "locks"), i, row) {
		const char *caller = json_text(row, "caller");

		if (!is_shown(row, &shown, LOCKS_SHOWN, limit))
			continue;
		if (!table)
			table = share_table(page, "Waits",
					    "Contended kernel locks (part of the above)");
		add_share(table, row, "wait_ns");
		table_cell(table, STYLE_PLAIN, "%s (%s)%s%s", json_text(row, "lock"),
			   json_text(row, "type"), *caller ? " in " : "", caller);
	}
}

/* "By process: dd 80%, postgres 20%" */
static void show_shares(struct page *page, const char *key, const char *title, const char *between)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(page->json, key), i, row) {
		double percent =
			percent_of(json_u64(row, "sum_ns"), json_u64(page->json, "sum_ns"));
		struct joined name = join_parts(json_text(row, "name"), between);
		char text[sizeof(name.text) + 16];

		if (i == SHARES_SHOWN || percent < LEAST_PERCENT)
			break;
		if (!i)
			page_line(page, STYLE_BOLD, "%s", title);
		snprintf(text, sizeof(text), "%s %s %.0f%%", i ? "," : "", name.text, percent);
		page_wrap(page, STYLE_PLAIN, text, strlen(title) + 1, page_text_width(page));
	}
}

static void say(struct page *page, enum style style, const char *text)
{
	page_blank(page);
	page_line(page, style, "%s", "");
	page_wrap(page, style, text, 0, page_text_width(page));
}

static void say_too_few(struct page *page)
{
	uint64_t samples = json_u64(page->json, "samples");
	char text[300];

	snprintf(
		text, sizeof(text),
		"Too few samples to say which code took the time: %s fell inside these calls. "
		"The table above is exact. For more, widen the window, or raise 'frequency' under [waits] "
		"in profd.conf.",
		samples ? format_count(samples).text : "none");
	say(page, STYLE_WARM, text);
}

static void add_notes(struct page *page)
{
	const json_t *reply = page->json;
	uint64_t recursive = json_u64(reply, "recursive_calls"), p50_ns = json_u64(reply, "p50_ns");
	uint64_t slow_ns = 1;
	char option[64];

	if (recursive)
		page_note(page, "It called itself %s time%s; only the outermost calls are counted.",
			  format_count(recursive).text, plural(recursive));
	if (json_u64(reply, "slower_than_ns") || !p50_ns ||
	    json_u64(reply, "max_ns") / LONG_TAIL_RATIO < p50_ns)
		return;
	/* A round figure above the common calls and below the slowest. */
	while (slow_ns <= json_u64(reply, "max_ns") / 20)
		slow_ns *= 10;
	if (slow_ns < 2 * p50_ns)
		slow_ns = json_u64(reply, "max_ns") / 2 / slow_ns * slow_ns;
	snprintf(option, sizeof(option), ": try --slower-than %s", format_round(slow_ns, "").text);
	page_note(page, "The slowest call took %s times the median, perhaps for another reason%s.",
		  format_count(json_u64(reply, "max_ns") / p50_ns).text,
		  page_advice(page, option, "; w lists the worst calls"));
}

static void show_why(struct page *page, size_t limit)
{
	const json_t *reply = page->json, *slowest = json_object_get(reply, "slowest");
	bool unsplit =
		json_double(json_array_get(json_object_get(reply, "parts"), 3), "percent") > 99.9;
	bool too_few = json_flag(reply, "too_few_samples");

	if (!json_u64(reply, "total_ns")) {
		say(page, STYLE_PLAIN,
		    "This probe counts events, which take no time. 'profctl latency' with its name shows them by error and stack.");
		return;
	}
	show_summary(page);
	if (unsplit) {
		say(page, STYLE_PLAIN,
		    "These calls begin on one thread and end on another, so no thread runs or waits inside them. Here is who began them, and on what.");
	} else {
		page_main_causes(page);
		show_split(page);
		show_nested(page, limit);
		if (too_few)
			say_too_few(page);
		page_breakdown(page, limit);
		show_locks(page, limit);
	}
	page_blank(page);
	page_callers(page, limit);
	show_shares(page, "comms", "By process:", ";");
	show_shares(page, "fields", "By key:", " ");
	show_shares(page, "within", "Made inside:", " > ");
	if (too_few && json_array_size(slowest))
		page_slowest(page, slowest, unsplit ? 3 : 1);
	page_in_flight(page, limit ? 2 : SIZE_MAX, !limit);
	add_notes(page);
}

static int view_why(struct cli *cli, struct page *page, struct error *error)
{
	json_auto_t *parameters = NULL;
	struct cli asking = *cli;
	int result = call_parameters(cli, &parameters, error);

	/* The trees are made of all the stacks, whatever the number of branches. */
	if (!cli->json || !cli_value(cli, "limit"))
		asking.limit = 0;
	if (result >= 0)
		result = cli_query(&asking, "io.profd.latency.Why", TAKE(parameters), &page->json,
				   error);
	if (result >= 0 && page_call_header(page, "Time inside"))
		show_why(page, cli->limit);
	return MIN(result, 0);
}

const struct command why_command = {
	.name = "why",
	.summary = "Explain where the time inside a watched call went",
	.usage = "NAME",
	.help = "Divides the time of a call into on CPU, in the run queue and blocked, and lists the "
		"watched calls and contended kernel locks inside it. Those figures are measured on "
		"every call.\n\n"
		"It then divides each part among the causes and stacks that were sampled while a "
		"thread was inside the call. These are estimates: it shows their margins, and says when "
		"the samples are too few. All percentages are of the call's whole time. --limit sets the "
		"number of branches in the call trees.\n\n"
		"The slow calls often have another cause than the common ones; --slower-than explains "
		"them alone.",
	.examples = "profctl why nfs_fsync\n"
		    "# The tail alone, during last night's incident\n"
		    "profctl why nfs_fsync --slower-than 100ms --since 03:00 --until 03:20\n"
		    "# A function of your own\n"
		    "profctl probe add func:/usr/local/bin/server:handle_request\n"
		    "profctl why handle_request",
	.options =
		(const struct option_spec[]){
			SLOWER_THAN_OPTION("explain only the calls that took at least this long"),
			{ 0 },
		},
	.groups = (OPTIONS_QUERY & ~OPTIONS_CODE) | OPTIONS_LIMIT,
	.min_operands = 1,
	.max_operands = 1,
	.default_limit = DEFAULT_BRANCHES,
	.view = view_why,
};
