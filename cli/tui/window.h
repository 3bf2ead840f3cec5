/* The window of time that the browser shows. */
#pragma once

#include "lib/json.h"

struct window {
	int64_t length_ns;
	int64_t until_ns;    /* Unless it is live. */
	bool live;	     /* It ends now, and moves with the clock. */
	int64_t interval_ns; /* Stored intervals end on multiples of this. */
	bool collecting;     /* If not, no window is live, and none ends after `newest_ns`. */
	int64_t oldest_ns, newest_ns; /* What the store held at the start. */
};

/* The window that the command line's Query asks for, given the daemon's status. */
struct window window_from(const json_t *query, const json_t *status, bool file);

/* The latest time that there can be anything about. */
int64_t window_limit(const struct window *window);
int64_t window_until(const struct window *window);

/* Makes it end there. One that would reach past the present becomes live. */
void window_move_to(struct window *window, int64_t until_ns);
/* Makes it that span, or the interval round it if it is shorter. */
void window_show(struct window *window, int64_t since_ns, int64_t until_ns);
/* The next longer (1) or shorter (-1) round length, from 10 s to 28 days; `ns` if there is none. */
int64_t round_length(int64_t ns, int direction);
void window_resize(struct window *window, int direction);
/* Pauses a live window. Any other jumps to the latest time, and becomes live. */
void window_toggle_live(struct window *window);

/* Sets "since_ns" and "until_ns". */
int window_put(const struct window *window, json_t *query);
