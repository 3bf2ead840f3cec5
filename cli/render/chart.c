/* Timelines in the terminal. Characters tell things apart, so that colour is never needed. */
#include "cli/render/chart.h"

#include <ctype.h>
#include <math.h>

#include "cli/render/events.h"
#include "cli/render/keys.h"
#include "lib/timestamp.h"

#define PIPE_WIDTH 80
#define HEAT_LABEL_WIDTH 18
#define HEAT_LEVELS 8
#define BANDS 64
#define EVENTS_OF_A_STEP 3
#define EVENTS_OF_A_HEAT_MAP 10

static const char series_marks[] = "#=+*o%@x&$";
static const char heat_marks[HEAT_LEVELS + 1] = ".:-=+*#@";

struct chart {
	struct page *page;
	const json_t *slices, *series;
	size_t count;
	bool call;
	int64_t step_ns;
	const char *time_format;
};

static const json_t *slice_at(const struct chart *chart, size_t index)
{
	return json_array_get(chart->slices, index);
}

static int64_t time_of(const json_t *json, const char *key)
{
	return time_from_rfc3339(json_text(json, key));
}

static struct chart chart_on(struct page *page)
{
	const json_t *reply = page->json;
	struct chart chart = {
		.page = page,
		.slices = json_object_get(reply, "slices"),
		.series = json_object_get(reply, "series"),
		.count = json_array_size(json_object_get(reply, "slices")),
		.call = json_object_get(reply, "call"),
		.step_ns = json_i64(reply, "step_ns"),
	};
	bool days = time_of(reply, "until") - time_of(reply, "since") > 20 * NS_PER_HOUR;

	if (chart.step_ns % NS_PER_MIN)
		chart.time_format = days ? "%m-%d %T" : "%T";
	else
		chart.time_format = days ? "%m-%d %R" : "%R";
	return chart;
}

static struct figure slice_time(const struct chart *chart, size_t index)
{
	int64_t since = time_of(slice_at(chart, index), "since");
	struct figure figure = format_time_as(since, chart->time_format);
	size_t length = strlen(figure.text);

	if (chart->step_ns % NS_PER_SEC)
		snprintf(figure.text + length, sizeof(figure.text) - length, ".%03d",
			 (int)(since % NS_PER_SEC / NS_PER_MS));
	return figure;
}

/* Why a slice has no figure, or NULL. */
static const char *absence(const struct chart *chart, size_t index)
{
	const json_t *slice = slice_at(chart, index);

	if (json_flag(slice, "gap"))
		return "gap: nothing was recorded";
	return chart->call && !json_flag(slice, "watched") ? "not watched" : NULL;
}

/* The share of a slice that was recorded, of the part of it that lies in the window. */
static double recorded(const struct chart *chart, const json_t *slice)
{
	int64_t since = MAX(time_of(slice, "since"), time_of(chart->page->json, "since"));
	int64_t until = MIN(time_of(slice, "until"), time_of(chart->page->json, "until"));

	return until - since > NS_PER_MS
		       ? json_double(slice, "observed_ns") / (double)(until - since)
		       : 1;
}

static double series_rate(const json_t *reply, const json_t *slice, size_t series)
{
	const json_t *values = json_object_get(slice, value_field(reply, "series").text);

	return signal_rate(reply_signal(reply), json_number_value(json_array_get(values, series)),
			   json_u64(slice, "observed_ns"));
}

static double bar_value(const struct chart *chart, const json_t *slice)
{
	return json_double(slice,
			   chart->call && !json_array_size(chart->series) ? "p99_ns" : "rate");
}

static enum style series_style(const struct chart *chart, size_t series)
{
	if (json_object_get(json_array_get(chart->series, series), "others"))
		return STYLE_DIM;
	return STYLE_SERIES + series % STYLE_SERIES_COUNT;
}

static char series_mark(const struct chart *chart, size_t series)
{
	if (series_style(chart, series) == STYLE_DIM)
		return '.';
	return series_marks[series % strlen(series_marks)];
}

static void append_bar(const struct chart *chart, const json_t *slice, double most, size_t width)
{
	double sum = 0;
	size_t drawn = 0;

	if (!json_array_size(chart->series))
		page_append(chart->page, STYLE_SERIES, "%s",
			    page_bar(chart->page, bar_value(chart, slice) / most, width).text);
	for (size_t series = 0; series < json_array_size(chart->series); series++) {
		char marks[BAR_MAX_WIDTH];
		size_t end;

		sum += series_rate(chart->page->json, slice, series);
		end = (size_t)lround(CLAMP(sum / most, 0, 1) * (double)width);
		end = MAX(end, drawn);
		memset(marks, series_mark(chart, series), end - drawn);
		page_append(chart->page, series_style(chart, series), "%.*s", (int)(end - drawn),
			    marks);
		drawn = end;
	}
}

