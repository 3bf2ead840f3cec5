/* profctl cgroups: cost and pressure by cgroup, unit or container. */
#include "cli/cmdline/cli.h"

#define MAX_INDENT 32
#define ID_DIGITS 64
#define SHORT_ID_DIGITS 12

static const struct option_spec options[] = {
	{ "by", 'b', "KEY", .help = "a row for each cgroup (default), unit or container",
	  .choices = "cgroup unit container" },
	{ "tree", 't', NULL, .help = "show each cgroup under its parent" },
	{ "sort", 's', "KEY",
	  .help = "rank by cpu (default), throttled, pressure, memory, wait, lock, cache, traffic "
		  "or name",
	  .choices = "cpu throttled pressure memory wait lock cache traffic name" },
	{ 0 },
};

enum format {
	AS_DURATION,
	AS_SHARE, /* Of the window. */
	AS_SIZE,
	AS_RATE,
};

/* Each is left out where no row has anything to show in it. */
static const struct figure_column {
	const char *title, *key;
	enum format format;
} columns[] = {
	{ "User", "user_ns", AS_DURATION },	      { "Kernel", "kernel_ns", AS_DURATION },
	{ "Throttled", "throttled_ns", AS_DURATION }, { "P:cpu", "cpu_pressure_ns", AS_SHARE },
	{ "P:io", "io_pressure_ns", AS_SHARE },	      { "P:mem", "memory_pressure_ns", AS_SHARE },
	{ "Memory", "memory_bytes", AS_SIZE },	      { "Cache", "cache_bytes", AS_SIZE },
	{ "Traffic", "traffic_bytes", AS_RATE },      { "Waits", "wait_ns", AS_DURATION },
	{ "Locks", "lock_ns", AS_DURATION },
};

static void add_figure(struct table *table, const struct figure_column *column, const json_t *row,
		       double window_ns)
{
	uint64_t value = json_u64(row, column->key);
	double share = (double)value / window_ns;

	if (!json_is_integer(json_object_get(row, column->key)))
		table_text(table, "");
	else if (column->format == AS_DURATION)
		table_duration(table, value);
	else if (column->format == AS_SHARE)
		table_cell(table, share >= 0.1 ? STYLE_WARM : STYLE_PLAIN, "%.1f%%", 100 * share);
	else if (column->format == AS_SIZE)
		table_text(table, format_size(value).text);
	else
		table_cell(table, STYLE_PLAIN, "%s/s",
			   format_size((uint64_t)MIN(share * NS_PER_SEC, 1e18)).text);
}

/* The row that one in a tree hangs from, or NULL. */
static const json_t *parent_row(const json_t *rows, size_t index)
{
	uint64_t depth = json_u64(json_array_get(rows, index), "depth");

	while (depth && index--)
		if (json_u64(json_array_get(rows, index), "depth") < depth)
			return json_array_get(rows, index);
	return NULL;
}

/* Cuts each container id to the digits that the runtimes' own tools show. */
static void shorten_ids(char *name)
{
	while (*name) {
		size_t digits = strspn(name, "0123456789abcdef");

		if (digits == ID_DIGITS) {
			name[SHORT_ID_DIGITS] = '*'; /* So that it still serves as a glob. */
			memmove(name + SHORT_ID_DIGITS + 1, name + digits,
				strlen(name + digits) + 1);
			digits = SHORT_ID_DIGITS;
		}
		name += MAX(digits, 1);
	}
}

/* A container goes by its own name, which says more than the id in its path. */
static void add_name(struct table *table, const json_t *rows, size_t index, const char *by)
{
	const json_t *row = json_array_get(rows, index), *parent = parent_row(rows, index);
	const char *name = json_text(row, by), *container = json_text(row, "container");
	const char *below = parent ? skip_prefix(name, json_text(parent, by)) : NULL;
	int indent = 2 * (int)MIN(json_u64(row, "depth"), MAX_INDENT);
	__autofree char *shortened = strdup(below ? below + (*below == '/') : name);

	if (shortened) {
		shorten_ids(shortened);
		name = shortened;
	}
	if (streq(by, "container") || !container[0] ||
	    streq(container, json_text(parent, "container")))
		table_cell(table, STYLE_PLAIN, "%*s%s", indent, "", name);
	else
		table_cell(table, STYLE_PLAIN, "%*s%s [%s]", indent, "", name, container);
}

