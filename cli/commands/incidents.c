/* profctl incidents: what went wrong, a line each. */
#include "cli/cmdline/cli.h"
#include "lib/measures.h"
#include "lib/timestamp.h"

#define DEFAULT_ROWS 50
/* On a terminal narrower than this, the cause goes under its row. */
#define ONE_LINE_WIDTH 200

static int compare_starts(const void *left, const void *right)
{
	return strcmp(json_text(*(const json_t *const *)right, "since"),
		      json_text(*(const json_t *const *)left, "since"));
}

static void show_row(struct page *page, struct table *table, const json_t *row)
{
	int64_t since_ns = time_from_rfc3339(json_text(row, "since"));
	int64_t until_ns = time_from_rfc3339(json_text(row, "until"));
	bool ongoing = json_flag(row, "ongoing"), raised = streq(json_text(row, "state"), "raised");
	struct figure length = format_duration((uint64_t)MAX(until_ns - since_ns, 0));
	bool one_line = !page->width || page->width >= ONE_LINE_WIDTH;

	table_row(table, row);
	table_cell(table, STYLE_BOLD, "%s", json_text(row, "id"));
	table_text(table, format_time_as(since_ns, "%b %d %H:%M:%S").text);
	table_cell(table, ongoing ? STYLE_HOT : STYLE_PLAIN, "%s%s",
		   json_flag(row, "momentary") ? "-" : length.text, ongoing ? "+" : "");
	table_cell(table, raised ? STYLE_WARM : STYLE_DIM, "%s%s%s", json_text(row, "kind"),
		   raised ? "" : ", ", raised ? "" : json_text(row, "state"));
	table_field(table, one_line ? "summary" : "harm");
	if (!one_line && *json_text(row, "cause"))
		table_detail(table, STYLE_PLAIN, "        Cause: %s", json_text(row, "cause"));
}

/* The answer has the worst first, so that a limit keeps those. People read the latest first. */
static void show_rows(struct page *page, const json_t *rows)
{
	__cleanup(vec_free) VEC(const json_t *) by_time = { 0 };
	struct table *table = page_table(page);
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		page->failed |= vec_push(&by_time, row) < 0;
	vec_sort(&by_time, compare_starts);
	table_column(table, "Id", COLUMN_LEFT);
	table_column(table, "Began", COLUMN_LEFT);
	table_column(table, "Lasted", COLUMN_RIGHT);
	table_column(table, "Kind", COLUMN_LEFT);
	table_column(table, "What happened", COLUMN_SHRINK);
	vec_foreach(each, &by_time)
		show_row(page, table, *each);
}

static int view_incidents(struct cli *cli, struct page *page, struct error *error)
{
	int r = cli_query(cli, "io.profd.incidents.Incidents",
			  json_pack("{sb so}", "all", cli_flag(cli, "all"), "kinds",
				    cli_list(cli, "kind", NULL)),
			  &page->json, error);
	const json_t *rows = json_object_get(page->json, "rows");
	uint64_t hidden = json_u64(page->json, "hidden");

	if (r < 0 || !page_header(page, "Incidents"))
		return r;
	page_blank(page);
	if (json_array_size(rows)) {
		show_rows(page, rows);
		page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
		if (page->audience != AUDIENCE_FILE)
			page_note(page, "%s%s",
				  any_row_has(rows, "ongoing") ? "A + marks one that goes on. "
							       : "",
				  page_advice(page, "'profctl explain ID' tells the whole story.",
					      "Enter explains one."));
	} else {
		page_line(page, STYLE_GOOD, "No incidents in this window.");
	}
	if (hidden)
		page_note(page, "%s routine or muted incident%s left out%s.",
			  format_count(hidden).text, hidden == 1 ? " is" : "s are",
			  page_advice(page, "; --all shows them", ""));
	return 0;
}

const struct command incidents_command = {
	.name = "incidents",
	.summary = "List what went wrong, and the cause of each",
	.help = "profd compares each service with its own recent past, and raises an incident where there is harm: "
		"threads held up, slower calls, a crash or a kill, CPU that doubles, or memory that only grows. "
		"The window is the last day unless you give one. Filters choose by who suffered.\n\n"
		"What happened at the same hour on an earlier day, and was no worse, is routine. That, and what "
		"the configuration mutes, shows only with --all.",
	.examples = "profctl incidents\n"
		    "profctl incidents --since 14d --unit postgresql --kind stall",
	.options =
		(const struct option_spec[]){
			{ .name = "all", .help = "also show those that are routine or muted" },
			{ .name = "kind",
			  .value = "KIND",
			  .list = true,
			  .help = "only incidents of these kinds, such as stall, cpu or leak",
			  .choices = INCIDENT_KINDS },
			{ 0 },
		},
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = DEFAULT_ROWS,
	.view = view_incidents,
};
