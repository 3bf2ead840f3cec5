/* profctl machine: CPU, memory, disks, network and pressure over time. */
#include "cli/cmdline/cli.h"
#include "cli/render/machine.h"

static const struct option_spec options[] = {
	{ "table", 't', NULL, .help = "show a row for each step, in place of the charts" },
	{ "step", 0, "DURATION",
	  .help = "the length of one step (default: what suits the window)" },
	{ 0 },
};

static int machine_view(struct cli *cli, struct page *page, struct error *error)
{
	const char *group = cli->operands[0];
	bool table = cli_flag(cli, "table");
	int64_t step_ns = 0;
	int r = cli_duration(cli, "step", &step_ns, error);

	if (r == 0)
		r = cli_query(
			cli, "io.profd.machine.Figures",
			json_pack(
				"{so* sI sI}", "group", group ? json_clean_string(group) : NULL,
				"step_ns", (json_int_t)step_ns, "slices",
				(json_int_t)(table || cli->json ? 0 : machine_chart_slices(page))),
			&page->json, error);
	if (r < 0 || !page_header(page, "The machine"))
		return r;
	if (*json_text(page->json, "scope"))
		page_line(page, STYLE_PLAIN, "These figures are still those of the whole machine.");
	page_line(page, STYLE_PLAIN, "Each step is %s.",
		  format_duration(json_u64(page->json, "step_ns")).text);
	if (json_u64(page->json, "memory_total_bytes"))
		page_append(page, STYLE_PLAIN, " The machine has %s of memory.",
			    format_size(json_u64(page->json, "memory_total_bytes")).text);
	page_blank(page);
	if (table)
		machine_tables(page);
	else
		machine_charts(page, group);
	return 0;
}

const struct command machine_command = {
	.name = "machine",
	.summary = "Show CPU, memory, disks, network and pressure over time",
	.usage = "[cpu|pressure|memory|disk|filesystem|network]",
	.verbs = "cpu pressure memory disk filesystem network",
	.help = "By itself it shows the main figures, and others such as steal, swapping, drops and "
		"retransmits if they were ever above zero. With a group it shows all of that group, for "
		"every device.\n\n"
		"The figures are the kernel's own counters, for the whole machine. Peak is the highest "
		"of any one stored interval. A figure that the kernel does not tell, such as the "
		"frequency in most virtual machines, is left out.",
	.examples = "profctl machine --since 1h\n"
		    "profctl machine disk --since 03:00 --until 04:00 --table\n"
		    "profctl machine memory --since 7d",
	.options = options,
	.groups = OPTIONS_WINDOW | OPTIONS_JSON | OPTIONS_FILE,
	.max_operands = 1,
	.view = machine_view,
};
