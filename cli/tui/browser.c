/* The browser's loop: keys and signals in, loads started and finished, the screen drawn. */
#include "cli/tui/browser.h"

#include <ctype.h>
#include <poll.h>

#include "cli/tui/keys.h"
#include "cli/tui/screen.h"
#include "cli/tui/stack_list.h"
#include "lib/timestamp.h"

#define REFRESH_NS (2 * NS_PER_SEC)
#define TIMELINE_REFRESH_NS (6 * NS_PER_SEC)
/* A slow query is repeated seldom enough to keep the daemon busy for a tenth of the time. */
#define REST_FACTOR 10
#define RETRY_NS NS_PER_SEC
#define NEVER INT64_MAX

static int64_t view_due(const struct browser *browser)
{
	const struct view *view = browser_view(browser);

	if (view->kind == VIEW_HELP)
		return NEVER;
	if (view->stale)
		return browser->retry_ns;
	if (!browser->window.live || !view_follows_clock(view))
		return NEVER;
	return MAX(view->loaded_ns + MAX(REFRESH_NS, REST_FACTOR * view->took_ns),
		   browser->retry_ns);
}

static int64_t timeline_due(const struct browser *browser)
{
	const struct timeline *timeline = &browser->timeline;

	if (browser_view(browser)->kind == VIEW_HELP || (!timeline->stale && !browser->window.live))
		return NEVER;
	return MAX(timeline->stale ? 0
				   : timeline->loaded_ns + MAX(TIMELINE_REFRESH_NS,
							       REST_FACTOR * timeline->took_ns),
		   browser->retry_ns);
}

/* The list of incidents is for choosing a window, so it has the last day as well as the window. */
static int put_window(const struct browser *browser, const struct view *view, json_t *query)
{
	struct window window = browser->window;
	int64_t since_ns =
		MIN(window_until(&window) - window.length_ns, window_limit(&window) - NS_PER_DAY);

	if (view->kind == VIEW_INCIDENTS) {
		window.until_ns = window_limit(&window);
		window.length_ns = window.until_ns - since_ns;
		window.live = window.collecting;
	}
	return view->kind == VIEW_EXPLAIN && *view->name ? 0 : window_put(&window, query);
}

static int start_view(struct browser *browser)
{
	struct view *view = browser_view(browser);
	__cleanup(load_free) struct load load = {
		.commands = view_commands(view, browser->window.length_ns),
		.fill = view->kind == VIEW_STACKS ? stack_list_fill : NULL,
		.query = json_deep_copy(view->filter),
		.page = { .width = (size_t)(COLS + view->pager.shift),
			  .unicode = browser->terminal.unicode,
			  .audience = AUDIENCE_BROWSER },
	};

	browser->loading = view;
	return put_window(browser, view, load.query) < 0 ? -ENOMEM
							 : loader_start(&browser->loader, &load);
}

static int start_timeline(struct browser *browser)
{
	__cleanup(load_free) struct load load = { 0 };

	browser->loading = NULL;
	if (timeline_prepare(&browser->timeline, &browser->window, browser_view(browser), &load) <
	    0)
		return -ENOMEM;
	return loader_start(&browser->loader, &load);
}

static int start_what_is_due(struct browser *browser)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	if (browser->loader.busy)
		return 0;
	if (view_due(browser) <= now)
		return start_view(browser);
	return timeline_due(browser) <= now ? start_timeline(browser) : 0;
}

static int show_failure(struct load *load)
{
	const char *text = error_text(&load->error, load->result);

	page_free(&load->page);
	page_line(&load->page, STYLE_PLAIN, "%s", "");
	page_line(&load->page, STYLE_WARM, "%c", toupper((uint8_t)*text));
	page_wrap(&load->page, STYLE_WARM, text + 1, 0, load->page.width);
	return page_layout(&load->page);
}

static int finish_load(struct browser *browser)
{
	__cleanup(load_free) struct load load = loader_finish(&browser->loader);
	int64_t now = clock_ns(CLOCK_MONOTONIC), took = now - browser->loader.started_ns;
	struct view *view = browser->loading;

	if (load.result == -ECANCELED)
		return 0;
	/* While systemd recreates the socket, its permissions may be wrong for a moment. */
	if (load.result == -ENOTCONN || load.result == -EACCES) {
		browser->outage = load.error;
		browser->retry_ns = now + RETRY_NS;
		return 0;
	}
	browser->outage = (struct error){ 0 };
	if (!view) {
		browser->timeline.loaded_ns = now;
		browser->timeline.took_ns = took;
		timeline_take(&browser->timeline, load.page.json);
		return 0;
	}
	if (load.result < 0 && show_failure(&load) < 0)
		return -ENOMEM;
	if (pager_set_page(&view->pager, &load.page) < 0)
		return -ENOMEM;
	if (view->kind == VIEW_ANNOTATE && !view->loaded_ns)
		pager_go_to_hottest(&view->pager);
	view->stale = false;
	view->loaded_ns = now;
	view->took_ns = took;
	return 0;
}

static int read_keys(struct browser *browser)
{
	wint_t key;
	int kind, r = 0;

	while (r == 0 && !browser->done && (kind = get_wch(&key)) != ERR)
		r = browser_key(browser, key, kind == KEY_CODE_YES);
	return r;
}

