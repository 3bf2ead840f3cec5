/* profctl annotate: a function's instructions or lines, with their samples. */
#include <inttypes.h>

#include "cli/cmdline/cli.h"
#include "cli/render/candidates.h"
#include "cli/render/keys.h"
#include "cli/render/listing.h"
#include "cli/render/source.h"

#define MAX_SOURCE_WIDTH 100
#define FEW_SAMPLES 100
#define LINES_AROUND 2

/* The last source file that was read. */
struct source {
	const char *binary, *path;
	uid_t owner; /* Of the DWARF that names it. */
	char *text;
};

static void source_free(struct source *source)
{
	free(TAKE(source->text));
}

static void add_position(struct table *table, struct source *source, const json_t *row)
{
	const char *path = json_text(row, "file"), *inlined = json_text(row, "inlined"), *text;
	char shown[MAX_SOURCE_WIDTH + 1];

	if (!source->path || !streq(source->path, path)) {
		source_free(source);
		source->path = path;
		source->text = source_of_binary(source->binary, source->owner, path);
	}
	text = source_skip_lines(source->text, json_u64(row, "line") - 1);
	source_copy_line(shown, sizeof(shown), text ? text + strspn(text, " \t") : NULL);
	table_row(table, NULL);
	for (int i = 0; i < 4; i++)
		table_cell(table, STYLE_PLAIN, "%s", "");
	table_cell(table, STYLE_DIM, "; %s:%" PRIu64 "%s%s%s%s", basename(path),
		   json_u64(row, "line"), *inlined ? " in " : "", inlined, *shown ? "  " : "",
		   shown);
}

static void add_instruction(struct table *table, const json_t *row)
{
	const json_t *to = json_object_get(row, "jumps_to");
	double percent = json_double(row, "percent");
	const char *direction = !to							     ? " "
				: (uint64_t)json_integer_value(to) > json_u64(row, "offset") ? "v"
											     : "^";

	table_row(table, row);
	if (json_u64(row, "samples")) {
		table_percent(table, percent);
		table_count(table, json_u64(row, "samples"));
	} else {
		table_cell(table, STYLE_PLAIN, "%s", "");
		table_cell(table, STYLE_PLAIN, "%s", "");
	}
	table_cell(table, STYLE_DIM, "%" PRIx64, json_u64(row, "address"));
	table_cell(table, STYLE_BOLD, "%s%s", json_flag(row, "jump_target") ? ">" : " ", direction);
	table_cell(table, share_style(percent), "%s", json_text(row, "text"));
}

static bool is_near_samples(const json_t *rows, size_t index, size_t context)
{
	for (size_t i = index - MIN(index, context);
	     i <= index + context && i < json_array_size(rows); i++)
		if (json_u64(json_array_get(rows, i), "samples"))
			return true;
	return false;
}

static bool same_position(const json_t *a, const json_t *b)
{
	return json_u64(a, "line") == json_u64(b, "line") &&
	       streq(json_text(a, "file"), json_text(b, "file"));
}

/* Returns the samples in them. */
static uint64_t describe_rows(struct page *page, uint64_t context)
{
	__cleanup(source_free) struct source source = {
		.binary = json_text(page->json, "path"),
		.owner = (uid_t)json_u64(page->json, "lines_owner"),
	};
	const json_t *rows = json_object_get(page->json, "rows"), *shown = NULL;
	struct table *table = page_table(page);
	uint64_t samples = 0;
	json_t *row;
	size_t i;

	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Samples", COLUMN_RIGHT);
	table_column(table, json_flag(page->json, "in_kernel") ? "Offset" : "Address",
		     COLUMN_RIGHT);
	table_column(table, "", COLUMN_LEFT);
	table_column(table, "Instruction", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		if (context != UINT64_MAX && !is_near_samples(rows, i, context)) {
			if (shown)
				table_detail(table, STYLE_DIM, "...");
			shown = NULL;
			continue;
		}
		if (*json_text(row, "file") && !same_position(row, shown))
			add_position(table, &source, row);
		add_instruction(table, row);
		samples += json_u64(row, "samples");
		shown = row;
	}
	return samples;
}

/* `row` is NULL for a line without samples. */
static void add_line(struct table *table, json_t *row, uint64_t number, const char *text)
{
	char shown[2 * MAX_SOURCE_WIDTH];

	source_copy_line(shown, sizeof(shown), text);
	table_row(table, row);
	for (int i = 0; !row && i < 3; i++)
		table_cell(table, STYLE_PLAIN, "%s", "");
	if (row) {
		table_percent(table, json_double(row, "percent"));
		table_percent(table, json_double(row, "self_percent"));
		table_count(table, json_u64(row, "samples"));
	}
	table_cell(table, STYLE_DIM, "%" PRIu64, number);
	table_cell(table, row ? share_style(json_double(row, "percent")) : STYLE_DIM, "%s", shown);
}

