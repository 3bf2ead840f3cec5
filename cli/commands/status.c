/* profctl status: what is collected, what that costs, and what was lost. */
#include "cli/cmdline/cli.h"
#include "cli/render/runtimes.h"
#include "lib/timestamp.h"

/* Starts a line that has a title in its margin. */
#define TITLED(page, title, ...)                                                                   \
	(page_line(page, STYLE_BOLD, "%-9s ", title), page_append(page, __VA_ARGS__))

static void show_daemon(struct page *page, const json_t *status)
{
	page_line(page, STYLE_BOLD, "profd %s", json_text(status, "version"));
	page_append(page, STYLE_PLAIN, ", pid %d, up %s", (int)json_i64(status, "pid"),
		    format_duration(json_u64(status, "uptime_ns")).text);
	if (!json_flag(status, "collecting"))
		page_append(page, STYLE_WARM, ", serving a store and not collecting");
	else if (*json_text(status, "only_cgroup"))
		page_append(page, STYLE_PLAIN, ", observing only %s",
			    json_text(status, "only_cgroup"));
	if (json_u64(status, "paused_for_ns"))
		page_append(page, STYLE_WARM, ", paused for another %s",
			    format_duration(json_u64(status, "paused_for_ns")).text);
}

static void show_collectors(struct page *page, const json_t *status)
{
	struct table *table = page_table(page);
	json_t *collector;
	size_t i;

	table_column(table, "Collector", COLUMN_LEFT);
	table_column(table, "State", COLUMN_LEFT);
	table_column(table, "", COLUMN_LEFT);
	json_array_foreach(json_object_get(status, "collectors"), i, collector) {
		const char *state = json_text(collector, "state");

		table_row(table, collector);
		table_field(table, "name");
		table_cell(table, streq(state, "failed") ? STYLE_HOT : STYLE_PLAIN, "%s", state);
		table_cell(table, STYLE_PLAIN, "%s", json_text(collector, "summary"));
	}
}

static void show_incidents(struct page *page, const json_t *status)
{
	const json_t *incidents = json_object_get(status, "incidents");
	const json_t *latest = json_object_get(incidents, "latest");
	uint64_t services = json_u64(incidents, "services");
	bool ongoing = json_flag(latest, "ongoing");

	if (!incidents) {
		TITLED(page, "Incidents", STYLE_PLAIN, "not enabled");
		return;
	}
	if (json_is_object(latest)) {
		TITLED(page, "Incidents", ongoing ? STYLE_HOT : STYLE_PLAIN,
		       "%s, %s %s: ", json_text(latest, "id"),
		       ongoing ? "going on since" : "the latest, began",
		       format_time_as(time_from_rfc3339(json_text(latest, "since")),
				      "%b %d %H:%M:%S")
			       .text);
		page_wrap(page, STYLE_PLAIN, json_text(latest, "harm"), 10, page_text_width(page));
	} else {
		TITLED(page, "Incidents", STYLE_PLAIN, "none");
	}
	if (*json_text(latest, "cause")) {
		TITLED(page, "", STYLE_PLAIN, "Cause: ");
		page_wrap(page, STYLE_PLAIN, json_text(latest, "cause"), 10, page_text_width(page));
	}
	TITLED(page, "", STYLE_PLAIN, "%s service%s seen for long enough to be judged%s",
	       format_count(services).text, plural(services),
	       json_flag(json_object_get(status, "governor"), "boosting")
		       ? "; sampling is faster meanwhile"
		       : "");
}

static void show_cost(struct page *page, const json_t *status)
{
	double budget = json_double(json_object_get(status, "governor"), "budget_percent");
	uint64_t rss = json_u64(status, "rss_bytes") - json_u64(status, "map_rss_bytes");
	uint64_t helpers = json_u64(status, "helper_rss_bytes"),
		 maps = json_u64(status, "map_bytes");

	TITLED(page, "CPU", STYLE_PLAIN, "%.2f%% of the machine (%.2f%% in BPF); ",
	       json_double(status, "cpu_percent"), json_double(status, "kernel_cpu_percent"));
	if (budget > 0)
		page_append(page, STYLE_PLAIN, "the budget is %g%%", budget);
	else
		page_append(page, STYLE_PLAIN, "there is no budget");
	TITLED(page, "Memory", STYLE_PLAIN, "%s of %s: daemon %s, helpers %s, maps %s",
	       format_size(rss + maps).text,
	       format_size(json_u64(status, "memory_limit_bytes")).text,
	       format_size(rss - helpers).text, format_size(helpers).text, format_size(maps).text);
}

static uint64_t sum_of(json_t *counts)
{
	uint64_t total = 0;
	const char *name;
	json_t *count;

	json_object_foreach(counts, name, count)
		total += (uint64_t)json_integer_value(count);
	return total;
}