static void add_legend(const struct chart *chart)
{
	const json_t *reply = chart->page->json;
	double total = MAX(reply_value(reply, reply, "total"), 1);
	struct table *table;
	json_t *series;
	size_t i;

	if (!json_array_size(chart->series))
		return;
	table = page_table(chart->page);
	table_column(table, "", COLUMN_LEFT);
	table_column(table, "", COLUMN_RIGHT);
	table_column(table, "", COLUMN_SHRINK);
	json_array_foreach(chart->series, i, series) {
		table_row(table, NULL);
		table_cell(table, series_style(chart, i), "  %c", series_mark(chart, i));
		table_cell(table, STYLE_PLAIN, "%.1f%%",
			   100 * reply_value(reply, series, "") / total);
		table_text(table, json_text(series, "name"));
	}
	page_blank(chart->page);
}

static void append_figures(const struct chart *chart, const json_t *slice)
{
	static const char *const quantiles[] = { "p50_ns", "p99_ns", "max_ns" };

	if (!chart->call) {
		page_append(chart->page, STYLE_PLAIN, " %8s  ",
			    format_signal_rate(chart->page->json, json_double(slice, "rate")).text);
		return;
	}
	page_append(chart->page, STYLE_PLAIN, " %10s", format_count(json_u64(slice, "count")).text);
	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++)
		page_append(chart->page, STYLE_PLAIN, " %8s",
			    json_u64(slice, "count")
				    ? format_duration(json_u64(slice, quantiles[i])).text
				    : "-");
	page_append(chart->page, STYLE_PLAIN, "  ");
}

/* Returns the number of slices that the one line stands for. */
static size_t append_absence(const struct chart *chart, size_t first)
{
	const char *why = absence(chart, first);
	size_t run = 1;

	while (first + run < chart->count && absence(chart, first + run) &&
	       streq(absence(chart, first + run), why))
		run++;
	page_append(chart->page, STYLE_DIM, "  (%s for %s)", why,
		    format_duration((uint64_t)chart->step_ns * run).text);
	return run;
}

void chart_bars(struct page *page)
{
	const struct chart chart = chart_on(page);
	int time_width = (int)strlen(slice_time(&chart, 0).text);
	size_t used = (size_t)time_width + (chart.call ? 40 : 11) + 1;
	size_t width =
		CLAMP(page->width ? page->width : PIPE_WIDTH, used + 10, used + BAR_MAX_WIDTH) -
		used;
	const char *unit = signal_unit(page->json);
	double most = 1e-9;
	bool partial = false;

	for (size_t i = 0; i < chart.count; i++)
		most = MAX(most, bar_value(&chart, slice_at(&chart, i)));
	add_legend(&chart);
	page_line(page, STYLE_BOLD, "%-*s", time_width, "Time");
	if (chart.call)
		page_append(page, STYLE_BOLD, " %10s %8s %8s %8s  %s", "Calls", "p50", "p99", "Max",
			    json_array_size(chart.series) ? "Time in calls" : "p99");
	else
		page_append(page, STYLE_BOLD, " %*c%s", 9 - (int)MIN(strlen(unit), 8),
			    toupper((uint8_t)*unit), unit + 1);
	for (size_t i = 0; i < chart.count;) {
		const json_t *slice = slice_at(&chart, i);

		page_line(page, STYLE_PLAIN, "%s", slice_time(&chart, i).text);
		if (absence(&chart, i)) {
			size_t first = i;

			i += append_absence(&chart, i);
			page_event_marks(page, time_of(slice, "since"),
					 chart.step_ns * (int64_t)(i - first), EVENTS_OF_A_STEP);
			continue;
		}
		page_mark_row(page, slice);
		append_figures(&chart, slice);
		append_bar(&chart, slice, most, width - 2);
		if (recorded(&chart, slice) < 0.9) {
			page_append(page, STYLE_DIM, " ?");
			partial = true;
		}
		page_event_marks(page, time_of(slice, "since"), chart.step_ns, EVENTS_OF_A_STEP);
		i++;
	}
	if (partial)
		page_note(
			page,
			"? marks a step that has a gap in it; its figure is of the recorded part.");
}

size_t chart_heat_slices(const struct page *page)
{
	/* Round steps and partial ones at the ends can add a few. */
	return (MAX(page->width ? page->width : PIPE_WIDTH, 50) - HEAT_LABEL_WIDTH - 3) * 9 / 10;
}

/* The calls of a slice that took from 2^band up to twice that many nanoseconds. */
static double band_rate(const json_t *reply, const json_t *slice, size_t band)
{
	json_t *bucket;
	size_t i;

	json_array_foreach(json_object_get(slice, "buckets"), i, bucket)
		if ((size_t)(63 - __builtin_clzll(json_u64(bucket, "le_ns") | 1)) == band)
			return json_double(bucket, "count");
	return 0;
}

static double whole_rate(const json_t *reply, const json_t *slice, size_t row)
{
	return json_double(slice, "rate");
}

