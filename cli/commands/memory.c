/* profctl memory: who grew, and the stacks that hold the growth. */
#include <inttypes.h>

#include "cli/cmdline/cli.h"
#include "cli/render/keys.h"
#include "cli/latency/chain.h"

#define DEFAULT_PROCESSES 10
#define DEFAULT_STACKS 8
/* By default, stacks are left out below this share of the largest growth, or a few samples. */
#define LEAST_PERCENT 2.0
#define LEAST_BYTES MIB
#define CHAIN_INDENT 12
#define LINES_OF_A_STACK 3

static const char *name_of(const json_t *row)
{
	if (*json_text(row, "command"))
		return json_text(row, "command");
	return *json_text(row, "comm") ? json_text(row, "comm") : "[other processes]";
}

static void show_totals(struct page *page, const json_t *reply)
{
	uint64_t grown = json_u64(reply, "grown_bytes"), ended = json_u64(reply, "ended_bytes");

	if (grown)
		page_line(page, STYLE_PLAIN, "Running processes grew by %s.",
			  format_size(grown).text);
	else
		page_line(page, STYLE_PLAIN, "No running process grew.");
	if (ended)
		page_append(page, STYLE_PLAIN, " Those that ended had grown by %s in all.",
			    format_size(ended).text);
}

static void size_cell(struct table *table, uint64_t bytes)
{
	table_text(table, bytes ? format_size(bytes).text : "");
}

static void show_processes(struct page *page, const json_t *rows)
{
	bool shared = any_row_has(rows, "shared_bytes"), sizes = any_row_has(rows, "rss_bytes");
	bool peaks = any_row_has(rows, "peak_rss_bytes");
	const char *service = service_title(rows);
	struct table *table;
	const json_t *row;
	size_t i;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Grew", COLUMN_RIGHT);
	if (shared)
		table_column(table, "Shared", COLUMN_RIGHT);
	if (sizes)
		table_column(table, "Resident", COLUMN_RIGHT);
	if (peaks)
		table_column(table, "Peak", COLUMN_RIGHT);
	table_column(table, "PID", COLUMN_RIGHT);
	if (service)
		table_column(table, service, COLUMN_SHRINK | COLUMN_MINOR);
	table_column(table, "Command", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		size_cell(table, json_u64(row, "grown_bytes"));
		if (shared)
			size_cell(table, json_u64(row, "shared_bytes"));
		if (sizes)
			size_cell(table, json_flag(row, "ended") ? 0 : json_u64(row, "rss_bytes"));
		if (peaks)
			size_cell(table, json_u64(row, "peak_rss_bytes"));
		table_field(table, "pid");
		if (service)
			table_service(table, row);
		table_cell(table, STYLE_PLAIN, "%s%s", name_of(row),
			   json_flag(row, "ended") ? " (ended)" : "");
	}
}

static void show_stack(struct page *page, const json_t *stack, bool whole)
{
	__cleanup(chain_free) struct chain chain = chain_of(page, stack, 0, SIZE_MAX);
	bool shared = streq(json_text(stack, "type"), "shared");

	page_line(page, share_style(json_double(stack, "percent")), "%*s  ", CHAIN_INDENT - 2,
		  format_size(json_u64(stack, "kept_bytes")).text);
	if (shared) {
		page_append(page, STYLE_DIM, "of shared memory or tmpfs files");
		page_line(page, STYLE_PLAIN, "%*s", CHAIN_INDENT, "");
	}
	page_chain(page, chain.frames.items, chain.frames.count, CHAIN_INDENT,
		   whole ? 0 : LINES_OF_A_STACK);
}

/* The growth that no stack explains, or 0 if that may be the error of sampling. */
static uint64_t unsampled_bytes(const json_t *row, uint64_t least_bytes)
{
	uint64_t grown = json_u64(row, "grown_bytes"), kept = json_u64(row, "kept_bytes");

	return grown > kept && grown - kept > MAX(grown / 5, 4 * least_bytes) ? grown - kept : 0;
}

static void show_stacks(struct page *page, const json_t *row, uint64_t least_bytes, bool asked)
{
	uint64_t total = json_u64(row, "total_stacks"), rest = json_u64(row, "kept_bytes");
	uint64_t unsampled = unsampled_bytes(row, least_bytes);
	const json_t *stack;
	size_t shown;

	page_blank(page);
	page_line(page, STYLE_BOLD, "%s", name_of(row));
	page_mark_row(page, row);
	if (json_u64(row, "pid"))
		page_append(page, STYLE_PLAIN, " (%" PRIu64 ")", json_u64(row, "pid"));
	page_append(page, STYLE_PLAIN, json_flag(row, "ended") ? " held at its end:" : " holds:");
	json_array_foreach(json_object_get(row, "stacks"), shown, stack) {
		if (shown && !asked && json_u64(stack, "kept_bytes") < least_bytes)
			break;
		show_stack(page, stack, asked);
		rest -= MIN(json_u64(stack, "kept_bytes"), rest);
	}
	if (shown < total)
		page_line(page, STYLE_DIM, "%*s  in %s more stack%s", CHAIN_INDENT - 2,
			  format_size(rest).text, format_count(total - shown).text,
			  plural(total - shown));
	if (unsampled)
		page_line(page, STYLE_DIM, "%*s  in no stack that was sampled", CHAIN_INDENT - 2,
			  format_size(unsampled).text);
}