/* In milliseconds, or -1. While a load is under way the screen counts the time. */
static int time_to_sleep(const struct browser *browser)
{
	int64_t due = MIN(view_due(browser), timeline_due(browser));

	if (browser->loader.busy)
		return SHOW_LOADING_NS / NS_PER_MS;
	if (due == NEVER)
		return -1;
	return (int)CLAMP((due - clock_ns(CLOCK_MONOTONIC)) / NS_PER_MS + 1, 0, INT32_MAX);
}

static int run_once(struct browser *browser)
{
	struct pollfd events[] = {
		{ .fd = STDIN_FILENO, .events = POLLIN },
		{ .fd = browser->terminal.signal_fd, .events = POLLIN },
		{ .fd = browser->loader.done_fd, .events = POLLIN },
	};
	int r = start_what_is_due(browser), ending;

	if (r < 0)
		return r;
	browser_draw(browser);
	if (poll(events, ARRAY_SIZE(events), time_to_sleep(browser)) < 0 && errno != EINTR)
		return -errno;
	ending = events[0].revents & ~POLLIN ? SIGHUP : terminal_signals(&browser->terminal);
	if (ending)
		return 128 + ending;
	if (events[2].revents)
		r = finish_load(browser);
	return r < 0 ? r : read_keys(browser);
}

/* `top --live` hands over its own options. */
static int take_top_options(struct view *view, const struct cli *cli)
{
	json_auto_t *keys = cli_list(cli, "sort", "dso,symbol");

	view->grouping[0] = '\0';
	json_join(view->grouping, sizeof(view->grouping), keys);
	view->children = cli_flag(cli, "children");
	return keys ? 0 : -ENOMEM;
}

static int open_tabs(struct browser *browser, const struct cli *cli)
{
	const char *signal = json_text(cli->query, "signal");
	struct view *flat;

	for (enum view_kind tab = 0; tab < TAB_COUNT; tab++) {
		browser->tabs[tab] = view_new(tab, cli->query, "", "");
		if (!browser->tabs[tab])
			return -ENOMEM;
	}
	/* Waits and locks have tabs of their own. The first tab shows any other signal. */
	if (streq(signal, "waits") || streq(signal, "locks")) {
		json_object_del(browser->tabs[VIEW_TOP]->filter, "signal");
		browser->tab = streq(signal, "waits") ? VIEW_WAITS : VIEW_LOCKS;
	}
	if (browser->tab != VIEW_TOP && cli_flag(cli, "live")) {
		flat = view_new(VIEW_TOP, cli->query, "top", "");
		if (!flat)
			return -ENOMEM;
		flat->under = browser_view(browser);
		browser->tabs[browser->tab] = flat;
	}
	return browser_view(browser)->kind == VIEW_TOP
		       ? take_top_options(browser_view(browser), cli)
		       : 0;
}

/* Unless the command line asks for something else, the browser opens on any incidents there are. */
static bool opens_on_incidents(struct cli *cli)
{
	json_auto_t *reply = NULL;
	struct error ignored;

	return !json_object_size(cli->query) && !cli_flag(cli, "live") &&
	       client_call(cli->client, "io.profd.incidents.Incidents", NULL, &reply, &ignored) >=
		       0 &&
	       json_u64(reply, "row_count");
}

/* The daemon knows when a run began and ended. */
static int ask_for_window_of_run(struct cli *cli, struct error *error)
{
	json_auto_t *reply = NULL;
	int r = cli_query(cli, "io.profd.profile.Top",
			  json_pack("{s[s] si}", "sort", "run", "limit", 1), &reply, error);
	int64_t since = time_from_rfc3339(json_text(reply, "since"));
	int64_t until = time_from_rfc3339(json_text(reply, "until"));

	if (r < 0 || since >= until)
		return r;
	return json_object_update_new(cli->query,
				      json_pack("{sI sI}", "since_ns", (json_int_t)since,
						"until_ns", (json_int_t)until)) < 0
		       ? -ENOMEM
		       : 0;
}

static int browse(struct browser *browser, const struct cli *cli, struct error *error)
{
	int r = terminal_open(&browser->terminal, error);

	if (r == 0)
		r = loader_open(&browser->loader, cli);
	while (r == 0 && !browser->done)
		r = run_once(browser);
	terminal_close(&browser->terminal);
	loader_close(&browser->loader);
	return r;
}

int browser_run(struct cli *cli, struct error *error)
{
	struct browser browser = { .timeline.stale = true };
	json_auto_t *status = NULL;
	int r;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(error, -EINVAL, "the browser needs a terminal; use 'profctl top'");
	r = client_call(cli->client, "io.profd.daemon.Status", NULL, &status, error);
	if (r == 0 && json_object_get(cli->query, "run") &&
	    !json_object_get(cli->query, "since_ns"))
		r = ask_for_window_of_run(cli, error);
	if (r < 0)
		return r;
	browser.window = window_from(cli->query, status, !client_socket(cli->client));
	r = open_tabs(&browser, cli);
	if (opens_on_incidents(cli))
		browser.tab = VIEW_INCIDENTS;
	if (r == 0)
		r = browse(&browser, cli, error);
	for (size_t i = 0; i < TAB_COUNT; i++)
		view_free(browser.tabs[i]);
	timeline_free(&browser.timeline);
	return r;
}
