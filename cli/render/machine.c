#include "cli/render/machine.h"

#include <math.h>

#include "lib/timestamp.h"

#define PIPE_WIDTH 100
#define FIGURES_WIDTH 56 /* The columns before a chart. */
#define MOST_CHART_SLICES 120
#define LEVELS 8
#define MOST_DEVICES 4 /* Of each kind, in the overview. */

static const struct group {
	const char *name, *title;
	const char *always; /* The figures that the overview has even while they are 0, */
	const char *never;  /* and those that it leaves out. */
} groups[] = {
	{ "cpu", "CPU", " busy ", " interrupts softirqs " },
	{ "pressure", "Pressure (time stalled)", " cpu io memory ", " io_full memory_full " },
	{ "memory", "Memory", " used ", " kernel dirty reclaim_scans " },
	{ "disk", "Disks", " busy ", " requests " },
	{ "filesystem", "File systems", " full ", " used inodes_full " },
	{ "network", "Network", "", " packets tcp_sent " },
};

struct figure format_in_unit(const char *unit, double value)
{
	uint64_t whole = (uint64_t)llround(CLAMP(value, 0, 1e18));
	struct figure figure;

	if (streq(unit, "ns"))
		return format_duration(whole);
	if (streq(unit, "bytes"))
		return format_size(whole);
	if (streq(unit, "percent"))
		snprintf(figure.text, sizeof(figure.text), "%.1f%%", value);
	else if (streq(unit, "hertz"))
		snprintf(figure.text, sizeof(figure.text), "%.2f GHz", value / 1e9);
	else if (streq(unit, "bytes_per_second"))
		snprintf(figure.text, sizeof(figure.text), "%.28s/s", format_size(whole).text);
	else if (value > 0 && value < 10)
		snprintf(figure.text, sizeof(figure.text), "%.*f/s", value < 0.1 ? 3 : 1, value);
	else
		snprintf(figure.text, sizeof(figure.text), "%.28s/s", format_count(whole).text);
	return figure;
}

size_t machine_chart_slices(const struct page *page)
{
	/* Round steps and partial ones at the ends can add a few. */
	return CLAMP(page->width ?: PIPE_WIDTH, FIGURES_WIDTH + 15,
		     FIGURES_WIDTH + MOST_CHART_SLICES) *
		       4 / 5 -
	       FIGURES_WIDTH * 4 / 5;
}

static bool is_listed(const char *list, const json_t *series)
{
	char word[64];

	snprintf(word, sizeof(word), " %s ", json_text(series, "name"));
	return strstr(list, word);
}

static bool is_high(const json_t *series, const char *key)
{
	bool pressure = streq(json_text(series, "group"), "pressure") ||
			streq(json_text(series, "name"), "steal");

	return streq(json_text(series, "unit"), "percent") &&
	       json_double(series, key) >= (pressure ? 10 : 90);
}

static bool in_overview(const struct group *group, const json_t *series)
{
	return is_listed(group->always, series) || is_high(series, "peak") ||
	       (!is_listed(group->never, series) &&
		json_double(series, "peak") >=
			(streq(json_text(series, "unit"), "percent") ? 0.05 : 1e-3));
}

static struct figure slice_time(const struct page *page, size_t index)
{
	const json_t *times = json_object_get(page->json, "times");
	int64_t step_ns = json_i64(page->json, "step_ns");
	bool days = (double)step_ns * (double)json_array_size(times) > 20 * NS_PER_HOUR;
	const char *format = step_ns % NS_PER_MIN ? days ? "%m-%d %T" : "%T"
			     : days		  ? "%m-%d %R"
						  : "%R";

	return format_time_as(
		time_from_rfc3339(json_string_value(json_array_get(times, index)) ?: ""), format);
}

static void add_value(struct table *table, const json_t *series, const char *key)
{
	table_cell(table, is_high(series, key) ? STYLE_HOT : STYLE_PLAIN, "%s",
		   format_in_unit(json_text(series, "unit"), json_double(series, key)).text);
}

