/* Moves and resizes the window. */
#include "cli/tui/window.h"

#include "lib/units.h"

#define DEFAULT_LENGTH_NS (5 * NS_PER_MIN)

int64_t window_limit(const struct window *window)
{
	return window->collecting ? clock_ns(CLOCK_REALTIME) : window->newest_ns;
}

int64_t window_until(const struct window *window)
{
	return window->live ? window_limit(window) : window->until_ns;
}

struct window window_from(const json_t *query, const json_t *status, bool file)
{
	const json_t *store = json_object_get(status, "store");
	struct window window = {
		.collecting = json_flag(status, "collecting"),
		.interval_ns = json_i64(status, "interval_ns") ?: 10 * NS_PER_SEC,
		.oldest_ns = json_i64(store, "since_ns"),
		.newest_ns = json_i64(store, "until_ns") ?: clock_ns(CLOCK_REALTIME),
	};
	int64_t since;

	window.until_ns = json_i64(query, "until_ns") ?: window_limit(&window);
	window.live = window.collecting && !json_object_get(query, "until_ns");
	if (json_object_get(query, "since_ns"))
		since = json_i64(query, "since_ns");
	else
		since = file ? window.oldest_ns : -1;
	window.length_ns =
		since >= 0 && since < window.until_ns ? window.until_ns - since : DEFAULT_LENGTH_NS;
	/* A sliding window would lose the start of the run. */
	window.live &= !json_object_get(query, "run");
	return window;
}

void window_move_to(struct window *window, int64_t until_ns)
{
	int64_t limit = window_limit(window);

	/* It stops short at an edge of an interval, lest it share that with the next window. */
	if (until_ns < limit && window->length_ns >= 2 * window->interval_ns)
		until_ns = until_ns < window_until(window)
				   ? roundup(until_ns, window->interval_ns)
				   : until_ns - until_ns % window->interval_ns;
	window->until_ns = MIN(MAX(until_ns, window->length_ns), limit);
	window->live = window->collecting && until_ns >= limit;
}

void window_show(struct window *window, int64_t since_ns, int64_t until_ns)
{
	window->length_ns = MAX(until_ns - since_ns, window->interval_ns);
	window->until_ns = MIN(until_ns, window_limit(window));
	window->live = false;
}

int64_t round_length(int64_t ns, int direction)
{
	static const int64_t seconds[] = { 10,	   30,	   60,	    120,    300,   600,
					   1800,   3600,   7200,    21600,  43200, 86400,
					   172800, 604800, 1209600, 2419200 };

	for (size_t i = 0; i < ARRAY_SIZE(seconds); i++) {
		int64_t length =
			seconds[direction > 0 ? i : ARRAY_SIZE(seconds) - 1 - i] * NS_PER_SEC;

		if ((length - ns) * direction > ns / 50)
			return length;
	}
	return ns;
}

void window_resize(struct window *window, int direction)
{
	int64_t before = window->length_ns;

	window->length_ns = round_length(before, direction);
	/* A window that ends at the latest time stays there. Any other keeps its middle. */
	if (window_until(window) < window_limit(window) && !window->live)
		window_move_to(window, window->until_ns + (window->length_ns - before) / 2);
}

void window_toggle_live(struct window *window)
{
	window->until_ns = window_limit(window);
	window->live = window->collecting && !window->live;
}

int window_put(const struct window *window, json_t *query)
{
	int64_t until = window_until(window);

	json_object_del(query, "until_ns");
	if (json_put(query, "since_ns", json_integer(MAX(until - window->length_ns, 0))) < 0)
		return -ENOMEM;
	return window->live ? 0 : json_put(query, "until_ns", json_integer(until));
}
