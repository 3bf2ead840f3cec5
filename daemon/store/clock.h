/*
 * Keeps history in one piece when the wall clock is stepped. After a step back the new clock is
 * believed, and all history is shown that much earlier. A later step forward first undoes that, as
 * on a machine that boots in 1970; what is left of it is a gap, which makes nothing expire.
 */
#pragma once

#include "daemon/store/catalog.h"

struct store_clock {
	int64_t boot_ns;    /* The wall time of the boot, as it last seemed. */
	int64_t forward_ns; /* A step forward that no write has dealt with yet. */
	int64_t retention_ns;
};

/* Notes any step forward of the real clock since the last call. */
void clock_watch(struct store_clock *clock);
/* Gives an interval its times in the store, after all that is there. */
int clock_set_times(struct store_clock *clock, struct catalog *catalog,
		    const struct interval *interval, struct entry *entry);
/* Intervals that ended before this, in the store's time, are too old. */
int64_t clock_cutoff(const struct store_clock *clock, const struct catalog *catalog,
		     int64_t now_ns);
