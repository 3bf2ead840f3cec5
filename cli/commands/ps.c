/* profctl ps: what each process used. */
#include "cli/cmdline/cli.h"
#include "cli/render/keys.h"
#include "lib/timestamp.h"

#define MAX_INDENT 24

static const struct option_spec options[] = {
	{ "tree", 't', NULL, .help = "show each process under the one that started it" },
	{ "by", 'b', "KEY,...",
	  .help = "sum the processes by command, parent, comm, uid, cgroup, unit or container",
	  .choices = "command parent comm uid cgroup unit container", .list = true },
	{ "sort", 's', "KEY",
	  .help = "rank by cpu (default), memory, read, written, faults, forks, count, failures, start or pid",
	  .choices = "cpu memory read written faults forks count failures start pid" },
	{ 0 },
};

struct listing {
	const json_t *rows, *keys;
	bool tree, charged; /* Figures take in the descendants that are charged to a row. */
	const char *service_title;
	int64_t until_ns;
};

/* Each is left out where no row has anything to show in it. */
static const struct figure_column {
	const char *title, *key;
	struct figure (*format)(uint64_t value);
	bool sums_only;
} columns[] = {
	{ "Peak", "peak_rss_bytes", .format = format_size },
	{ "Read", "read_bytes", .format = format_size },
	{ "Written", "written_bytes", .format = format_size },
	{ "Faults", "minor_faults", .format = format_count },
	{ "Major", "major_faults", .format = format_count },
	{ "Forks", "forks", .format = format_count },
	{ "Failed", "failures", .format = format_count, .sums_only = true },
};

static bool is_shown(const struct listing *listing, const struct figure_column *column)
{
	json_t *row;
	size_t i;

	json_array_foreach(listing->rows, i, row)
		if (json_u64(row, column->key) && (!column->sums_only || !json_u64(row, "pid")))
			return true;
	return false;
}

static void add_life(struct table *table, const struct listing *listing, const json_t *row)
{
	int64_t started_ns = time_from_rfc3339(json_text(row, "started"));
	const char *signal = json_text(row, "signal");
	bool recent = listing->until_ns - started_ns < NS_PER_DAY;

	table_text(table, format_time_as(started_ns, recent ? "%H:%M:%S" : "%Y-%m-%d").text);
	if (json_u64(row, "lifetime_ns"))
		table_duration(table, json_u64(row, "lifetime_ns"));
	else
		table_text(table, json_u64(row, "threads") ? "running" : "");
	if (*signal || json_u64(row, "exit"))
		table_cell(table, STYLE_WARM, "%s",
			   *signal ? signal : format_count(json_u64(row, "exit")).text);
	else
		table_field(table, "exit");
}

static void add_command(struct table *table, const json_t *row)
{
	int indent = 2 * (int)MIN(json_u64(row, "depth"), MAX_INDENT);

	if (json_u64(row, "pid"))
		table_cell(table, STYLE_PLAIN, "%*s%s", indent, "", json_text(row, "command"));
	else
		table_cell(table, STYLE_PLAIN, "%*s%s x %s", indent, "",
			   format_count(json_u64(row, "count")).text, json_text(row, "command"));
}

static void add_titles(struct table *table, const struct listing *listing, const bool *shown)
{
	table_column(table, listing->keys ? "Count" : "PID", COLUMN_RIGHT);
	table_column(table, "CPU", COLUMN_RIGHT);
	if (listing->charged)
		table_column(table, "Own", COLUMN_RIGHT);
	for (size_t c = 0; c < ARRAY_SIZE(columns); c++)
		if (shown[c])
			table_column(table, columns[c].title, COLUMN_RIGHT);
	if (listing->keys) {
		table_key_columns(table, listing->keys);
		return;
	}
	table_column(table, "Started", COLUMN_RIGHT);
	table_column(table, "Lived", COLUMN_RIGHT);
	table_column(table, "Exit", COLUMN_RIGHT);
	table_column(table, "Command", COLUMN_SHRINK);
	if (!listing->tree)
		table_column(table, "Parent", COLUMN_SHRINK | COLUMN_MINOR);
	if (listing->service_title)
		table_column(table, listing->service_title, COLUMN_SHRINK | COLUMN_MINOR);
}