static void share_row(struct table *table, const json_t *share)
{
	static const char *const words[][2] = {
		{ "private", "private memory of processes" },
		{ "shared", "shared memory and tmpfs files" },
		{ "page_cache", "page cache, which is given up when memory is needed" },
		{ "slab", "slab: the kernel's objects" },
		{ "kernel", "page tables, vmalloc and the kernel's other memory" },
		{ "hugetlb", "the pool of huge pages" },
		{ "other", "drivers, network buffers and the rest" },
		{ "swap", "in swap, beside the above" },
	};
	const char *what = json_text(share, "name");
	int64_t change = json_i64(share, "change_bytes");

	if (!json_u64(share, "bytes") && !change)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (streq(what, words[i][0]))
			what = words[i][1];
	table_row(table, NULL);
	table_text(table, format_size(json_u64(share, "bytes")).text);
	if (change)
		table_cell(table, STYLE_PLAIN, "%c%s", change < 0 ? '-' : '+',
			   format_size(change < 0 ? -(uint64_t)change : (uint64_t)change).text);
	else
		table_text(table, "");
	table_text(table, what);
}

static void show_machine(struct page *page, const json_t *reply)
{
	const char *since = json_text(reply, "changes_since");
	const json_t *share;
	struct table *table;
	size_t i;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Size", COLUMN_RIGHT);
	table_column(table, "Change", COLUMN_RIGHT);
	table_column(table, "The whole machine's memory", COLUMN_SHRINK);
	json_array_foreach(json_object_get(reply, "machine"), i, share)
		share_row(table, share);
	share_row(table, json_object_get(reply, "swap"));
	if (!streq(since, json_text(reply, "since")))
		page_note(
			page,
			"the machine's changes leave out the window's first interval, since nothing was recorded just before it");
}

static int view_memory(struct cli *cli, struct page *page, struct error *error)
{
	bool asked = cli_value(cli, "stacks"), explained = false, any_stacks;
	uint64_t stacks = cli->json ? 0 : DEFAULT_STACKS, least_bytes;
	int r = cli_number(cli, "stacks", 0, UINT32_MAX, &stacks, error);
	const json_t *rows, *row;
	size_t i;

	if (r == 0)
		r = json_put(cli->query, "signal", json_string("memory"));
	if (r == 0)
		r = cli_query(cli, "io.profd.memory.List",
			      json_pack("{sI}", "stacks", (json_int_t)stacks), &page->json, error);
	if (r < 0 || !page_header(page, "Memory growth"))
		return r;
	rows = json_object_get(page->json, "rows");
	show_totals(page, page->json);
	if (json_array_size(rows))
		show_processes(page, rows);
	least_bytes = (uint64_t)(json_double(json_array_get(rows, 0), "grown_bytes") *
				 LEAST_PERCENT / 100);
	least_bytes = MAX(least_bytes, LEAST_BYTES);
	any_stacks = any_row_has(rows, "total_stacks");
	json_array_foreach(rows, i, row) {
		if (!any_stacks || json_u64(row, "grown_bytes") < least_bytes ||
		    (!json_u64(row, "total_stacks") && !unsampled_bytes(row, least_bytes)))
			continue;
		show_stacks(page, row, least_bytes, asked);
		explained = true;
	}
	if (json_array_size(json_object_get(page->json, "machine")))
		show_machine(page, page->json);
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
	if (explained)
		page_note(
			page,
			"a page belongs to the stack that first touched it, which may not be the one that allocated it; the stacks' sizes are estimates from samples");
	return 0;
}

const struct command memory_command = {
	.name = "memory",
	.summary = "Show who grew, and the stacks that hold the growth",
	.help = "Ranks processes by the memory that they gained in the window and still held at its "
		"end, or at their own. Under each come the stacks that hold it. Memory that was "
		"touched and freed again does not count. Last comes all of the machine's memory, "
		"with what no process holds: page cache, tmpfs files and slab.\n\n"
		"A page belongs to the stack that first touched it. If an allocator reuses the page "
		"without giving it back to the kernel, it stays with that stack.\n\n"
		"'top', 'callers', 'timeline', 'diff' and 'dump' show the same samples with --signal "
		"memory.",
	.examples = "profctl memory --since 6h\n"
		    "# One service, with more of its stacks\n"
		    "profctl memory --unit shop --stacks 10",
	.options =
		(const struct option_spec[]){
			{ .name = "stacks",
			  .value = "N",
			  .help = "stacks for each process, in full; 0 for all (default: the largest; all with --json)" },
			{ 0 },
		},
	.groups = OPTIONS_QUERY | OPTIONS_LIMIT,
	.default_limit = DEFAULT_PROCESSES,
	.view = view_memory,
};
