/*
 * Cuts a window into slices, which lie on multiples of their length. An interval that crosses from
 * one into the next is shared between them by time, and totals stay exact.
 */
#pragma once

#include "daemon/query/scan.h"

/* Any member may be 0, for its default. */
struct slice_request {
	int64_t step_ns;   /* The length of a slice. By default it is a round one, */
	size_t count;	   /* which gives about this many. */
	bool whole_window; /* Span all that was asked for, and not only what was recorded. */
};

struct slicing {
	int64_t since_ns, step_ns;
	size_t count;
};

/* The part of an interval that lies in one slice, as distances from the interval's start. */
struct portion {
	size_t slice;
	uint64_t from, to, length;
};

/*
 * Makes a first pass with `scan`, which should ask for no parts and may lack `each`, and sets its
 * `step_ns` for the second.
 */
int slicing_plan(struct query *query, const struct slice_request *request, struct scan *scan,
		 struct slicing *ret, struct error *error);
/* Steps through the portions of an interval, starting from a zeroed one. False after the last. */
bool slicing_next(const struct slicing *slicing, const struct interval *interval,
		  struct portion *portion);

/* The part of `value` that comes before `at`, if it is spread evenly over `length`. */
static inline uint64_t up_to(uint64_t value, uint64_t at, uint64_t length)
{
	return (uint64_t)(((unsigned __int128)value * at + length / 2) / length);
}

static inline uint64_t share_of(const struct portion *portion, uint64_t value)
{
	if (portion->to - portion->from == portion->length)
		return value;
	return up_to(value, portion->to, portion->length) -
	       up_to(value, portion->from, portion->length);
}
