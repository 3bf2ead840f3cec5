/* The timeline at the top of the screen: a range of time around the window, with that marked. */
#pragma once

#include "cli/tui/loader.h"
#include "cli/tui/view.h"
#include "cli/tui/window.h"

struct timeline {
	int64_t since_ns, until_ns;
	json_t *reply; /* The daemon's last answer, which may be for another range. */
	bool stale;
	int64_t loaded_ns, took_ns;
};

/* Fills a load that asks for the range around the window, in the view's signal or call. */
int timeline_prepare(struct timeline *timeline, const struct window *window,
		     const struct view *view, struct load *load);
/* Takes a reference to the answer. NULL leaves the timeline blank. */
void timeline_take(struct timeline *timeline, json_t *reply);
void timeline_free(struct timeline *timeline);

/* Returns the number of lines that it took. */
int timeline_draw(struct timeline *timeline, const struct window *window,
		  const struct terminal *terminal, int y);
