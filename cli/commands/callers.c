/* profctl callers and callees: the call tree around a function. */
#include "cli/cmdline/cli.h"
#include "cli/render/candidates.h"
#include "cli/render/keys.h"

#define INDENT_MAX 40
#define LEAST_PERCENT 0.005 /* Less would show as 0.00%. */

static const struct option_spec options[] = {
	{ "in", 0, "DSO", .help = "the function of this program, library or module" },
	{ "merge", 0, NULL, .help = "take all functions that match the pattern as one" },
	{ "threshold", 't', "PERCENT",
	  .help = "leave out branches below this share of the function (default: 1)" },
	{ "depth", 'd', "N", .help = "go at most N calls from the function" },
	{ 0 },
};

/* The lines of the tree, to the left of a row's name. A chain with no fork is not indented. */
struct branches {
	VEC(struct level) levels;
	bool unicode;
};

struct level {
	bool forks, goes_on; /* The row at this depth has siblings; one of them is still to come. */
};

static size_t depth_of(const json_t *rows, size_t index)
{
	return (size_t)json_u64(json_array_get(rows, index), "depth");
}

static bool has_later_sibling(const json_t *rows, size_t index)
{
	size_t depth = depth_of(rows, index);

	while (++index < json_array_size(rows) && depth_of(rows, index) > depth)
		continue;
	return depth && depth_of(rows, index) == depth;
}

static int draw_branches(struct branches *branches, const json_t *rows, size_t index, char *out)
{
	size_t depth = MIN(depth_of(rows, index), branches->levels.count), drawn = 0;
	struct level level = { .goes_on = has_later_sibling(rows, index) };

	level.forks = level.goes_on || depth == 1 || depth < branches->levels.count;
	branches->levels.count = depth;
	*out = '\0';
	vec_foreach(above, &branches->levels)
		if (above->forks && drawn++ < INDENT_MAX)
			out = stpcpy(out, !above->goes_on     ? "   "
					  : branches->unicode ? "│  "
							      : "|  ");
	if (level.forks && branches->unicode)
		stpcpy(out, level.goes_on ? "├─ " : "└─ ");
	else if (level.forks)
		stpcpy(out, level.goes_on ? "|- " : "`- ");
	return vec_push(&branches->levels, level);
}

static void name_cell(struct table *table, const json_t *row, const char *prefix, double threshold)
{
	if (json_u64(row, "pruned"))
		table_cell(table, STYLE_DIM, "%s(%s more, below %g%%)", prefix,
			   format_count(json_u64(row, "pruned")).text, threshold);
	else
		table_symbol(table, prefix, row);
}

/* All but the sums of pruned branches that come to nothing. */
static json_t *rows_to_show(struct page *page, const json_t *all)
{
	json_t *rows = json_array(), *row;
	size_t i;

	json_array_foreach(all, i, row)
		if (!json_u64(row, "pruned") || json_double(row, "percent") >= LEAST_PERCENT)
			page->failed |= json_push(rows, json_incref(row)) < 0;
	return rows;
}

static void describe_tree(struct page *page, bool callees)
{
	__cleanup(vec_free) struct branches branches = { .unicode = page->unicode };
	const json_t *all = json_object_get(page->json, "rows");
	json_auto_t *rows = rows_to_show(page, all);
	double total = MAX(reply_value(page->json, json_array_get(rows, 0), ""), 1);
	struct table *table = page_table(page);
	char prefix[(INDENT_MAX + 1) * sizeof("├─ ")];
	json_t *row;
	size_t i;

	table_column(table, "Share", COLUMN_RIGHT);
	if (callees)
		table_column(table, "Self", COLUMN_RIGHT);
	table_column(table, value_title(page->json), COLUMN_RIGHT);
	table_column(table, "DSO", COLUMN_SHRINK | COLUMN_MINOR);
	table_column(table, callees ? "Function, then what it calls" : "Function, then its callers",
		     COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		bool pruned = json_u64(row, "pruned");
		double self = reply_value(page->json, row, "self");

		page->failed |= draw_branches(&branches, rows, i, prefix) < 0;
		table_row(table, pruned ? NULL : row);
		table_percent(table, json_double(row, "percent"));
		if (callees && self > 0)
			table_percent(table, 100 * self / total);
		else if (callees)
			table_text(table, "");
		table_text(table, format_reply_value(page->json, row, "").text);
		table_text(table, json_text(row, "dso"));
		name_cell(table, row, prefix, json_double(page->json, "threshold"));
	}
	page_note_limit(page, json_array_size(all), json_u64(page->json, "row_count"));
}

static int fetch(struct cli *cli, bool callees, json_t **ret, struct error *error)
{
	const char *dso = cli_value(cli, "in");
	double threshold = 1;
	uint64_t depth = 0;
	int r = cli_percent(cli, "threshold", &threshold, error);

	if (r == 0)
		r = cli_number(cli, "depth", 0, 1000, &depth, error);
	if (r < 0)
		return r;
	return cli_query(cli, "io.profd.profile.Tree",
			 json_pack("{so so* sb sb sf sI}", "symbol",
				   json_clean_string(cli->operands[0]), "in",
				   dso ? json_clean_string(dso) : NULL, "callees", callees, "merge",
				   cli_flag(cli, "merge"), "threshold", threshold, "depth",
				   (json_int_t)depth),
			 ret, error);
}

static int tree_view(struct cli *cli, struct page *page, struct error *error)
{
	bool callees = streq(cli->command->name, "callees");
	int r = fetch(cli, callees, &page->json, error);
	const char *symbol = json_text(page->json, "symbol");
	const json_t *root = json_array_get(json_object_get(page->json, "rows"), 0);

	if (r < 0 || !page_header(page, "%s of %s", callees ? "Callees" : "Callers",
				  *symbol ? symbol : cli->operands[0]))
		return r;
	page_totals(page, page->json);
	if (page_candidates(page))
		return 0;
	page_line(
		page, STYLE_PLAIN,
		"This function and its callees have %s, or %.2f%% of the total. Shares are of that.",
		format_reply_value(page->json, root, "").text, json_double(root, "total_percent"));
	page_blank(page);
	describe_tree(page, callees);
	return 0;
}

static int tree_run(struct cli *cli, struct error *error)
{
	return cli_show_function(cli, "or give --merge", error);
}

#define TREE_HELP                                                                                   \
	"SYMBOL is a name, a glob or part of a name. If several functions match, they are listed. " \
	"Each sample counts once, and a function that calls itself is one row. In a chain with no " \
	"fork, each function stands directly under the one before."

const struct command callers_command = {
	.name = "callers",
	.summary = "Show who called a function",
	.usage = "SYMBOL",
	.help = TREE_HELP,
	.examples = "profctl callers queued_spin_lock_slowpath\n"
		    "profctl callers 'mem*' --merge --in 'libc*' --depth 2\n"
		    "profctl callers io_schedule --signal waits",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL | OPTIONS_LIMIT,
	.min_operands = 1,
	.max_operands = 1,
	.view = tree_view,
	.run = tree_run,
};

const struct command callees_command = {
	.name = "callees",
	.summary = "Show what a function called",
	.usage = "SYMBOL",
	.help = TREE_HELP,
	.examples = "profctl callees main --comm make --threshold 5\n"
		    "profctl callees vfs_write --since 1h --depth 3",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL | OPTIONS_LIMIT,
	.min_operands = 1,
	.max_operands = 1,
	.view = tree_view,
	.run = tree_run,
};
