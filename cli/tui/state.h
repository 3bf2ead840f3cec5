/* The terminal browser: its state, which keys.c changes and screen.c draws. */
#pragma once

#include "cli/tui/loader.h"
#include "cli/tui/timeline.h"
#include "cli/tui/view.h"

/* A line being typed at the foot of the screen. */
struct prompt {
	enum {
		PROMPT_NONE,
		PROMPT_SEARCH,
		PROMPT_TIME,
	} kind;
	char text[SEARCH_MAX];
};

struct browser {
	struct terminal terminal;
	struct loader loader;
	struct view *loading; /* The view that is being loaded; NULL for the timeline. */

	struct view *tabs[TAB_COUNT]; /* The uppermost view of each. */
	enum view_kind tab;
	struct window window;
	struct timeline timeline;

	struct prompt prompt;
	struct error hint;   /* Shown until the next key. */
	struct error outage; /* Why the daemon cannot be reached, while it cannot. */
	int64_t retry_ns;
	bool done;
};

static inline struct view *browser_view(const struct browser *browser)
{
	return browser->tabs[browser->tab];
}

/* Has the view on the screen and the timeline loaded again, and abandons what is being loaded. */
static inline void browser_reload(struct browser *browser)
{
	loader_cancel(&browser->loader);
	browser_view(browser)->stale = true;
	browser->timeline.stale = true;
}

/* How long a load may take before the screen says that it is waiting. */
#define SHOW_LOADING_NS (200 * NS_PER_MS)
