/* profctl diff: what changed from a baseline. */
#include <math.h>

#include "cli/cmdline/cli.h"
#include "cli/cmdline/query_options.h"
#include "cli/export/export.h"
#include "cli/latency/causes.h"
#include "cli/render/keys.h"
#include "cli/render/machine.h"
#include "cli/export/svg.h"
#include "lib/timestamp.h"

static const struct option_spec options[] = {
	{ "sort", 's', "KEY,...", .help = "group by these keys, as in top", .choices = SORT_KEYS,
	  .list = true },
	{ "rank", 0, "WHAT", .help = "rank one signal by change in time (default) or in share",
	  .choices = "time share" },
	{ "format", 0, "FORMAT", .help = "text (default), json, or svg for a flame graph",
	  .choices = "text json svg" },
	{ "output", 'o', "FILE", .help = "write the flame graph to this file" },
	{ 0 },
};

/* The baseline's own Query, which holds only what it does not share. */
static int read_baseline(const struct cli *cli, json_t *base, int64_t *shift_ns,
			 struct error *error)
{
	int r = query_from_options(cli, "base-", base, error);

	if (r == 0)
		r = cli_duration(cli, "shift", shift_ns, error);
	if (r < 0 || !cli_flag(cli, "shift"))
		return r;
	if (cli_flag(cli, "base-since") || cli_flag(cli, "base-until"))
		return error_set(
			error, -EINVAL,
			"--shift and --base-since or --base-until both set the baseline; give one");
	return *shift_ns ? 0 : error_set(error, -EINVAL, "--shift must be longer than 0");
}

static int fetch(struct cli *cli, json_t **ret, struct error *error)
{
	const char *rank = cli_value(cli, "rank");
	json_auto_t *base = json_object();
	int64_t shift_ns = 0;
	int r = base ? read_baseline(cli, base, &shift_ns, error) : -ENOMEM;

	if (r < 0)
		return r;
	return cli_query(cli, "io.profd.profile.Diff",
			 json_pack("{sO sI so sb}", "base", base, "shift_ns", (json_int_t)shift_ns,
				   "sort", cli_list(cli, "sort", NULL), "by_share",
				   rank && streq(rank, "share")),
			 ret, error);
}

static void describe_side(struct page *page, const char *title, const json_t *header)
{
	page_line(page, STYLE_PLAIN, "%-10s", title);
	page_append_span(page, header);
	page_append_filter(page, json_object_get(header, "filter"));
}

static void note_baseline(struct page *page)
{
	__cleanup(page_free) struct page notes = { .audience = page->audience };

	page_header_notes(&notes, json_object_get(page->json, "base"));
	vec_foreach(note, &notes.notes) {
		bool repeated = false;

		vec_foreach(own, &page->notes)
			repeated |= streq(*own, *note);
		if (!repeated)
			page_note(page, "in the baseline, %s", *note);
	}
	page->failed |= notes.failed;
}

static void describe_totals(struct page *page)
{
	json_t *total;
	size_t i;

	json_array_foreach(json_object_get(page->json, "totals"), i, total)
		if (json_u64(total, "count") || json_u64(total, "base_count"))
			page_line(page, STYLE_PLAIN, "All %s went from %s to %s.",
				  signal_quantity(total),
				  format_signal_rate(total, json_double(total, "base")).text,
				  format_rate_with_unit(total, json_double(total, "value")).text);
}

