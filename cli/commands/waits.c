/* profctl waits: what threads waited for, by cause and then by stack. */
#include "cli/latency/calls.h"
#include "cli/latency/causes.h"
#include "cli/latency/chain.h"
#include "cli/cmdline/cli.h"
#include "cli/cmdline/query_options.h"
#include "cli/render/blockers.h"
#include "cli/render/keys.h"

#define DEFAULT_STACKS 3
#define LEAST_PERCENT 0.5 /* Smaller stacks show only if they lead their cause, or on request. */
#define CHAIN_INDENT 8
#define LINES_OF_A_STACK 3

static void show_causes(struct page *page, const json_t *rows)
{
	struct table *table;
	const json_t *row;
	size_t i;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Time", COLUMN_RIGHT);
	table_column(table, "Threads", COLUMN_RIGHT);
	table_column(table, "Cause", COLUMN_LEFT);
	table_column(table, "", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table, json_double(row, "percent"));
		table_duration(table, json_u64(row, "wait_ns"));
		table_text(table, format_rate(json_double(row, "threads")).text);
		table_field(table, "cause");
		table_cell(table, STYLE_DIM, "%s", cause_phrase(json_text(row, "cause")) ?: "");
	}
}

static void append_keys(struct page *page, const json_t *stack, const json_t *keys)
{
	const json_t *item;
	size_t i;

	json_array_foreach(keys, i, item) {
		const char *key = json_string_value(item);
		const json_t *value = json_object_get(stack, key);

		if (json_is_integer(value))
			page_append(page, STYLE_PLAIN, "  %s %lld", key,
				    (long long)json_integer_value(value));
		else if (*json_text(stack, key) && !streq(key, "comm"))
			page_append(page, STYLE_PLAIN, "  %s %s", key, json_text(stack, key));
	}
}

static void show_stack(struct page *page, const json_t *stack, const json_t *keys, bool whole)
{
	__cleanup(chain_free) struct chain chain = chain_of(page, stack, 0, SIZE_MAX);
	const char *type = json_text(stack, "type");
	double percent = json_double(stack, "percent");

	page_line(page, share_style(percent), "%5.1f%%", percent);
	page_mark_row(page, stack);
	page_append(page, STYLE_PLAIN, "  %s", format_duration(json_u64(stack, "wait_ns")).text);
	if (*json_text(stack, "comm"))
		page_append(page, STYLE_BOLD, "  %s", json_text(stack, "comm"));
	append_keys(page, stack, keys);
	page_append(page, STYLE_DIM, "  (%s%s%s%s)", json_text(stack, "state"), *type ? ": " : "",
		    type, json_flag(stack, "idle") ? "; nothing to do" : "");
	if (!chain.frames.count)
		return;
	page_line(page, STYLE_PLAIN, "%*s", CHAIN_INDENT, "");
	page_chain(page, chain.frames.items, chain.frames.count, CHAIN_INDENT,
		   whole ? 0 : LINES_OF_A_STACK);
}

static void show_stacks(struct cli *cli, struct page *page, const json_t *row, json_t *keys)
{
	bool asked = cli_value(cli, "limit");
	uint64_t total = json_u64(row, "total_stacks");
	double rest = json_double(row, "percent");
	const json_t *stack;
	size_t shown;

	page_blank(page);
	page_line(page, STYLE_BOLD, "%s", json_text(row, "cause"));
	page_blockers_of(page, json_text(row, "cause"), CHAIN_INDENT);
	keys_add_container(keys, json_object_get(row, "stacks"));
	json_array_foreach(json_object_get(row, "stacks"), shown, stack) {
		if (shown && !asked && json_double(stack, "percent") < LEAST_PERCENT)
			break;
		show_stack(page, stack, keys, asked);
		rest -= json_double(stack, "percent");
	}
	if (shown < total)
		page_line(page, STYLE_DIM, "%5.1f%%  in %s more stack%s", MAX(rest, 0),
			  format_count(total - shown).text, plural(total - shown));
}

static int view_waits(struct cli *cli, struct page *page, struct error *error)
{
	static const char *const own_labels[] = { "cause", NULL };
	json_auto_t *keys = cli_list(cli, "by", "comm");
	const json_t *rows, *row;
	int result;
	size_t i;

	if (json_put(cli->query, "signal", json_string("waits")) < 0 ||
	    (cli_flag(cli, "all") && json_put(cli->query, "all", json_true()) < 0) ||
	    query_from_own_labels(cli, own_labels, page) < 0)
		return -ENOMEM;
	result = cli_query(cli, "io.profd.waits.Waits", json_pack("{sO}", "by", keys), &page->json,
			   error);
	if (result < 0 || !page_header(page, "Waits"))
		return result;
	rows = json_object_get(page->json, "rows");
	page_totals(page, page->json);
	show_causes(page, rows);
	json_array_foreach(rows, i, row)
		show_stacks(cli, page, row, keys);
	return 0;
}

const struct command waits_command = {
	.name = "waits",
	.summary = "Show what threads waited for",
	.help = "An off-CPU profile. Ranks the time that threads spent blocked or waiting for a CPU by "
		"its cause: disk, futex, socket, run queue and so on. Under each cause come its longest "
		"stacks, as many as --limit says. Threads is how many were waiting, on average.\n\n"
		"A thread is hidden as idle if it waits where such threads usually wait for work. The "
		"same call under another stack is shown.\n\n"
		"The figures come from a few samples a second, so they estimate time, and do not count "
		"waits or tell how long each was. 'top' and 'dump' show the same samples with --signal "
		"waits.",
	.examples = "profctl waits --unit postgresql\n"
		    "# Who waited for the disk, and in what code?\n"
		    "profctl waits --cause disk --by pid --limit 10",
	.options =
		(const struct option_spec[]){
			{ .name = "all", .help = "also show the threads that are idle" },
			{ .name = "cause", .value = "GLOB", .help = "only waits with this cause" },
			{ .name = "by",
			  .value = "KEY",
			  .list = true,
			  .help = "keep equal stacks apart by these (default: comm): comm, command, parent, pid, thread, tid, uid, cgroup, unit, container, during, lock, runtime",
			  .choices =
				  "comm command parent pid thread tid uid cgroup unit container during lock runtime" },
			{ 0 },
		},
	.groups = OPTIONS_QUERY | OPTIONS_LIMIT,
	.default_limit = DEFAULT_STACKS,
	.view = view_waits,
};
