/* Draws the screen: the tabs, the timeline, the view, and a line or two at the foot. */
#include "cli/tui/screen.h"

#include "lib/signals.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define LEAST_LINES_FOR_TIMELINE 16
#define BREADCRUMB_WIDTH 64
#define LEAST_BREADCRUMB_WIDTH 16
#define WINDOW_WIDTH 28

/* "5m", "1h30m", as --since takes it. */
static struct figure format_length(int64_t ns)
{
	static const struct {
		int64_t ns;
		char letter;
	} units[] = {
		{ NS_PER_DAY, 'd' }, { NS_PER_HOUR, 'h' }, { NS_PER_MIN, 'm' }, { NS_PER_SEC, 's' }
	};
	int64_t rounded = MAX(ns + NS_PER_SEC / 2, NS_PER_SEC);
	struct figure figure;
	size_t i = 0;
	int length;

	while (rounded < units[i].ns)
		i++;
	length = snprintf(figure.text, sizeof(figure.text), "%d%c", (int)(rounded / units[i].ns),
			  units[i].letter);
	if (i + 1 < ARRAY_SIZE(units) && rounded % units[i].ns >= units[i + 1].ns)
		snprintf(figure.text + length, sizeof(figure.text) - (size_t)length, "%d%c",
			 (int)(rounded % units[i].ns / units[i + 1].ns), units[i + 1].letter);
	return figure;
}

static void draw_window(const struct browser *browser, struct pen *pen)
{
	const struct window *window = &browser->window;
	int64_t until = window_until(window);
	char text[80];

	if (window->live)
		snprintf(text, sizeof(text), " live, last %s ",
			 format_length(window->length_ns).text);
	else
		snprintf(text, sizeof(text), " %s to %s ", format_length(window->length_ns).text,
			 format_end_time(until, until).text);
	pen->x = MAX(pen->x, COLS - (int)strlen(text));
	pen_write(pen,
		  A_BOLD | terminal_style(pen->terminal, window->live ? STYLE_GOOD : STYLE_PLAIN),
		  text);
}

/* The view above the tab, and how many lie between. */
static void draw_breadcrumb(const struct view *view, struct pen *pen, int room)
{
	const char *arrow = pen->terminal->unicode ? "›" : ">";
	char text[512];

	if (!view->under || room < 8)
		return;
	snprintf(text, sizeof(text), " %s%s %s %.200s", arrow, view->under->under ? arrow : "",
		 view->kind == VIEW_TOP ? "in" : view_kind_title(view->kind), view->name);
	text[text_fit(text, (size_t)MIN(room, BREADCRUMB_WIDTH))] = '\0';
	pen_write(pen, A_BOLD, text);
}

static const char *tab_title(const struct browser *browser, enum view_kind tab)
{
	int signal = signal_from_name(json_text(browser->tabs[VIEW_TOP]->filter, "signal"));

	return tab == VIEW_TOP && signal > SIGNAL_CPU ? signals[signal].title
						      : view_kind_title(tab);
}

/* The chosen tab always has its title. The others have theirs, from the left, while there is room.
 */
static void draw_tabs(const struct browser *browser)
{
	int room = COLS - WINDOW_WIDTH -
		   (browser_view(browser)->under ? LEAST_BREADCRUMB_WIDTH : 0) - 3 * TAB_COUNT -
		   (int)strlen(tab_title(browser, browser->tab)) - 1;
	struct pen pen = { &browser->terminal, 0, 0 };

	for (enum view_kind tab = 0; tab < TAB_COUNT; tab++) {
		attr_t chosen = tab == browser->tab ? A_REVERSE | A_BOLD : A_NORMAL;
		char number[] = { ' ', (char)('0' + (tab + 1) % 10), ' ', '\0' };

		pen_write(&pen, chosen ?: A_DIM, number);
		room -= chosen ? 0 : (int)strlen(tab_title(browser, tab)) + 1;
		if (!chosen && room < 0)
			continue;
		pen_write(&pen, chosen, tab_title(browser, tab));
		pen_write(&pen, chosen, " ");
	}
	draw_breadcrumb(browser_view(browser), &pen, COLS - pen.x - WINDOW_WIDTH);
	draw_window(browser, &pen);
}

