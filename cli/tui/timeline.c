/* Asks for the timeline's data, and draws it as two rows of bars over an axis. */
#include "cli/tui/timeline.h"

#include <math.h>

#include "cli/render/keys.h"
#include "lib/timestamp.h"

#define WINDOWS_ACROSS 6
#define BAR_ROWS 2
#define SCALE_WIDTH 9
#define MOST_COLUMNS 1024
#define LABEL_SPACING 14
#define GAP (-1.0)

static int columns(void)
{
	return CLAMP(COLS - SCALE_WIDTH - 1, 1, MOST_COLUMNS);
}

/* The range holds still while the window moves inside it, so that the movement shows. */
static void follow(struct timeline *timeline, const struct window *window)
{
	int64_t until = window_until(window), limit = window_limit(window);
	int64_t length = MIN(window->length_ns, until / WINDOWS_ACROSS) * WINDOWS_ACROSS;

	/* A young store gets the whole width. */
	length = MIN(length, limit - window->oldest_ns);
	length = MAX(MAX(length, window->length_ns), NS_PER_SEC);
	if (timeline->until_ns - timeline->since_ns == length && until <= timeline->until_ns &&
	    until - window->length_ns >= timeline->since_ns)
		return;
	timeline->until_ns = MIN(until + (length - window->length_ns) / 2, limit);
	timeline->since_ns = timeline->until_ns - length;
}

static int ask(struct client *client, const json_t *parameters, struct page *page,
	       struct error *error)
{
	return client_call(client, "io.profd.profile.Timeline", parameters, &page->json, error);
}

int timeline_prepare(struct timeline *timeline, const struct window *window,
		     const struct view *view, struct load *load)
{
	json_auto_t *query = json_deep_copy(view->filter);

	follow(timeline, window);
	if (view->kind == VIEW_LOCKS)
		json_object_del(query, "user");
	if (json_put(query, "since_ns", json_integer(MAX(timeline->since_ns, 0))) < 0 ||
	    json_put(query, "until_ns", json_integer(timeline->until_ns)) < 0)
		return -ENOMEM;
	load->fill = ask;
	load->query = json_pack("{sO ss* si sb}", "query", query, "call", view_call(view), "slices",
				columns(), "whole_window", true);
	return load->query ? 0 : -ENOMEM;
}

void timeline_take(struct timeline *timeline, json_t *reply)
{
	json_decref(timeline->reply);
	timeline->reply = json_incref(reply);
	timeline->stale = false;
}

void timeline_free(struct timeline *timeline)
{
	json_decref(TAKE(timeline->reply));
}

static double column_of(const struct timeline *timeline, int64_t ns)
{
	double share = (double)(ns - timeline->since_ns) /
		       (double)(timeline->until_ns - timeline->since_ns);

	return CLAMP(share, 0, 1) * columns();
}

/* Each column gets the highest of the slices that touch it. Returns the highest of all. */
static double read_heights(const struct timeline *timeline, double heights[MOST_COLUMNS])
{
	const char *key = *json_text(timeline->reply, "call") ? "p99_ns" : "rate";
	const json_t *slice;
	double most = 0;
	size_t i;

	for (int x = 0; x < MOST_COLUMNS; x++)
		heights[x] = GAP;
	json_array_foreach(json_object_get(timeline->reply, "slices"), i, slice) {
		double from = column_of(timeline, time_from_rfc3339(json_text(slice, "since")));
		double to = column_of(timeline, time_from_rfc3339(json_text(slice, "until")));

		if (json_flag(slice, "gap") || to <= from)
			continue;
		for (int x = (int)from; x < MAX(lround(to), (int)from + 1); x++) {
			heights[x] = MAX(heights[x], json_double(slice, key));
			most = MAX(most, heights[x]);
		}
	}
	return most;
}

static const char *bar_cell(bool unicode, double share, int row)
{
	static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const letters[] = { " ", "_", "_", ".", ":", ":", "|", "|", "#" };
	int eighths = (int)ceil(share * 8 * BAR_ROWS - 0.01) - 8 * (BAR_ROWS - 1 - row);

	return (unicode ? blocks : letters)[CLAMP(eighths, share > 0 && row == BAR_ROWS - 1, 8)];
}