static void describe_rows(struct page *page, const struct listing *listing)
{
	struct table *table = page_table(page);
	bool shown[ARRAY_SIZE(columns)];
	json_t *row;
	size_t i;

	for (size_t c = 0; c < ARRAY_SIZE(columns); c++)
		shown[c] = is_shown(listing, &columns[c]);
	add_titles(table, listing, shown);
	json_array_foreach(listing->rows, i, row) {
		table_row(table, row);
		if (listing->keys)
			table_count(table, json_u64(row, "count"));
		else
			table_field(table, "pid");
		table_duration(table, json_u64(row, "cpu_ns"));
		if (listing->charged)
			table_duration(table, json_u64(json_object_get(row, "own"), "cpu_ns"));
		for (size_t c = 0; c < ARRAY_SIZE(columns); c++) {
			uint64_t value = json_u64(row, columns[c].key);

			if (shown[c])
				table_text(table, value ? columns[c].format(value).text : "");
		}
		if (listing->keys) {
			table_key_cells(table, listing->keys, row);
			continue;
		}
		add_life(table, listing, row);
		add_command(table, row);
		if (!listing->tree)
			table_field(table, "parent");
		if (listing->service_title)
			table_service(table, row);
	}
}

static void describe_totals(struct page *page, const struct listing *listing)
{
	const json_t *all = json_object_get(page->json, "all");
	uint64_t count = json_u64(all, "count"), summed = json_u64(page->json, "summed");

	page_line(page, STYLE_PLAIN,
		  "%s process%s used %s of CPU time, %s cores; %s ended, and %s of those failed.",
		  format_count(count).text, count == 1 ? "" : "es",
		  format_duration(json_u64(all, "cpu_ns")).text,
		  format_rate(json_double(all, "cpu_ns") /
			      MAX(json_double(page->json, "observed_ns"), 1))
			  .text,
		  format_count(json_u64(all, "exits")).text,
		  format_count(json_u64(all, "failures")).text);
	if (listing->tree)
		page_line(page, STYLE_PLAIN,
			  "A row includes all the processes below it. Own is its CPU time alone.");
	else if (listing->keys)
		page_line(
			page, STYLE_PLAIN,
			"A row includes the short programs that it started. Own is its CPU time without them.");
	if (summed && !listing->keys)
		page_note(
			page,
			"%s light process%s summed under those that started them, in rows with no PID.",
			format_count(summed).text, summed == 1 ? " is" : "es are");
}

static int ps_view(struct cli *cli, struct page *page, struct error *error)
{
	json_auto_t *keys = cli_value(cli, "by") ? cli_list(cli, "by", NULL) : NULL;
	struct listing listing = { .keys = keys, .tree = cli_flag(cli, "tree") };
	int r = cli_query(cli, "io.profd.processes.List",
			  json_pack("{sO* ss* sb}", "by", keys, "sort", cli_value(cli, "sort"),
				    "tree", listing.tree),
			  &page->json, error);

	if (r < 0 || !page_header(page, "Processes"))
		return r;
	listing.rows = json_object_get(page->json, "rows");
	listing.charged = listing.tree || keys;
	listing.service_title = service_title(listing.rows);
	listing.until_ns = time_from_rfc3339(json_text(page->json, "until"));
	describe_totals(page, &listing);
	page_blank(page);
	describe_rows(page, &listing);
	page_note_limit(page, json_array_size(listing.rows), json_u64(page->json, "row_count"));
	return 0;
}

const struct command ps_command = {
	.name = "ps",
	.summary = "Show what each process used, also those that have ended",
	.help = "The figures are the kernel's own accounts, not samples, and cover the window. Peak is the "
		"most resident memory in the process's life. Read and Written are bytes from and to storage. "
		"Faults are minor page faults, and Major those that waited for a disk. Forks counts the "
		"processes that it started. A column with nothing to show is left out.\n\n"
		"A command is a program and, for a shell or a runtime, its script, module, jar or main class. "
		"No other argument is recorded. With --tree a row includes all its descendants. With --by it "
		"includes the short ones, which also have rows of their own.",
	.examples = "profctl ps\n"
		    "# Which job caused the night's load\n"
		    "profctl ps --since 03:10 --until 03:15 --by command\n"
		    "profctl ps --tree --under 812\n"
		    "profctl ps --unit cron --sort written",
	.options = options,
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = 30,
	.view = ps_view,
};
