/* What each key does. */
#include "cli/tui/keys.h"

#include <limits.h>
#include <wchar.h>

#include "cli/tui/links.h"
#include "lib/text.h"
#include "lib/timestamp.h"

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE 27
#define DELETE 127
/* Keeps ncurses' codes apart from characters. */
#define SPECIAL(code) (-(code))
#define SIDEWAYS_STEP 20
#define SIDEWAYS_MOST 2000
#define FAR (INT_MAX / 4)

static int show_hint(struct browser *browser, const char *text)
{
	return error_set(&browser->hint, 0, "%s", text);
}

/* Another view has come to the screen: it is loaded if it is stale, and the timeline follows it. */
static int changed_view(struct browser *browser)
{
	loader_cancel(&browser->loader);
	browser->timeline.stale = true;
	return 0;
}

static int push(struct browser *browser, struct view *view)
{
	if (!view)
		return -ENOMEM;
	view->under = browser_view(browser);
	browser->tabs[browser->tab] = view;
	return changed_view(browser);
}

static int reloaded(struct browser *browser, bool applies, const char *otherwise)
{
	if (!applies)
		return show_hint(browser, otherwise);
	browser_reload(browser);
	return 0;
}

static int step(struct browser *browser, int direction)
{
	pager_step(&browser_view(browser)->pager, direction);
	return 0;
}

static int scroll_by(struct browser *browser, int count)
{
	pager_scroll(&browser_view(browser)->pager, count);
	return 0;
}

static int turn_page(struct browser *browser, int direction)
{
	return scroll_by(browser, direction * MAX(browser_view(browser)->pager.height - 2, 1));
}

/* The page is laid out again, that much wider, so that names that were cut short show. */
static int go_sideways(struct browser *browser, int direction)
{
	struct pager *pager = &browser_view(browser)->pager;

	pager->shift = CLAMP(pager->shift + direction * SIDEWAYS_STEP, 0, SIDEWAYS_MOST);
	return reloaded(browser, true, NULL);
}

static int next_table(struct browser *browser, int unused)
{
	pager_next_table(&browser_view(browser)->pager);
	return 0;
}

static int changed_window(struct browser *browser)
{
	for (size_t i = 0; i < TAB_COUNT; i++)
		for (struct view *view = browser->tabs[i]; view; view = view->under)
			view->stale = true;
	browser_reload(browser);
	return 0;
}

/* A row that stands for a span of time takes the window there. */
static bool go_to_row(struct browser *browser)
{
	const struct view *view = browser_view(browser);
	int64_t since_ns = time_from_rfc3339(json_text(pager_row(&view->pager), "since"));
	int64_t until_ns = time_from_rfc3339(json_text(pager_row(&view->pager), "until"));

	if ((view->kind != VIEW_INCIDENTS && view->kind != VIEW_TIMELINE) || !since_ns || !until_ns)
		return false;
	window_show(&browser->window, since_ns, until_ns);
	changed_window(browser);
	return true;
}

/* Opens the view that the selected row leads to, if there is one. */
static int follow(struct browser *browser, int kind)
{
	struct view *next = NULL;
	int r = link_follow(browser_view(browser), kind, &next);

	if (r < 0 || next)
		return r < 0 ? r : push(browser, next);
	if (kind == LINK_ENTER)
		return show_hint(browser, "There is nothing to open here.");
	return show_hint(browser, kind == VIEW_ANNOTATE ? "Select a function to annotate."
							: "Select a call in the Latency tab.");
}

static int open_view(struct browser *browser, int kind)
{
	const struct view *view = browser_view(browser);
	const char *call = view->kind == VIEW_LATENCY ? json_text(pager_row(&view->pager), "name")
						      : view_call(view);

	if ((int)view->kind == kind)
		return 0;
	return push(browser,
		    view_new(kind, view->filter, kind == VIEW_TIMELINE && call ? call : "", ""));
}