/* One tally of CPU samples: the share that turned out `good`, then each other outcome. */
static void show_outcomes(struct page *page, const json_t *status, const char *title,
			  const char *topic, const char *good, const char *otherwise)
{
	json_t *counts = json_object_get(json_object_get(status, "tallies"), topic), *count;
	double total = (double)sum_of(counts);
	const char *cause;

	if (total == 0)
		return;
	TITLED(page, title, STYLE_PLAIN, "%.1f%% of %s %s", 100 * json_double(counts, good) / total,
	       format_count(sum_of(counts)).text, good);
	json_object_foreach(counts, cause, count) {
		if (streq(cause, good))
			continue;
		TITLED(page, "", STYLE_PLAIN, "%.1f%% %s: %s",
		       100 * json_number_value(count) / total, otherwise, cause);
	}
}

static void show_names(struct page *page, const json_t *status)
{
	const json_t *symbols = json_object_get(status, "symbols");

	if (*json_text(symbols, "problem"))
		TITLED(page, "Names", STYLE_WARM, "%s", json_text(symbols, "problem"));
	if (json_i64(symbols, "helpers_stuck"))
		TITLED(page, "Names", STYLE_WARM,
		       "%d helper processes are stuck reading files, as on a hung mount",
		       (int)json_i64(symbols, "helpers_stuck"));
}

static void show_runtimes(struct page *page, const json_t *status)
{
	json_t *counts = json_object_get(json_object_get(status, "tallies"), "languages"), *runtime;
	size_t i;

	json_array_foreach(status_runtimes(status), i, runtime)
		TITLED(page, i ? "" : "Runtimes",
		       runtime_is_read(runtime) ? STYLE_PLAIN : STYLE_WARM, "%s",
		       describe_runtime(runtime).text);
	if (sum_of(counts))
		TITLED(page, i ? "" : "Runtimes", STYLE_PLAIN,
		       "%.1f%% of their %s samples have an [unnamed function]",
		       percent_of(json_u64(counts, "unnamed"), sum_of(counts)),
		       format_count(sum_of(counts)).text);
}

static void show_losses(struct page *page, const json_t *status)
{
	json_t *lost = json_object_get(status, "lost"), *count;
	const char *title = "Lost", *cause;

	if (!sum_of(lost))
		TITLED(page, title, STYLE_PLAIN, "nothing since the daemon started");
	json_object_foreach(lost, cause, count) {
		TITLED(page, title, STYLE_WARM, "%s  %s",
		       format_count((uint64_t)json_integer_value(count)).text, cause);
		title = "";
	}
}

static void show_trouble(struct page *page, const char *what, const char *detail)
{
	if (*detail)
		TITLED(page, "", STYLE_HOT, "%s: %s", what, detail);
}

static void show_store(struct page *page, const json_t *status)
{
	const json_t *store = json_object_get(status, "store");
	json_t *level;
	size_t i;

	TITLED(page, "Store", STYLE_PLAIN, "%s", format_size(json_u64(status, "store_bytes")).text);
	if (!json_flag(store, "read_only"))
		page_append(page, STYLE_PLAIN, " of %s, kept for up to %s,",
			    format_size(json_u64(store, "limit_bytes")).text,
			    format_duration(json_u64(store, "retention_ns")).text);
	page_append(page, STYLE_PLAIN, " in %s", json_text(store, "path"));
	json_array_foreach(json_object_get(store, "levels"), i, level) {
		if (!json_i64(level, "since_ns"))
			continue;
		TITLED(page, "", STYLE_PLAIN, "%-8s %8s, back to %s", json_text(level, "name"),
		       format_size(json_u64(level, "bytes")).text,
		       format_time(json_i64(level, "since_ns")).text);
	}
	show_trouble(page, "cannot write", json_text(status, "write_error"));
	show_trouble(page, "problem", json_text(store, "problem"));
	show_trouble(page, "a damaged store was set aside", json_text(store, "set_aside"));
}

static int view_status(struct cli *cli, struct page *page, struct error *error)
{
	int r = client_call(cli->client, "io.profd.daemon.Status", NULL, &page->json, error);
	const json_t *status = page->json;
	json_t *notice;
	size_t i;

	if (r < 0)
		return r;
	show_daemon(page, status);
	page_blank(page);
	if (json_flag(status, "collecting")) {
		show_collectors(page, status);
		page_blank(page);
		show_incidents(page, status);
		show_cost(page, status);
		show_outcomes(page, status, "Stacks", "stacks", "complete", "truncated");
		show_outcomes(page, status, "Names", "names", "named", "unnamed");
		show_names(page, status);
		show_runtimes(page, status);
		show_losses(page, status);
	}
	show_store(page, status);
	json_array_foreach(json_object_get(status, "notices"), i, notice)
		if (!strstr(json_text(notice, "text"), " was not collected: ")) /* In the table. */
			page_note(page, "%s", json_text(notice, "text"));
	return 0;
}

const struct command status_command = {
	.name = "status",
	.summary = "Show what is collected, what it costs and what was lost",
	.help = "Succeeds once the daemon has finished starting. CPU is profd's own use over about the last minute, without queries. Stacks and Names say how many CPU samples have a whole stack and a named function. Those and Lost count from the daemon's start.",
	.examples = "profctl status\nprofctl status --json",
	.groups = OPTIONS_JSON | OPTIONS_FILE,
	.view = view_status,
};
