/*
 * Tells memory that only grows from memory that jumps, levels off or comes and goes. It keeps a few
 * points at each of three scales of time, so that a fast leak is found soon and a slow one at all.
 */
#pragma once

#include "daemon/model/interval.h"

#define GROWTH_SCALES 3
#define GROWTH_POINTS 7

/* A zeroed one has seen nothing. */
struct growth {
	struct growth_scale {
		float bytes[GROWTH_POINTS]; /* The oldest first. */
		uint32_t count;
		int64_t open_ns; /* The time since the last point. */
		int64_t step_ns; /* That between the last two. */
	} scales[GROWTH_SCALES];
	/* The interval in which it began to rise after it had been level, and its size before. */
	int64_t rising_since_ns, level_for_ns;
	float rising_from, last;
	/* Its peak since it last gave much back; the one before that, and how much longer it
	 * counts. */
	float peak, former_peak;
	int64_t former_left_ns;
};

struct leak {
	int64_t since_ns, step_ns;
	double from_bytes;
};

/* `slot_ns` is the step of the finest scale. */
void growth_add(struct growth *growth, const struct interval *interval, double bytes,
		int64_t slot_ns);
/* Whether it has grown steadily up to `now_ns`, and by enough to matter. */
bool growth_is_leak(const struct growth *growth, int64_t now_ns, struct leak *ret);

/* Whether it has risen for as long as it has been seen. */
static inline bool growth_never_level(const struct growth *growth)
{
	return !growth->rising_since_ns;
}