/* Hints that do not fit are left out; the way to the help always stays. */
static void draw_legend(struct pen *pen, const char *legend, int end)
{
	for (const char *at = legend; *at; at += strspn(at, "\t")) {
		int length = (int)strcspn(at, "\t"), key = (int)strcspn(at, " ");
		char text[64];

		if (pen->x + length + 2 > end)
			return;
		snprintf(text, sizeof(text), " %.*s", key, at);
		pen_write(pen, A_BOLD | terminal_style(pen->terminal, STYLE_KERNEL), text);
		snprintf(text, sizeof(text), "%.*s ", length - key, at + key);
		pen_write(pen, A_NORMAL, text);
		at += length;
	}
}

static void write_unclean(struct pen *pen, attr_t attributes, const char *text)
{
	__autofree char *clean = text_clean(text, strlen(text));

	pen_write(pen, attributes, clean ?: "");
}

static void draw_foot(const struct browser *browser)
{
	static const char last_legend[] = "? help\tq quit";
	const struct view *view = browser_view(browser);
	int64_t waited = clock_ns(CLOCK_MONOTONIC) - browser->loader.started_ns;
	int end = COLS - (int)sizeof(last_legend) - 2;
	struct pen pen = { &browser->terminal, LINES - 1, 0 };
	char text[SEARCH_MAX + 32];

	if (browser->prompt.kind != PROMPT_NONE) {
		pen_write(&pen, A_BOLD,
			  browser->prompt.kind == PROMPT_SEARCH ? " Search: " : " Go to time: ");
		pen_write(&pen, A_NORMAL, browser->prompt.text);
		pen_write(&pen, A_REVERSE, " ");
		return;
	}
	if (browser->hint.message[0]) {
		pen.x++;
		write_unclean(&pen, A_BOLD, browser->hint.message);
		return;
	}
	if (browser->loader.busy && browser->loading && waited >= SHOW_LOADING_NS && view->stale) {
		snprintf(text, sizeof(text), " Loading, %.1f s ", (double)waited / NS_PER_SEC);
		pen_write(&pen, A_REVERSE, text);
	} else if (view->pager.search[0]) {
		snprintf(text, sizeof(text), " /%s ", view->pager.search);
		pen_write(&pen, A_REVERSE, text);
		draw_legend(&pen, view->pager.filters ? "Esc all rows" : "n next", end);
	}
	draw_legend(&pen, view_legend(view), end);
	pen.x = MAX(pen.x, end);
	draw_legend(&pen, last_legend, COLS);
}

/*
 * An outage, or else the losses and notices, which the page has at its far end. Returns the number
 * of lines that it took.
 */
static int draw_warning(const struct browser *browser)
{
	const struct pager *pager = &browser_view(browser)->pager;
	attr_t warm = terminal_style(&browser->terminal, STYLE_WARM);
	struct pen pen = { &browser->terminal, LINES - 2, 0 };
	__cleanup(page_free) struct page notes = { .audience = AUDIENCE_BROWSER };
	char text[64];

	if (browser->outage.message[0]) {
		pen_write(&pen, warm | A_REVERSE, " Reconnecting: ");
		write_unclean(&pen, warm | A_REVERSE, browser->outage.message);
		pen_fill(&pen, warm | A_REVERSE, COLS);
		return 1;
	}
	page_header_notes(&notes, pager->page.json);
	if (!notes.notes.count || (int)pager->lines.count <= pager->height)
		return 0;
	if (notes.notes.count > 1)
		snprintf(text, sizeof(text), "Note 1 of %zu (End shows all): ", notes.notes.count);
	pen_write(&pen, warm, notes.notes.count > 1 ? text : "Note: ");
	pen_write(&pen, A_NORMAL, notes.notes.items[0]);
	return 1;
}

void browser_draw(struct browser *browser)
{
	struct view *view = browser_view(browser);
	int top = 1;

	erase();
	draw_tabs(browser);
	if (LINES >= LEAST_LINES_FOR_TIMELINE && view->kind != VIEW_HELP)
		top += timeline_draw(&browser->timeline, &browser->window, &browser->terminal, top);
	pager_draw(&view->pager, &browser->terminal, top, LINES - 1 - top - draw_warning(browser));
	draw_foot(browser);
	refresh();
}