static void describe_rows(struct page *page, const char *by, bool tree)
{
	const json_t *rows = json_object_get(page->json, "rows");
	double window_ns = MAX(json_double(page->json, "observed_ns"), 1);
	struct table *table = page_table(page);
	bool shown[ARRAY_SIZE(columns)];
	json_t *row;
	size_t i;

	table_column(table, "Cores", COLUMN_RIGHT);
	table_column(table, "CPU", COLUMN_RIGHT);
	for (size_t c = 0; c < ARRAY_SIZE(columns); c++) {
		shown[c] = any_row_has(rows, columns[c].key);
		if (shown[c])
			table_column(table, columns[c].title, COLUMN_RIGHT);
	}
	/* A container's path and name are often too long for a column that may shrink. */
	table_column(table,
		     streq(by, "unit")	   ? "Unit"
		     : streq(by, "cgroup") ? "Cgroup"
					   : "Container",
		     !page->width ? COLUMN_LEFT
		     : tree	  ? COLUMN_SHRINK
				  : COLUMN_SHRINK | COLUMN_KEEP_TAIL);
	table_column(table, "Hottest", COLUMN_SHRINK);
	json_array_foreach(rows, i, row) {
		table_row(table, row);
		table_cell(table, STYLE_PLAIN, "%.3f", json_double(row, "cpu_ns") / window_ns);
		table_cell(table, STYLE_PLAIN, "%s%s", json_flag(row, "cpu_sampled") ? "~" : "",
			   format_duration(json_u64(row, "cpu_ns")).text);
		for (size_t c = 0; c < ARRAY_SIZE(columns); c++)
			if (shown[c])
				add_figure(table, &columns[c], row, window_ns);
		add_name(table, rows, i, by);
		if (json_text(row, "hottest")[0])
			table_cell(table, STYLE_PLAIN, "%3.0f%% %s",
				   json_double(row, "hottest_percent"), json_text(row, "hottest"));
		else
			table_text(table, "");
	}
	if (any_row_has(rows, "cpu_sampled"))
		page_note(page, "~ marks CPU time that comes from samples, not from cpu.stat.");
	page_note_limit(page, json_array_size(rows), json_u64(page->json, "row_count"));
}

static int cgroups_view(struct cli *cli, struct page *page, struct error *error)
{
	const char *by = cli_value(cli, "by") ?: "cgroup";
	bool tree = cli_flag(cli, "tree");
	int r = cli_query(
		cli, "io.profd.cgroups.List",
		json_pack("{ss ss* sb}", "by", by, "sort", cli_value(cli, "sort"), "tree", tree),
		&page->json, error);

	if (r < 0 || !page_header(page, "Usage by %s", by))
		return r;
	page_line(page, STYLE_PLAIN,
		  "A row includes the cgroups below it. P: is pressure (PSI), the time stalled.");
	page_blank(page);
	describe_rows(page, by, tree);
	return 0;
}

const struct command cgroups_command = {
	.name = "cgroups",
	.summary = "Show what each cgroup, unit or container used",
	.help = "CPU time, with its user, kernel and throttled parts, is from cpu.stat. Pressure "
		"(P:cpu, P:io, P:mem) is the share of the window in which some thread was stalled for "
		"lack of that resource. Memory is the highest reading. Waits is the time that threads "
		"were blocked or runnable, idle ones left out, and Locks their time waiting for "
		"kernel locks. Hottest is the function with the largest share of the CPU samples.\n\n"
		"Cache and Traffic are L3 occupancy and memory bandwidth, for the cgroups listed "
		"under `resctrl` in the configuration. A column with nothing to show is left out, and "
		"'-' is a figure that could not be read.",
	.examples = "profctl cgroups --tree\n"
		    "profctl cgroups --by unit --since 03:10 --until 03:15 --sort pressure\n"
		    "profctl cgroups --by container\n"
		    "profctl cgroups --cgroup /system.slice --sort memory",
	.options = options,
	.groups = OPTIONS_WINDOW | OPTIONS_WHO | OPTIONS_JSON | OPTIONS_FILE | OPTIONS_LIMIT,
	.default_limit = 30,
	.view = cgroups_view,
};