static int go_back(struct browser *browser, int unused)
{
	struct view *view = browser_view(browser);

	if (view->pager.search[0]) {
		pager_search(&view->pager, "");
		return 0;
	}
	if (!view->under)
		return show_hint(browser, "Press q to quit.");
	browser->tabs[browser->tab] = TAKE(view->under);
	view_free(view);
	return changed_view(browser);
}

static int enter(struct browser *browser, int unused)
{
	struct view *view = browser_view(browser);

	if (!go_to_row(browser) || view->kind != VIEW_TIMELINE)
		return follow(browser, LINK_ENTER);
	pager_search(&view->pager, "");
	return go_back(browser, 0);
}

static const char *const help_lines[][2] = {
	{ "Up Down", "select a row; PgUp, PgDn, Home and End go further" },
	{ "Enter", "open the row: a function's callers, a process's profile..." },
	{ "Esc", "end the search, or go back" },
	{ "Tab 0-9 e", "switch between the tabs at the top; explain this window" },
	{ "k u", "only the kernel; only user code; press again for both" },
	{ "a", "annotate the function's instructions" },
	{ "c", "go to the next table: from callers to callees and back" },
	{ "/ n N", "search; the next and the previous match, or hot instruction" },
	{ "s", "group by something else: process, file, unit..." },
	{ "C i", "include callees, as --children does; include idle threads" },
	{ "R", "show a language runtime's own frames, as --native does" },
	{ "B", "who held up the selected wait, process, cgroup or call" },
	{ "h w", "a call's histogram; its slowest single calls" },
	{ "d T", "compare with the window before; show the window as a timeline" },
	{ "Left Right", "move the window by half its width; [ and ] by all of it" },
	{ "+ -", "widen and narrow the window" },
	{ "t", "go to a time: 03:15, yesterday 22:00, 2 hours ago" },
	{ "l", "pause or resume live updates" },
	{ "< >", "scroll sideways" },
	{ "r ? q", "reload; this help; quit" },
};

static int help(struct browser *browser, int unused)
{
	__cleanup(page_free) struct page page = { .width = (size_t)COLS };

	if (browser_view(browser)->kind == VIEW_HELP)
		return go_back(browser, 0);
	for (size_t i = 0; i < ARRAY_SIZE(help_lines); i++) {
		page_line(&page, STYLE_BOLD, "%10s  ", help_lines[i][0]);
		page_append(&page, STYLE_PLAIN, "%s", help_lines[i][1]);
	}
	if (page.failed || open_view(browser, VIEW_HELP) < 0)
		return -ENOMEM;
	return pager_set_page(&browser_view(browser)->pager, &page);
}

static int go_to_tab(struct browser *browser, int tab)
{
	browser->tab = tab;
	return changed_view(browser);
}

static int next_tab(struct browser *browser, int direction)
{
	return go_to_tab(browser, ((int)browser->tab + TAB_COUNT + direction) % TAB_COUNT);
}

static int zoom(struct browser *browser, int kernel)
{
	return reloaded(browser, view_zoom(browser_view(browser), kernel ? "kernel" : "user"),
			"This view cannot be limited to kernel or user code.");
}

static int regroup(struct browser *browser, int unused)
{
	return reloaded(browser, view_next_grouping(browser_view(browser)),
			"This view has only one grouping.");
}

static int toggle_children(struct browser *browser, int unused)
{
	struct view *view = browser_view(browser);

	view->children = !view->children;
	return reloaded(browser, view->kind == VIEW_TOP, "Only the flat profile counts children.");
}

static int toggle_flag(json_t *filter, const char *name)
{
	return json_object_del(filter, name) < 0 ? json_put(filter, name, json_true()) : 0;
}

static int toggle_native(struct browser *browser, int unused)
{
	if (toggle_flag(browser_view(browser)->filter, "native") < 0)
		return -ENOMEM;
	browser_reload(browser);
	return 0;
}