static void draw_scale(const struct timeline *timeline, struct pen pen, double most)
{
	bool call = *json_text(timeline->reply, "call");
	char text[64];

	if (!timeline->reply)
		return;
	snprintf(text, sizeof(text), "%*s", SCALE_WIDTH - 1,
		 call ? format_duration((uint64_t)most).text
		      : format_signal_rate(timeline->reply, most).text);
	pen_write(&pen, A_DIM, text);
	snprintf(text, sizeof(text), "%*s", SCALE_WIDTH - 1,
		 call ? "p99" : signal_unit(timeline->reply));
	pen_write(&(struct pen){ pen.terminal, pen.y + 1, 0 }, A_DIM, text);
}

/* Labels round times, except where they would cover the window's mark. */
static void draw_times(const struct timeline *timeline, struct pen pen, int from, int to)
{
	int64_t least = (timeline->until_ns - timeline->since_ns) / columns() * LABEL_SPACING;
	int64_t step = round_length(least, 1);
	time_t start = timeline->since_ns / NS_PER_SEC;
	struct tm local = { 0 };

	if (step == least || !localtime_r(&start, &local))
		return;
	for (int64_t ns = timeline->since_ns + step -
			  (timeline->since_ns + local.tm_gmtoff * NS_PER_SEC) % step;
	     ns < timeline->until_ns; ns += step) {
		bool midnight = (ns + local.tm_gmtoff * NS_PER_SEC) % NS_PER_DAY == 0;
		struct figure label = format_time_as(ns, midnight	     ? "%m-%d"
							 : step < NS_PER_MIN ? "%T"
									     : "%R");
		int x = (int)column_of(timeline, ns), end = x + (int)strlen(label.text) + 2;

		if (end > columns() || (end > from && x < to))
			continue;
		pen.x = SCALE_WIDTH + x;
		pen_write(&pen, A_DIM, pen.terminal->unicode ? "┴" : "+");
		pen_write(&pen, A_DIM, label.text);
	}
}

static void draw_axis(const struct timeline *timeline, struct pen pen, int from, int to,
		      attr_t mark)
{
	bool unicode = pen.terminal->unicode;

	pen_write(&pen, A_DIM, unicode ? "  ←→ +/-" : " [ ] +/-");
	pen.x = SCALE_WIDTH;
	for (int x = 0; x < columns(); x++) {
		if (x < from || x >= to)
			pen_write(&pen, A_DIM, unicode ? "─" : "-");
		else if (x == from || x == to - 1)
			pen_write(&pen, mark,
				  x == from ? (unicode ? "┗" : "[") : (unicode ? "┛" : "]"));
		else
			pen_write(&pen, mark, unicode ? "━" : "=");
	}
	draw_times(timeline, pen, from, to);
}

int timeline_draw(struct timeline *timeline, const struct window *window,
		  const struct terminal *terminal, int y)
{
	attr_t mark = terminal_style(terminal, STYLE_WARM) | A_BOLD;
	double heights[MOST_COLUMNS], most;
	int from, to;

	follow(timeline, window);
	from = (int)lround(column_of(timeline, window_until(window) - window->length_ns));
	to = (int)lround(column_of(timeline, window_until(window)));
	most = read_heights(timeline, heights);
	draw_scale(timeline, (struct pen){ terminal, y, 0 }, most);
	for (int row = 0; row < BAR_ROWS; row++) {
		struct pen pen = { terminal, y + row, SCALE_WIDTH };

		for (int x = 0; x < columns(); x++) {
			bool gap = heights[x] == GAP && row == BAR_ROWS - 1 && timeline->reply;
			double share = most > 0 ? MAX(heights[x], 0) / most : 0;

			if (gap)
				pen_write(&pen, A_DIM, terminal->unicode ? "·" : "~");
			else
				pen_write(&pen,
					  x >= from && x < to
						  ? mark
						  : terminal_style(terminal, STYLE_SERIES),
					  bar_cell(terminal->unicode, share, row));
		}
	}
	draw_axis(timeline, (struct pen){ terminal, y + BAR_ROWS, 0 }, from, to, mark);
	return BAR_ROWS + 1;
}
