/* profctl top: the flat profile. */
#include "cli/cmdline/cli.h"
#include "cli/render/keys.h"
#include "cli/tui/browser.h"

static const struct option_spec options[] = {
	{ "sort", 's', "KEY,...",
	  .help = "group by these keys (default: dso,symbol): symbol, dso, srcline, comm, command, parent, thread, tid, "
		  "pid, uid, cgroup, unit, container, run, context, cpu, during, runtime; for waits also "
		  "state and cause; for locks also lock, class, type, caller and owner",
	  .choices = SORT_KEYS, .list = true },
	{ "children", 0, NULL, .help = "count the time of all that a function calls, too" },
	{ "live", 0, NULL, .help = "open the browser, and keep it up to date" },
	{ 0 },
};

static double share(const json_t *reply, const char *part, const char *whole)
{
	return 100 * reply_value(reply, reply, part) / MAX(reply_value(reply, reply, whole), 1);
}

/* Says what the percentages are of, and how much of the whole that is. */
static void describe_shares(struct page *page)
{
	const json_t *reply = page->json, *filter = json_object_get(reply, "filter");
	/* The unfiltered total says little if it has idle waits, or other events, in it. */
	bool filtered = json_object_size(filter) > (size_t)json_flag(filter, "all") +
							   json_flag(filter, "native") +
							   json_flag(filter, "no_inline") &&
			reply_signal(reply) != SIGNAL_WAITS &&
			!signals[reply_signal(reply)].measure;

	if (filtered)
		page_line(page, STYLE_PLAIN,
			  "Percentages are of what matches the filter, which is %.1f%% of all %s.",
			  share(reply, "total", "all"), signal_quantity(reply));
	else if (reply_signal(reply) == SIGNAL_CPU)
		page_line(page, STYLE_PLAIN,
			  "Percentages are of all CPU time but idle time; %.1f%% is in the kernel.",
			  share(reply, "kernel", "total"));
	else
		page_line(page, STYLE_PLAIN, "Percentages are of that total.");
}

static void describe_rows(struct page *page, const json_t *keys, bool children)
{
	const json_t *reply = page->json, *rows = json_object_get(reply, "rows");
	struct table *table = page_table(page);
	json_t *row;
	size_t i;

	table_column(table, children ? "Children" : "Self", COLUMN_RIGHT);
	table_column(table, value_title(reply), COLUMN_RIGHT);
	if (children)
		table_column(table, "Self", COLUMN_RIGHT);
	table_column(table, signals[reply_signal(reply)].count_title, COLUMN_RIGHT);
	table_key_columns(table, keys);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table,
			      json_double(row, children ? "children_percent" : "self_percent"));
		table_text(table,
			   format_reply_value(reply, row, children ? "children" : "self").text);
		if (children)
			table_percent(table, json_double(row, "self_percent"));
		table_count(table, json_u64(row, "samples"));
		table_key_cells(table, keys, row);
	}
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
}

static int top_view(struct cli *cli, struct page *page, struct error *error)
{
	json_auto_t *keys = cli_list(cli, "sort", "dso,symbol");
	bool children = cli_flag(cli, "children");
	int r = cli_query(cli, "io.profd.profile.Top",
			  json_pack("{sO sb}", "sort", keys, "children", children), &page->json,
			  error);

	if (r < 0 || !page_header(page, "Top by %s", signal_quantity(page->json)))
		return r;
	page_totals(page, page->json);
	describe_shares(page);
	page_blank(page);
	keys_add_container(keys, json_object_get(page->json, "rows"));
	describe_rows(page, keys, children);
	return 0;
}

static int top_run(struct cli *cli, struct error *error)
{
	if (!cli_flag(cli, "live"))
		return cli_show(cli, error);
	if (cli->json)
		return error_set(error, -EINVAL, "--live opens the browser, which has no --json");
	return browser_run(cli, error);
}

const struct command top_command = {
	.name = "top",
	.summary = "Show where the time went, as a flat profile",
	.help = "Like perf report --no-children: rows are merged over processes, and ranked by the samples taken in the "
		"function itself. [k] marks the kernel and [.] user code. Code with no name shows as "
		"[DSO+0xOFFSET]; --sort dso sums it.",
	.examples = "profctl top --kernel\n"
		    "# Which services used the CPU during the night's incident\n"
		    "profctl top --since 03:10 --until 03:15 --sort unit\n"
		    "profctl top --comm 'cc1*' --children\n"
		    "profctl top --pid 812 --sort srcline\n"
		    "profctl top --signal waits --sort comm,cause",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL | OPTIONS_LIMIT,
	.default_limit = 30,
	.view = top_view,
	.run = top_run,
};
