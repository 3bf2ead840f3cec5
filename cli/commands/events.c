/* profctl events and profctl mark: what happened on the machine. */
#include "cli/cmdline/cli.h"
#include "cli/latency/chain.h"
#include "cli/render/events.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define INDENT 4
#define LINES_OF_A_STACK 4
#define KIND_WIDTH 14

static const struct option_spec options[] = {
	{ "kind", 0, "KIND,...", .help = "only events of these kinds",
	  .choices =
		  "oom-kill crash restart-loop unit-start unit-stop new-build reboot hung-task kernel-warning mark",
	  .list = true },
	{ "log", 0, NULL,
	  .help = "show all that the kernel logged about each, not only the first line (root)" },
	{ 0 },
};

static void show_stack(struct page *page, const json_t *row, const char *lead)
{
	__cleanup(chain_free) struct chain chain = chain_of(page, row, 0, SIZE_MAX);

	if (!chain.frames.count)
		return;
	page_line(page, STYLE_DIM, "%*s%s", INDENT, "", lead);
	page_chain(page, chain.frames.items, chain.frames.count, INDENT + strlen(lead),
		   LINES_OF_A_STACK);
}

static void show_growth(struct page *page, const json_t *row)
{
	json_t *process, *stack;
	size_t i, j;

	json_array_foreach(json_object_get(row, "grew"), i, process) {
		const char *container = json_text(process, "container");

		page_line(page, STYLE_PLAIN,
			  "%*s%s (%" JSON_INTEGER_FORMAT "%s%s) grew by %s in the hour before",
			  INDENT, "",
			  json_text(process, *json_text(process, "command") ? "command" : "comm"),
			  (json_int_t)json_i64(process, "pid"), *container ? " in " : "", container,
			  format_size(json_u64(process, "grown_bytes")).text);
		json_array_foreach(json_object_get(process, "stacks"), j, stack) {
			char lead[64];

			snprintf(lead, sizeof(lead), "%10s  ",
				 format_size(json_u64(stack, "kept_bytes")).text);
			show_stack(page, stack, lead);
		}
	}
}

static void show_event(struct page *page, const json_t *row, const char *time_format,
		       size_t log_lines)
{
	struct figure time = format_time_as(time_from_rfc3339(json_text(row, "time")), time_format);
	const json_t *log = json_object_get(row, "log");

	page_line(page, STYLE_PLAIN, "%s  ", time.text);
	page_mark_row(page, row);
	page_append(page, event_style(row), "%-*s  ", KIND_WIDTH, json_text(row, "kind"));
	page_wrap(page, STYLE_PLAIN, json_text(row, "summary"), strlen(time.text) + KIND_WIDTH + 4,
		  page->width ?: SIZE_MAX);
	if (json_object_get(row, "grew"))
		show_growth(page, row);
	else
		show_stack(page, row, "");
	for (size_t i = 0; i < MIN(json_array_size(log), log_lines); i++)
		page_line(page, STYLE_DIM, "%*s%s", INDENT, "",
			  json_string_value(json_array_get(log, i)) ?: "");
}

static int events_view(struct cli *cli, struct page *page, struct error *error)
{
	int r = cli_query(
		cli, "io.profd.machine.Events",
		json_pack("{so sb}", "kinds", cli_list(cli, "kind", NULL), "growth", true),
		&page->json, error);
	json_auto_t *rows = events_by_time(json_object_get(page->json, "rows"));
	int64_t span_ns = time_from_rfc3339(json_text(page->json, "until")) -
			  time_from_rfc3339(json_text(page->json, "since"));
	json_t *row;
	size_t i;

	if (r < 0 || !page_header(page, "Events"))
		return r;
	page_blank(page);
	json_array_foreach(rows, i, row)
		show_event(page, row, span_ns > 12 * NS_PER_HOUR ? "%m-%d %T" : "%T",
			   cli_flag(cli, "log") ? SIZE_MAX : 1);
	if (json_array_size(rows) < json_u64(page->json, "row_count"))
		page_note(page, "These are the %zu gravest of %s events%s.", json_array_size(rows),
			  format_count(json_u64(page->json, "row_count")).text,
			  page_advice(page, "; --limit 0 shows all", ""));
	return rows ? 0 : -ENOMEM;
}

const struct command events_command = {
	.name = "events",
	.summary = "List OOM kills, crashes, restarts, new builds and reboots",
	.help = "The window is the last day unless you give one. An OOM kill comes with the limit that "
		"was hit and with who grew before it, and a crash with its signal and stack. Many like "
		"events, and the starts and stops of a unit that keeps restarting, are one line.\n\n"
		"Hung tasks and warnings come from the kernel's log, whose own words only root sees. "
		"Marks, reboots and kernel warnings concern everyone, so no filter hides them. The "
		"lines are in order of time; with --json the gravest come first.\n\n"
		"To sample stacks by a perf event or a tracepoint, see 'profctl run -e'.",
	.examples = "profctl events\n"
		    "profctl events --since 7d --kind oom-kill,crash\n"
		    "profctl events --unit postgresql",
	.options = options,
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = 50,
	.view = events_view,
};

static int mark_run(struct cli *cli, struct error *error)
{
	__cleanup(page_free) struct page page = page_for(stdout);
	const char *text = cli->operands[0];
	json_auto_t *parameters = NULL;
	int r;

	if (!text_is_clean(text, strlen(text)))
		return error_set(error, -EINVAL, "a mark needs one line of plain text");
	parameters = json_pack("{ss}", "text", text);
	r = parameters ? client_call(cli->client, "io.profd.machine.Mark", parameters, &page.json,
				     error)
		       : -ENOMEM;
	if (r < 0)
		return r;
	page_line(&page, STYLE_PLAIN, "Marked %s.",
		  format_time(time_from_rfc3339(json_text(page.json, "time"))).text);
	return cli_print(cli, &page, error);
}

const struct command mark_command = {
	.name = "mark",
	.summary = "Add an event of your own, such as a deployment",
	.usage = "TEXT",
	.help = "The mark shows in 'profctl events' and 'profctl timeline', for all who may read "
		"profiles. TEXT is one line of at most 200 bytes.",
	.examples = "profctl mark \"deployed v2\"",
	.groups = OPTIONS_JSON,
	.min_operands = 1,
	.max_operands = 1,
	.run = mark_run,
};
