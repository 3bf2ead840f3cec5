/* profctl blockers: who held others up, and what it was doing meanwhile. */
#include "cli/cmdline/cli.h"
#include "cli/cmdline/query_options.h"
#include "cli/latency/chain.h"

#define DEFAULT_ROWS 10
#define ROWS_IN_FULL 5
#define LEAST_PERCENT 1	      /* A smaller blocker gets only its line, unless it is the first. */
#define LEAST_PART_PERCENT 10 /* The same for a chain or a stack within its blocker. */
#define PARTS_SHOWN 3
#define PARTS_IN_JSON 50
#define TEXT_INDENT 2
#define STACK_INDENT 10
#define LINES_OF_A_STACK 3

static void show_ranking(struct page *page, const json_t *rows)
{
	uint64_t unassigned_ns = json_u64(page->json, "unassigned_ns");
	struct table *table;
	const json_t *row;
	size_t i;

	page_blank(page);
	table = page_table(page);
	table_column(table, "Share", COLUMN_RIGHT);
	table_column(table, "Time", COLUMN_RIGHT);
	table_column(table, "PID", COLUMN_RIGHT);
	table_column(table, "Blocker", COLUMN_SHRINK);
	table_column(table, "Meanwhile", COLUMN_SHRINK | COLUMN_MINOR);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_percent(table, json_double(row, "percent"));
		table_duration(table, json_u64(row, "wait_ns"));
		table_field(table, "pid");
		table_field(table, "name");
		table_field(table, "activity");
	}
	if (!unassigned_ns)
		return;
	table_row(table, NULL);
	table_percent(table, percent_of(unassigned_ns, json_u64(page->json, "total_ns")));
	table_duration(table, unassigned_ns);
	table_text(table, "");
	table_cell(table, STYLE_DIM, "[unassigned]");
	table_text(table, "");
}

static void show_frames(struct page *page, const json_t *stack)
{
	__cleanup(chain_free) struct chain chain = chain_of(page, stack, 0, SIZE_MAX);

	if (!chain.frames.count)
		return;
	page_line(page, STYLE_PLAIN, "%*s", STACK_INDENT, "");
	page_chain(page, chain.frames.items, chain.frames.count, STACK_INDENT, LINES_OF_A_STACK);
}

static void show_chains(struct page *page, const json_t *row)
{
	const json_t *chain;
	size_t i;

	json_array_foreach(json_object_get(row, "chains"), i, chain) {
		if (i && percent_of(json_u64(chain, "wait_ns"), json_u64(row, "wait_ns")) <
				 LEAST_PART_PERCENT)
			break;
		page_line(page, STYLE_PLAIN, "%*s", TEXT_INDENT, "");
		page_wrap(page, STYLE_PLAIN, json_text(chain, "summary"), TEXT_INDENT,
			  page_text_width(page));
		if (*json_text(chain, "file"))
			page_line(page, STYLE_PLAIN, "  The lock is on %s.",
				  json_text(chain, "file"));
	}
	if (i < json_u64(row, "total_chains"))
		page_line(page, STYLE_DIM, "  And %s more; it held up %s process%s in all.",
			  format_count(json_u64(row, "total_chains") - i).text,
			  format_count(json_u64(row, "total_victims")).text,
			  json_u64(row, "total_victims") == 1 ? "" : "es");
}

static void show_stacks(struct page *page, const json_t *row)
{
	bool own = streq(json_text(row, "kind"), "thread");
	const json_t *stack;
	size_t i;

	json_array_foreach(json_object_get(row, "stacks"), i, stack) {
		double percent = json_double(stack, "percent");

		if (i && percent < LEAST_PART_PERCENT)
			break;
		page_line(page, share_style(percent), "  %5.1f%%", percent);
		page_append(page, STYLE_DIM, "  %s",
			    own ? json_text(stack, "state") : "was waited for in");
		show_frames(page, stack);
	}
}