static int toggle_idle(struct browser *browser, int unused)
{
	json_t *filter = browser_view(browser)->filter;
	bool applies = streq(json_text(filter, "signal"), "waits");

	if (applies && toggle_flag(filter, "all") < 0)
		return -ENOMEM;
	return reloaded(browser, applies, "Only waits have idle threads.");
}

static int move_window(struct browser *browser, int halves)
{
	struct window *window = &browser->window;

	window_move_to(window, window_until(window) + halves * window->length_ns / 2);
	return changed_window(browser);
}

static int resize_window(struct browser *browser, int direction)
{
	window_resize(&browser->window, direction);
	return changed_window(browser);
}

static int toggle_live(struct browser *browser, int unused)
{
	window_toggle_live(&browser->window);
	return changed_window(browser);
}

static int redraw(struct browser *browser, int unused)
{
	clearok(curscr, true);
	return changed_window(browser);
}

static int ask(struct browser *browser, int kind)
{
	browser->prompt = (struct prompt){ .kind = kind };
	return 0;
}

static int next_match(struct browser *browser, int direction)
{
	struct view *view = browser_view(browser);

	if (!view->pager.search[0] && view->kind != VIEW_ANNOTATE)
		return show_hint(browser, "Press / to search.");
	return pager_next_match(&view->pager, direction) ? 0
							 : show_hint(browser, "Nothing matches.");
}

static int quit(struct browser *browser, int unused)
{
	browser->done = true;
	return 0;
}

static const struct binding {
	int keys[3];
	int (*act)(struct browser *browser, int argument);
	int argument;
} bindings[] = {
	{ { SPECIAL(KEY_UP) }, step, -1 },
	{ { SPECIAL(KEY_DOWN), 'j' }, step, 1 },
	{ { SPECIAL(KEY_PPAGE), 'b' }, turn_page, -1 },
	{ { SPECIAL(KEY_NPAGE), ' ' }, turn_page, 1 },
	{ { SPECIAL(KEY_HOME), 'g' }, scroll_by, -FAR },
	{ { SPECIAL(KEY_END), 'G' }, scroll_by, FAR },
	{ { '\r', '\n', SPECIAL(KEY_ENTER) }, enter, 0 },
	{ { ESCAPE, SPECIAL(KEY_BACKSPACE), DELETE }, go_back, 0 },
	{ { '\t' }, next_tab, 1 },
	{ { SPECIAL(KEY_BTAB) }, next_tab, -1 },
	{ { '1' }, go_to_tab, VIEW_TOP },
	{ { '2' }, go_to_tab, VIEW_WAITS },
	{ { '3' }, go_to_tab, VIEW_LOCKS },
	{ { '4' }, go_to_tab, VIEW_LATENCY },
	{ { '5' }, go_to_tab, VIEW_CGROUPS },
	{ { '6' }, go_to_tab, VIEW_MEMORY },
	{ { '7' }, go_to_tab, VIEW_MACHINE },
	{ { '8' }, go_to_tab, VIEW_EVENTS },
	{ { '9' }, go_to_tab, VIEW_PROCESSES },
	{ { '0' }, go_to_tab, VIEW_INCIDENTS },
	{ { 'e' }, open_view, VIEW_EXPLAIN },
	{ { 'k' }, zoom, true },
	{ { 'u' }, zoom, false },
	{ { 'a' }, follow, VIEW_ANNOTATE },
	{ { 'c' }, next_table, 0 },
	{ { '/' }, ask, PROMPT_SEARCH },
	{ { 'n' }, next_match, 1 },
	{ { 'N' }, next_match, -1 },
	{ { 's' }, regroup, 0 },
	{ { 'C' }, toggle_children, 0 },
	{ { 'i' }, toggle_idle, 0 },
	{ { 'R' }, toggle_native, 0 },
	{ { 'B' }, follow, VIEW_BLOCKERS },
	{ { 'h' }, follow, VIEW_HISTOGRAM },
	{ { 'w' }, follow, VIEW_SLOWEST },
	{ { 'd' }, open_view, VIEW_DIFF },
	{ { 'T' }, open_view, VIEW_TIMELINE },
	{ { SPECIAL(KEY_LEFT) }, move_window, -1 },
	{ { SPECIAL(KEY_RIGHT) }, move_window, 1 },
	{ { '[' }, move_window, -2 },
	{ { ']' }, move_window, 2 },
	{ { '+', '=' }, resize_window, 1 },
	{ { '-', '_' }, resize_window, -1 },
	{ { 't' }, ask, PROMPT_TIME },
	{ { 'l' }, toggle_live, 0 },
	{ { '<', ',' }, go_sideways, -1 },
	{ { '>', '.' }, go_sideways, 1 },
	{ { 'r', CONTROL('L'), SPECIAL(KEY_RESIZE) }, redraw, 0 },
	{ { '?', SPECIAL(KEY_F(1)) }, help, 0 },
	{ { 'q', 'Q' }, quit, 0 },
};

