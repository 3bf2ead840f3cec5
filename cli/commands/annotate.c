/* profctl annotate: a function's instructions, with their samples. */
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/stat.h>

#include "cli/cmdline/cli.h"
#include "cli/render/candidates.h"
#include "cli/render/keys.h"
#include "cli/render/listing.h"
#include "lib/credentials.h"
#include "lib/file.h"

#define MAX_SOURCE_BYTES (8 * MIB)
#define MAX_SOURCE_WIDTH 100
#define FEW_SAMPLES 100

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

static void credentials_of_user(uid_t uid, struct credentials *ret)
{
	const struct passwd *user = getpwuid(uid);

	*ret = (struct credentials){ uid, user ? user->pw_gid : credentials_anybody.gid,
				     .group_count = CREDENTIALS_MAX_GROUPS };
	if (!user || getgrouplist(user->pw_name, ret->gid, ret->groups, &ret->group_count) < 0)
		ret->group_count = 0;
}

/*
 * A source that is newer than the binary may say something else, and is not shown. DWARF can name
 * any file, so root reads it as the DWARF's owner.
 */
static void source_read(struct source *source, const char *path)
{
	__cleanup(credentials_restore) struct saved_credentials saved = { 0 };
	struct credentials owner;
	struct stat file, binary;

	if (source->path && streq(source->path, path))
		return;
	source_free(source);
	source->path = path;
	if (path[0] != '/' || stat(source->binary, &binary) < 0)
		return;
	credentials_of_user(source->owner, &owner);
	if (credentials_assume(geteuid() == 0 ? &owner : NULL, &saved) == 0 &&
	    stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
	    (file.st_mtim.tv_sec == binary.st_mtim.tv_sec
		     ? file.st_mtim.tv_nsec <= binary.st_mtim.tv_nsec
		     : file.st_mtim.tv_sec < binary.st_mtim.tv_sec))
		file_read(path, MAX_SOURCE_BYTES, &source->text, NULL);
}

static void add_position(struct table *table, struct source *source, const json_t *row)
{
	const char *path = json_text(row, "file"), *inlined = json_text(row, "inlined"), *text;
	char shown[MAX_SOURCE_WIDTH + 1] = "";

	source_read(source, path);
	text = json_u64(row, "line") ? source->text : NULL;
	for (uint64_t line = json_u64(row, "line"); text && line > 1; line--)
		text = (text = strchr(text, '\n')) ? text + 1 : NULL;
	if (text) {
		text += strspn(text, " \t");
		snprintf(shown, sizeof(shown), "%.*s", (int)strcspn(text, "\r\n"), text);
	}
	for (char *tab = shown; (tab = strchr(tab, '\t'));)
		*tab = ' ';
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
	__cleanup(source_free) struct source source = { .binary = json_text(page->json, "path"),
							.owner = (uid_t)json_u64(page->json,
										 "lines_owner") };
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
	if (r < 0 || !page_header(page, "Instructions of %s", *symbol ? symbol : cli->operands[0]))
		return r;
	page_totals(page, reply);
	if (page_candidates(page))
		return 0;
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
	.summary = "Show a function's instructions with their samples",
	.usage = "SYMBOL",
	.help = "SYMBOL is a name, a glob or part of a name. > marks where a jump leads, ^ a jump back and v a jump forward. Source lines show where there is debug information, and their text if the file is here and no newer than the binary.\n\n"
		"User code is read from the very build that was sampled, and kernel code from the running kernel, with no debug package. annotate refuses if that code is gone, or if you may not read its file (for the kernel, /boot/vmlinuz-RELEASE). Only root sees kernel addresses.",
	.examples = "profctl annotate queued_spin_lock_slowpath\n"
		    "profctl annotate memcpy --in 'libc*' --around 3",
	.options =
		(const struct option_spec[]){
			{ "in", 0, "DSO",
			  .help = "the function of this program, library or module" },
			{ "around", 0, "N",
			  .help = "show only N instructions around each one with samples" },
			{ 0 },
		},
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL,
	.min_operands = 1,
	.max_operands = 1,
	.view = annotate_view,
	.run = annotate_run,
};