struct heat {
	double (*value)(const json_t *reply, const json_t *slice, size_t row);
	bool bands; /* Counts, on a logarithmic scale, so that a few slow calls show. */
	size_t first, last;
	double most;
};

static struct heat measure_heat(const struct chart *chart)
{
	size_t series = json_array_size(chart->series);
	struct heat heat = { .bands = chart->call && !series, .first = SIZE_MAX };

	heat.value = series ? series_rate : heat.bands ? band_rate : whole_rate;
	for (size_t row = 0; row < (heat.bands ? BANDS : MAX(series, 1)); row++) {
		for (size_t i = 0; i < chart->count; i++) {
			double value = heat.value(chart->page->json, slice_at(chart, i), row);

			if (value <= 0)
				continue;
			heat.most = MAX(heat.most, value);
			heat.first = MIN(heat.first, row);
			heat.last = row;
		}
	}
	return heat;
}

static void append_cell(const struct chart *chart, const struct heat *heat, size_t index,
			size_t row)
{
	static const char *const shades[] = { "░", "▒", "▓", "█" };
	double value = heat->value(chart->page->json, slice_at(chart, index), row);
	double fraction = heat->bands ? log1p(value) / log1p(heat->most) : value / heat->most;
	size_t level = (size_t)CLAMP(ceil(fraction * HEAT_LEVELS) - 1, 0, HEAT_LEVELS - 1);
	enum style style = level >= 6 ? STYLE_HOT : level >= 3 ? STYLE_WARM : STYLE_PLAIN;

	if (absence(chart, index))
		page_append(chart->page, STYLE_DIM, "/");
	else if (value <= 0)
		page_append(chart->page, STYLE_PLAIN, " ");
	else if (chart->page->unicode)
		page_append(chart->page, style, "%s", shades[level / 2]);
	else
		page_append(chart->page, style, "%c", heat_marks[level]);
}

static void add_heat_row(const struct chart *chart, const struct heat *heat, size_t row, int width)
{
	const char *name = json_text(json_array_get(chart->series, row), "name");
	char label[512];

	if (heat->bands)
		snprintf(label, sizeof(label), "< %s",
			 format_duration(UINT64_C(2) << MIN(row, 62)).text);
	else
		snprintf(label, sizeof(label), "%.*s", (int)text_fit(name, (size_t)width),
			 *name ? name : "");
	page_line(chart->page, STYLE_PLAIN, "%*s%s |", MAX(width - (int)text_width(label), 0), "",
		  label);
	for (size_t i = 0; i < chart->count; i++)
		append_cell(chart, heat, i, row);
	page_append(chart->page, STYLE_PLAIN, "|");
}

static void add_axis(const struct chart *chart, int indent)
{
	size_t every = strlen(slice_time(chart, 0).text) + 2;

	every += (5 - every % 5) % 5;
	page_line(chart->page, STYLE_PLAIN, "%*s +", indent, "");
	for (size_t i = 0; i < chart->count; i++) {
		const json_t *event = gravest_event(
			chart->page, time_of(slice_at(chart, i), "since"), chart->step_ns);

		page_append(chart->page, event ? event_style(event) : STYLE_PLAIN, "%c",
			    event	? '!'
			    : i % every ? '-'
					: '^');
	}
	page_append(chart->page, STYLE_PLAIN, "+");
	page_line(chart->page, STYLE_PLAIN, "%*s  ", indent, "");
	for (size_t i = 0; i < chart->count; i += every)
		page_append(chart->page, STYLE_PLAIN, "%-*s", (int)every,
			    slice_time(chart, i).text);
}

void chart_heat(struct page *page)
{
	const struct chart chart = chart_on(page);
	const struct heat heat = measure_heat(&chart);
	size_t width = heat.bands ? strlen("< 59m 59s") : 0;
	json_t *series;
	size_t i;

	json_array_foreach(chart.series, i, series)
		width = MAX(width, text_width(json_text(series, "name")));
	if (page->width)
		width = MIN(width,
			    MAX(page->width - MIN(page->width, chart.count + 3), HEAT_LABEL_WIDTH));
	/* The slowest calls are at the top, and so is the largest series. */
	for (size_t row = heat.first; row <= heat.last; row++)
		add_heat_row(&chart, &heat, heat.bands ? heat.last - (row - heat.first) : row,
			     (int)width);
	add_axis(&chart, (int)width);
	page_event_marks(page, time_of(slice_at(&chart, 0), "since"),
			 chart.step_ns * (int64_t)chart.count, EVENTS_OF_A_HEAT_MAP);
	page_blank(page);
	page_line(page, STYLE_DIM, "%s runs up to %s %s; / is a gap.",
		  page->unicode ? "░▒▓█" : heat_marks,
		  heat.bands ? format_count((uint64_t)heat.most).text
			     : format_signal_rate(page->json, heat.most).text,
		  heat.bands ? "calls, on a logarithmic scale" : signal_unit(page->json));
}