static void show_circle(struct page *page, const json_t *circle)
{
	const json_t *member;
	size_t i;

	json_array_foreach(circle, i, member) {
		const json_t *next = json_array_get(circle, (i + 1) % json_array_size(circle));

		page_line(page, STYLE_BOLD, "  %s", json_text(member, "thread"));
		page_append(page, STYLE_PLAIN, " (thread %lld of %s) waits for thread %lld (%s)",
			    (long long)json_i64(member, "tid"), json_text(member, "comm"),
			    (long long)json_i64(next, "tid"), json_text(member, "waits_on"));
		show_frames(page, member);
	}
}

static void show_blocker(struct page *page, const json_t *row)
{
	const char *place = *json_text(row, "container") ? "container" : "cgroup";

	page_blank(page);
	page_line(page, STYLE_BOLD, "%s", json_text(row, "name"));
	page_mark_row(page, row);
	if (json_i64(row, "pid"))
		page_append(page, STYLE_DIM, "  pid %lld  %s %s", (long long)json_i64(row, "pid"),
			    place, json_text(row, place));
	show_chains(page, row);
	if (json_object_get(row, "circle"))
		show_circle(page, json_object_get(row, "circle"));
	else
		show_stacks(page, row);
}

static void note_unassigned(struct page *page)
{
	const json_t *most = json_array_get(json_object_get(page->json, "unassigned"), 0);

	if (most)
		page_note(
			page,
			"No blocker is known for %s of waiting, of which %s has the cause '%s'. A wait on something that records no owner is charged when it ends.",
			format_duration(json_u64(page->json, "unassigned_ns")).text,
			format_duration(json_u64(most, "wait_ns")).text, json_text(most, "cause"));
}

static int view_blockers(struct cli *cli, struct page *page, struct error *error)
{
	static const char *const own_labels[] = { "cause", NULL };
	bool asked = cli_value(cli, "limit");
	const json_t *rows, *row;
	int result;
	size_t i;

	if (json_put(cli->query, "signal", json_string("blockers")) < 0 ||
	    query_from_own_labels(cli, own_labels, page) < 0)
		return -ENOMEM;
	result = cli_query(cli, "io.profd.blockers.Blockers",
			   json_pack("{ss si}", "by", cli_value(cli, "by") ?: "thread", "details",
				     cli->json ? PARTS_IN_JSON : PARTS_SHOWN),
			   &page->json, error);
	if (result < 0 || !page_header(page, "Blockers"))
		return result;
	rows = json_object_get(page->json, "rows");
	show_ranking(page, rows);
	json_array_foreach(rows, i, row)
		if (asked || !i || json_object_get(row, "circle") ||
		    (i < ROWS_IN_FULL && json_double(row, "percent") >= LEAST_PERCENT))
			show_blocker(page, row);
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "total_rows"));
	note_unassigned(page);
	return 0;
}

const struct command blockers_command = {
	.name = "blockers",
	.summary = "Show who held others up, and what it was doing",
	.help = "Ranks the threads, disks, quotas and remote peers at the root of the waiting by the "
		"time that they cost others. Each comes with its victims, the chain from them to it, and "
		"its own stacks during that time. A deadlock is shown as a circle.\n\n"
		"A filter picks the victims; the blockers may be anyone.\n\n"
		"If a lock or a channel records no owner, the blocker is known only when the wait ends, "
		"and is then charged for all of it. Time for which none is known is shown as unassigned.",
	.examples = "# Who held up the api service?\n"
		    "profctl blockers --unit api\n"
		    "# Which container took its CPU?\n"
		    "profctl blockers --unit api --cause 'run queue' --by cgroup",
	.options =
		(const struct option_spec[]){
			{ .name = "cause", .value = "GLOB", .help = "only waits with this cause" },
			{ .name = "by",
			  .value = "KEY",
			  .help = "what counts as one blocker: thread (the default), process or cgroup",
			  .choices = "thread process cgroup" },
			{ 0 },
		},
	.groups = OPTIONS_QUERY | OPTIONS_LIMIT,
	.default_limit = DEFAULT_ROWS,
	.view = view_blockers,
};