/* False if there is nothing to compare. */
static bool describe_header(struct page *page)
{
	const json_t *reply = page->json, *base = json_object_get(reply, "base");
	const char *before = json_text(base, "kernel"), *after = json_text(reply, "kernel");

	page_line(page, STYLE_BOLD, "Changes%s%s", *json_text(reply, "signal") ? " in " : "",
		  *json_text(reply, "signal") ? signal_quantity(reply) : "");
	page_append_machine(page, reply);
	describe_side(page, "Baseline:", base);
	describe_side(page, "Window:", reply);
	page_scope(page, reply);
	page_header_notes(page, reply);
	note_baseline(page);
	if (page_explain_empty(page, reply))
		return false;
	if (!streq(before, after))
		page_line(page, STYLE_HOT, "The kernel changed, from %s to %s.", before, after);
	else if (json_flag(reply, "new_kernel"))
		page_line(page, STYLE_HOT, "The kernel changed during one of these windows.");
	if (json_flag(reply, "rebooted"))
		page_line(page, STYLE_HOT, "The machine was rebooted.");
	describe_totals(page);
	return true;
}

static enum style change_style(double change, bool noise)
{
	return noise ? STYLE_DIM : change > 0 ? STYLE_HOT : STYLE_GOOD;
}

/* A size, in the row's own measure. */
static struct figure format_measure(const json_t *row, double value)
{
	const char *measure = json_text(row, "measure");
	struct figure figure;

	if (streq(json_text(row, "kind"), "machine"))
		return format_in_unit(measure, value);
	if (streq(measure, "p99_ns"))
		return format_duration((uint64_t)MIN(value, 1e18));
	if (streq(measure, "bytes/s"))
		return format_size((uint64_t)MIN(value, 1e18));
	if (streq(measure, "fraction"))
		snprintf(figure.text, sizeof(figure.text), "%.1f%%", 100 * value);
	else
		figure = format_rate(value);
	return figure;
}

static void change_cells(struct table *table, const json_t *row)
{
	double change = json_double(row, "change"), base = json_double(row, "base");
	double value = json_double(row, "value");
	bool call = streq(json_text(row, "kind"), "latency"), noise = json_flag(row, "noise");
	enum style style = change_style(change, noise);

	table_text(table,
		   call && !json_u64(row, "base_count") ? "" : format_measure(row, base).text);
	table_text(table, call && !json_u64(row, "count") ? "" : format_measure(row, value).text);
	table_cell(table, style, "%s%c%s", noise ? "~ " : "", change < 0 ? '-' : '+',
		   format_measure(row, fabs(change)).text);
}

static void ratio_cell(struct table *table, const json_t *row)
{
	double base = json_double(row, "base"), value = json_double(row, "value");

	if (base <= 0 || value <= 0)
		table_text(table, base <= 0 ? "new" : "gone");
	else if (value >= 2 * base)
		table_cell(table, STYLE_PLAIN, "x%.*f", value < 10 * base, value / base);
	else
		table_cell(table, STYLE_PLAIN, "%+.0f%%", 100 * (value / base - 1));
}

/* Says what changed. A row that --sort has grouped by other keys goes by its name. */
static void subject_cell(struct table *table, const json_t *row, bool default_keys)
{
	const char *kind = json_text(row, "kind"), *name = json_text(row, "name");
	const char *cause = json_text(row, "cause"), *comm = json_text(row, "comm");
	const char *class = json_text(row, "class"), *caller = json_text(row, "caller");
	const char *cgroup = json_text(row, "cgroup");
	enum style style = json_flag(row, "minor") ? STYLE_DIM : STYLE_PLAIN;

	if (streq(kind, "pressure"))
		table_cell(table, style, "%s, stalled for %s",
			   *cgroup ? cgroup : "the whole machine",
			   streq(name, "io")	? "I/O"
			   : streq(name, "cpu") ? "a CPU"
						: name);
	else if (streq(kind, "forks"))
		table_cell(table, style, "started by %s", name);
	else if (streq(kind, "faults"))
		table_cell(table, style, "%s, waiting for a disk", name);
	else if (streq(kind, "steal"))
		table_cell(table, style, "the whole machine, CPU time %s", name);
	else if (streq(kind, "swap"))
		table_cell(table, style, "the whole machine, swapping %s", name);
	else if (default_keys && streq(kind, "memory"))
		table_cell(table, style, "%s, gained and kept", name);
	else if (default_keys && *cause && *comm)
		table_cell(table, style, "%s, %s%s", comm, cause_phrase(cause) ?: cause,
			   *json_text(row, "idle") ? " (idle)" : "");
	else if (default_keys && *class && *caller)
		table_cell(table, style, "%s, taken in %s", class, caller);
	else if (default_keys && *json_text(row, "symbol"))
		table_cell(table, style, "%s in %s", json_text(row, "symbol"),
			   json_text(row, "dso"));
	else
		table_cell(table, style, "%s", name);
}