static void edit(char *text, size_t size, int key)
{
	size_t length = strlen(text), added;
	char bytes[MB_LEN_MAX];
	mbstate_t state = { 0 };

	if (key == SPECIAL(KEY_BACKSPACE) || key == DELETE || key == CONTROL('H')) {
		while (length && (text[--length] & 0xc0) == 0x80)
			continue;
		text[length] = '\0';
	} else if (key == CONTROL('U')) {
		text[0] = '\0';
	} else if (key > 0) {
		added = wcrtomb(bytes, key, &state);
		if (added < size - length && text_is_clean(bytes, added))
			*(char *)mempcpy(text + length, bytes, added) = '\0';
	}
}

static int go_to_time(struct browser *browser, const char *text)
{
	int64_t ns;

	if (parse_time(text, clock_ns(CLOCK_REALTIME), &ns) < 0)
		return error_set(&browser->hint, 0,
				 "Cannot read the time '%s'; try 10m, 03:15 or yesterday 22:00.",
				 text);
	window_move_to(&browser->window, ns + browser->window.length_ns / 2);
	return changed_window(browser);
}

/* Each letter narrows the rows at once. The first also asks for those that the limit left out. */
static void update_search(struct browser *browser, const char *text)
{
	struct view *view = browser_view(browser);

	if (view->pager.filters && *text && !view->pager.search[0])
		browser_reload(browser);
	pager_search(&view->pager, text);
}

static int type(struct browser *browser, int key)
{
	struct prompt *prompt = &browser->prompt;
	bool accepted = key == '\r' || key == '\n' || key == SPECIAL(KEY_ENTER);
	bool searching = prompt->kind == PROMPT_SEARCH;

	if (accepted || key == ESCAPE)
		prompt->kind = PROMPT_NONE;
	edit(prompt->text, sizeof(prompt->text), key == ESCAPE ? CONTROL('U') : key);
	if (searching && (key == SPECIAL(KEY_UP) || key == SPECIAL(KEY_DOWN)))
		return step(browser, key == SPECIAL(KEY_UP) ? -1 : 1);
	if (searching && !streq(prompt->text, browser_view(browser)->pager.search))
		update_search(browser, prompt->text);
	return !searching && accepted && prompt->text[0] ? go_to_time(browser, prompt->text) : 0;
}

int browser_key(struct browser *browser, wint_t code, bool function)
{
	int key = function ? SPECIAL((int)code) : (int)code;

	browser->hint = (struct error){ 0 };
	if (browser->prompt.kind != PROMPT_NONE && key != SPECIAL(KEY_RESIZE))
		return type(browser, key);
	for (size_t i = 0; key && i < ARRAY_SIZE(bindings); i++)
		for (size_t j = 0; j < ARRAY_SIZE(bindings[i].keys); j++)
			if (bindings[i].keys[j] == key)
				return bindings[i].act(browser, bindings[i].argument);
	return show_hint(browser, "That key does nothing; ? lists the keys.");
}
