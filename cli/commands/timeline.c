/* profctl timeline: a signal's total, or a call's latency, over time. */
#include "cli/cmdline/cli.h"
#include "cli/render/chart.h"
#include "cli/render/keys.h"

#define BAR_SERIES 5
#define HEAT_SERIES 15

static const struct option_spec options[] = {
	{ "by", 'b', "KEY,...", .help = "stack by these keys: those of top, and for a call, error",
	  .choices = SORT_KEYS " error fields", .list = true },
	{ "step", 0, "DURATION",
	  .help = "the length of one step (default: what suits the window)" },
	{ "heat", 0, NULL, .help = "draw a heat map: of the keys, or of a call's durations" },
	{ "limit", 'n', "N",
	  .help = "show the N largest groups, and sum the rest (default: 5; 15 in a heat map)" },
	{ 0 },
};

static int fetch(struct cli *cli, struct page *page, struct error *error)
{
	const char *call = cli->operands[0];
	bool heat = cli_flag(cli, "heat");
	int64_t step_ns = 0, series = heat ? HEAT_SERIES : BAR_SERIES;
	int r = cli_duration(cli, "step", &step_ns, error);

	if (r < 0)
		return r;
	if (call && cli_flag(cli, "signal"))
		return error_set(
			error, -EINVAL,
			"give a call or --signal, not both; --during %.64s shows a signal inside it",
			call);
	if (cli_flag(cli, "limit"))
		series = cli->limit ? cli->limit : INT32_MAX;
	return cli_query(cli, "io.profd.profile.Timeline",
			 json_pack("{sb so* so sI sI sI}", "events", true, "call",
				   call ? json_clean_string(call) : NULL, "by",
				   cli_list(cli, "by", heat && !call ? "comm" : NULL), "step_ns",
				   (json_int_t)step_ns, "series", (json_int_t)series, "slices",
				   (json_int_t)(heat ? chart_heat_slices(page) : 0)),
			 &page->json, error);
}

static int timeline_view(struct cli *cli, struct page *page, struct error *error)
{
	int r = fetch(cli, page, error);
	const char *call = json_text(page->json, "call");

	if (r < 0 ||
	    !page_header(page, "Timeline of %s", *call ? call : signal_quantity(page->json)))
		return r;
	if (*call)
		page_line(page, STYLE_PLAIN, "%s calls, %s in all",
			  format_count(json_u64(page->json, "count")).text,
			  format_duration(json_u64(page->json, "total_ns")).text);
	else
		page_totals(page, page->json);
	page_line(page, STYLE_PLAIN, "Each step is %s.",
		  format_duration(json_u64(page->json, "step_ns")).text);
	page_blank(page);
	if (cli_flag(cli, "heat"))
		chart_heat(page);
	else
		chart_bars(page);
	return 0;
}

const struct command timeline_command = {
	.name = "timeline",
	.summary = "Show a profile's total, or a call's latency, over time",
	.usage = "[CALL]",
	.help = "With no CALL it shows the signal as a rate, such as cores or threads. With one it shows "
		"that watched call's count and quantiles. Where nothing was recorded there is a gap, "
		"not a zero. What 'profctl events' lists is marked under its step.",
	.examples = "profctl timeline --since 1d --by unit\n"
		    "profctl timeline --signal waits --by cause --heat\n"
		    "profctl timeline nfs_fsync --since 03:00 --until 04:00 --heat",
	.options = options,
	.groups = OPTIONS_QUERY | OPTIONS_SIGNAL,
	.max_operands = 1,
	.view = timeline_view,
};