static void describe_overview(struct page *page, const json_t *rows, bool default_keys)
{
	static const char *const titles[] = { "Before", "After", "Change", "" };
	struct table *table = page_table(page);
	json_t *row;
	size_t i;

	table_column(table, "Kind", COLUMN_LEFT);
	for (i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(table, titles[i], COLUMN_RIGHT);
	table_column(table, "Unit", COLUMN_LEFT);
	table_column(table, "What", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		/* A figure of the machine carries its unit. */
		const char *measure =
			streq(json_text(row, "kind"), "machine") ? "" : json_text(row, "measure");

		table_row(table, row);
		table_field(table, "kind");
		change_cells(table, row);
		ratio_cell(table, row);
		table_text(table, streq(measure, "p99_ns")     ? "p99"
				  : streq(measure, "fraction") ? "of time"
							       : measure);
		subject_cell(table, row, default_keys);
	}
}

static void describe_signal(struct page *page, const json_t *rows, json_t *keys)
{
	const char *const titles[] = { "Before", "After",	"Change", value_title(page->json),
				       "Share",	 "Share change" };
	struct table *table = page_table(page);
	json_t *row;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(table, titles[i], COLUMN_RIGHT);
	keys_add_container(keys, rows);
	table_key_columns(table, keys);
	json_array_foreach(rows, i, row) {
		double points = json_double(row, "change_percent");
		bool noise = json_flag(row, "share_noise");

		table_row(table, row);
		change_cells(table, row);
		table_cell(table, STYLE_PLAIN, "%c%s", json_double(row, "change") < 0 ? '-' : '+',
			   format_reply_value(page->json, row, "change").text);
		table_cell(table, STYLE_PLAIN, "%.1f%%", json_double(row, "percent"));
		table_cell(table, change_style(points, noise), "%s%+.1f", noise ? "~ " : "",
			   points);
		table_key_cells(table, keys, row);
	}
	page_blank(page);
	page_line(page, STYLE_DIM,
		  "Before, After and Change are in %s. %s is that change over the whole window.",
		  signal_unit(page->json), value_title(page->json));
}

static int diff_view(struct cli *cli, struct page *page, struct error *error)
{
	json_auto_t *keys = cli_list(cli, "sort", "dso,symbol");
	int r = keys ? fetch(cli, &page->json, error) : -ENOMEM;
	const json_t *rows = json_object_get(page->json, "rows");

	bool overview = !*json_text(page->json, "signal");
	size_t shown = json_array_size(rows), all = json_u64(page->json, "row_count");

	if (r < 0 || !describe_header(page))
		return r;
	page_blank(page);
	if (!json_u64(page->json, "beyond_noise"))
		page_line(page, STYLE_GOOD, "Nothing changed by more than the sampling noise.");
	else if (!shown)
		page_line(page, STYLE_GOOD, "Nothing changed by enough to matter.");
	page_blank(page);
	if (shown && overview)
		describe_overview(page, rows, !cli_flag(cli, "sort"));
	else if (shown)
		describe_signal(page, rows, keys);
	if (any_row_has(rows, "noise") || (!overview && any_row_has(rows, "share_noise")))
		page_note(page, "~ marks a change that is within the sampling noise.");
	if (overview && shown < MIN(all, cli->limit))
		page_note(page,
			  "%zu more change%s too small to matter, or within the sampling noise%s.",
			  all - shown, all - shown == 1 ? " is" : "s are",
			  page_advice(page, "; --limit 0 shows all", ""));
	else
		page_note_limit(page, shown, all);
	return 0;
}

/* Fetches the stacks of exactly the intervals that one side of the answer covered. */
static int fetch_side(struct cli *cli, const json_t *header, struct profile *ret,
		      struct error *error)
{
	json_auto_t *query = json_pack(
		"{sI sI sO}", "since_ns", (json_int_t)time_from_rfc3339(json_text(header, "since")),
		"until_ns", (json_int_t)time_from_rfc3339(json_text(header, "until")), "signal",
		json_object_get(cli->query, "signal"));
	const struct profile_request request = { .query = query, .labels = STACKS_LABELS };

	if (json_object_update(query, json_object_get(header, "filter")) < 0)
		return -ENOMEM;
	return profile_fetch(cli->client, &request, ret, error);
}

struct sides {
	struct profile base, now;
};

static void sides_free(struct sides *sides)
{
	profile_free(&sides->base);
	profile_free(&sides->now);
}

static int write_graph(void *data, FILE *stream)
{
	const struct sides *sides = data;

	return svg_write_diff(&sides->base, &sides->now, stream);
}

static int draw(struct cli *cli, const char *path, struct error *error)
{
	__cleanup(sides_free) struct sides sides = { 0 };
	__cleanup(page_free) struct page page = page_for(stderr);
	int r = 0;

	if (!json_object_get(cli->query, "signal"))
		r = json_put(cli->query, "signal", json_string(signal_name(SIGNAL_CPU)));
	if (r == 0)
		r = fetch(cli, &page.json, error);
	if (r == 0 && *json_text(page.json, "empty"))
		return error_set(error, -ENODATA, "nothing to draw; %s",
				 json_text(page.json, "empty"));
	if (r == 0)
		r = fetch_side(cli, json_object_get(page.json, "base"), &sides.base, error);
	if (r == 0)
		r = fetch_side(cli, page.json, &sides.now, error);
	if (r == 0)
		r = export_to(path, write_graph, &sides, error);
	page_header_notes(&page, page.json);
	note_baseline(&page);
	return r < 0 ? r : page_print(&page, stderr);
}

static int diff_run(struct cli *cli, struct error *error)
{
	const char *path = cli_value(cli, "output"), *format = cli_value(cli, "format");

	if (!format)
		format = path && has_suffix(path, ".svg") ? "svg" : "text";
	if (streq(format, "svg") && cli->json)
		return error_set(error, -EINVAL, "--json and a flame graph exclude each other");
	if (streq(format, "svg"))
		return draw(cli, path, error);
	if (path)
		return error_set(error, -EINVAL,
				 "-o writes a flame graph; name a .svg file, or give --format svg");
	cli->json |= streq(format, "json");
	return cli_show(cli, error);
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Show what changed from a baseline",
	.help = "Compares the window with a baseline, both as rates per second. The baseline is the "
		"hour before the window unless --shift or --base-since sets it. With only --base-* "
		"filters it is the same window, and those filters replace their counterparts.\n\n"
		"With no --signal it lists the changes that matter in CPU, waits, locks, pressure, "
		"steal, swapping and every watched call's p99, and flags a new kernel or a reboot. "
		"With --unit, --cgroup or --container the pressure is that cgroup's. With --signal it "
		"compares that profile row by row, in rates and in shares.",
	.examples = "# What was different at 03:10?\n"
		    "profctl diff --since 03:10 --until 03:15\n"
		    "profctl diff --since 1h --shift 1d --signal cpu\n"
		    "profctl diff --signal cpu --unit web-new --base-unit web-old --rank share\n"
		    "profctl diff --shift 1d -o change.svg",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_BASELINE | OPTIONS_SIGNAL | OPTIONS_LIMIT,
	.default_limit = 20,
	.view = diff_view,
	.run = diff_run,
};