static void add_lines(struct table *table, const json_t *rows, const char *text, uint64_t context)
{
	uint64_t next = 1; /* The number of the line at `text`. */
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		const json_t *following = json_array_get(rows, i + 1);
		uint64_t line = json_u64(row, "line"), around = text ? context : 0;
		uint64_t first = MAX(line - MIN(line, around), next);
		uint64_t last = MIN(line + around, json_u64(following, "line") - 1);

		if (i && first > next && text)
			table_detail(table, STYLE_DIM, "...");
		text = source_skip_lines(text, first - next);
		for (next = first; next <= last; next++) {
			if (text || next == line)
				add_line(table, next == line ? row : NULL, next, text);
			text = source_skip_lines(text, 1);
		}
	}
}

static void describe_lines(struct page *page, uint64_t context)
{
	const json_t *reply = page->json;
	const char *note;
	__autofree char *text = source_of_function(reply, &note);
	struct table *table;

	page_line(
		page, STYLE_PLAIN,
		"This function of %s has %s with all that it calls, or %.2f%% of the total. The shares below are of that.",
		json_text(reply, "path"), format_reply_value(reply, reply, "children").text,
		100 * reply_value(reply, reply, "children") /
			MAX(reply_value(reply, reply, "total"), 1));
	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Self", COLUMN_RIGHT);
	table_column(table, "Samples", COLUMN_RIGHT);
	table_column(table, "Line", COLUMN_RIGHT);
	table_column(table, "", COLUMN_SHRINK);
	add_lines(table, json_object_get(reply, "rows"), text, context);
	if (note)
		page_note(page, "%s", note);
	if (reply_value(reply, reply, "unplaced") > 0)
		page_note(page, "Of that, %s has no known line.",
			  format_reply_value(reply, reply, "unplaced").text);
}

static int annotate_view(struct cli *cli, struct page *page, struct error *error)
{
	const char *dso = cli_value(cli, "in"), *symbol;
	uint64_t context = UINT64_MAX;
	int r = cli_number(cli, "around", 0, 1000, &context, error);
	const json_t *reply;

	if (r == 0)
		r = cli_query(cli, "io.profd.annotate.Function",
			      json_pack("{so so*}", "symbol", json_clean_string(cli->operands[0]),
					"in", dso ? json_clean_string(dso) : NULL),
			      &page->json, error);
	if (r == 0 && json_object_get(page->json, "code"))
		r = listing_make(page->json, error);
	reply = page->json;
	symbol = json_text(reply, "symbol");
	if (r < 0 ||
	    !page_header(page, "%s of %s", *json_text(reply, "language") ? "Lines" : "Instructions",
			 *symbol ? symbol : cli->operands[0]))
		return r;
	page_totals(page, reply);
	if (page_candidates(page))
		return 0;
	if (*json_text(reply, "language")) {
		describe_lines(page, context == UINT64_MAX ? LINES_AROUND : context);
		return 0;
	}
	page_line(
		page, STYLE_PLAIN,
		"This function of %s has %s, or %.2f%% of the total. The shares below are of that.",
		json_text(reply, "dso"), format_reply_value(reply, reply, "self").text,
		100 * reply_value(reply, reply, "self") /
			MAX(reply_value(reply, reply, "total"), 1));
	page_blank(page);
	if (describe_rows(page, context) < FEW_SAMPLES)
		page_note(
			page,
			"These are too few samples to rank instructions; take more with 'profctl run' or 'profctl boost'.");
	if (reply_value(reply, reply, "unplaced") > 0)
		page_note(page, "Another %s in this function has no known instruction.",
			  format_reply_value(reply, reply, "unplaced").text);
	if (streq(json_text(reply, "event"), "cpu-clock"))
		page_note(page,
			  "A timer's sample often lands just after the instruction that was slow.");
	return 0;
}

static int annotate_run(struct cli *cli, struct error *error)
{
	return cli_show_function(cli, "with --in if need be", error);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "Show a function's instructions or lines with their samples",
	.usage = "SYMBOL",
	.help = "SYMBOL is a name, a glob or part of a name. > marks where a jump leads, ^ a jump back and v a jump forward. Source lines show where there is debug information, and their text if the file is here and no newer than the binary.\n\n"
		"User code is read from the very build that was sampled, and kernel code from the running kernel, with no debug package. annotate refuses if that code is gone, or if you may not read its file (for the kernel, /boot/vmlinuz-RELEASE). Only root sees kernel addresses.\n\n"
		"A function of Python, Java, JavaScript, Ruby or PHP shows its lines. A line's share includes all that it calls.",
	.examples = "profctl annotate queued_spin_lock_slowpath\n"
		    "profctl annotate memcpy --in 'libc*' --around 3",
	.options =
		(const struct option_spec[]){
			{ "in", 0, "DSO",
			  .help = "the function of this program, library, module or source file" },
			{ "around", 0, "N",
			  .help = "show only N instructions or lines around each one with samples" },
			{ 0 },
		},
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL,
	.min_operands = 1,
	.max_operands = 1,
	.view = annotate_view,
	.run = annotate_run,
};