/* Shares are drawn out of 100%, and all else out of its own highest value. */
static void add_chart(struct table *table, const json_t *series)
{
	static const char *const blocks[LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const marks[LEVELS] = { ".", ":", "-", "=", "+", "*", "#", "@" };
	const json_t *values = json_object_get(series, "values"), *value;
	double most = streq(json_text(series, "unit"), "percent") ? 100 : 0;
	__autofree char *text = calloc(json_array_size(values) + 1, strlen(blocks[0]));
	char *end = text;
	size_t i;

	json_array_foreach(values, i, value)
		most = MAX(most, json_number_value(value));
	for (i = 0; text && i < json_array_size(values); i++) {
		double number = json_number_value(value = json_array_get(values, i));
		size_t level =
			number > 0 ? (size_t)CLAMP(ceil(number / most * LEVELS) - 1, 0, LEVELS - 1)
				   : 0;

		end = stpcpy(end, json_is_null(value) ? " "
				  : number <= 0	      ? "_"
						: (table->page->unicode ? blocks : marks)[level]);
	}
	table->page->failed |= !text;
	table_cell(table, is_high(series, "peak") ? STYLE_HOT : STYLE_SERIES, "%s", text ?: "");
}

static void add_heading(struct table *table, enum style style, const char *indent, const char *name,
			const char *detail)
{
	table_row(table, NULL);
	table_cell(table, style, "%s%s%s%s%s", indent, name, *detail ? " (" : "", detail,
		   *detail ? ")" : "");
}

/* Returns the number of devices that it left out. */
static size_t add_group(struct table *table, const struct group *group, bool all)
{
	const char *device = "";
	size_t i, devices = 0;
	bool titled = false;
	json_t *series;

	json_array_foreach(json_object_get(table->page->json, "series"), i, series) {
		bool next =
			*json_text(series, "device") && !streq(json_text(series, "device"), device);

		if (!streq(json_text(series, "group"), group->name) ||
		    !(all || in_overview(group, series)))
			continue;
		device = json_text(series, "device");
		devices += next;
		if (!all && *device && devices > MOST_DEVICES)
			continue;
		if (!titled)
			add_heading(table, STYLE_BOLD, "", group->title, "");
		titled = true;
		if (next)
			add_heading(table, STYLE_PLAIN, "  ", device, json_text(series, "detail"));
		table_row(table, series);
		table_cell(table, STYLE_PLAIN, "%s%s", *device ? "    " : "  ",
			   json_text(series, "title"));
		add_value(table, series, "value");
		add_value(table, series, "peak");
		add_chart(table, series);
	}
	return all ? 0 : devices - MIN(devices, MOST_DEVICES);
}

void machine_charts(struct page *page, bool all)
{
	size_t count = json_array_size(json_object_get(page->json, "times"));
	struct figure first = slice_time(page, 0), last = slice_time(page, count - 1);
	bool both = count > 2 * strlen(first.text);
	struct table *table = page_table(page);
	char axis[256];

	if (!table)
		return;
	snprintf(axis, sizeof(axis), "%s%*s", first.text,
		 both ? (int)(MIN(count, 200) - strlen(first.text)) : 0, both ? last.text : "");
	table_column(table, "", COLUMN_SHRINK);
	table_column(table, "Value", COLUMN_RIGHT);
	table_column(table, "Peak", COLUMN_RIGHT);
	table_column(table, axis, COLUMN_LEFT);
	for (const struct group *group = groups; group < groups + ARRAY_SIZE(groups); group++) {
		size_t hidden = add_group(table, group, all);

		if (hidden)
			page_note(page, "%zu more %s shown by 'profctl machine %s'.", hidden,
				  hidden == 1 ? "is" : "are", group->name);
	}
	/* The web page draws its own charts. */
	if (page->audience == AUDIENCE_FILE)
		return;
	page_note(
		page,
		"Value is the mean, or for a size or a fullness the latest. A chart's top is 100%%, or else its "
		"highest step; _ is zero, and a space is a step with no figure.");
}

static bool is_same_thing(const json_t *a, const json_t *b)
{
	return streq(json_text(a, "group"), json_text(b, "group")) &&
	       streq(json_text(a, "device"), json_text(b, "device"));
}

/* Figures that are 0 throughout get no column, but for the first. */
static void add_table(struct page *page, const json_t *list, size_t first, size_t end)
{
	const json_t *head = json_array_get(list, first);
	struct table *table;

	page_blank(page);
	page_line(page, STYLE_BOLD, "%s %s", json_text(head, "group"), json_text(head, "device"));
	table = page_table(page);
	table_column(table, "Time", COLUMN_LEFT);
	for (size_t i = first; i < end; i++)
		if (i == first || json_double(json_array_get(list, i), "peak") > 0)
			table_column(table, json_text(json_array_get(list, i), "name"),
				     COLUMN_RIGHT);
	for (size_t slice = 0; slice < json_array_size(json_object_get(page->json, "times"));
	     slice++) {
		table_row(table, NULL);
		table_text(table, slice_time(page, slice).text);
		for (size_t i = first; i < end; i++) {
			const json_t *series = json_array_get(list, i);
			const json_t *value =
				json_array_get(json_object_get(series, "values"), slice);

			if (i == first || json_double(series, "peak") > 0)
				table_text(table,
					   json_is_number(value)
						   ? format_in_unit(json_text(series, "unit"),
								    json_number_value(value))
							     .text
						   : "");
		}
	}
}

void machine_tables(struct page *page)
{
	const json_t *list = json_object_get(page->json, "series");

	for (size_t first = 0, end = 1; first < json_array_size(list); first = end++) {
		while (end < json_array_size(list) &&
		       is_same_thing(json_array_get(list, first), json_array_get(list, end)))
			end++;
		add_table(page, list, first, end);
	}
}
