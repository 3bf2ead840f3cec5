/* Empties one side of the kernel's histograms into rows of an interval. */
#pragma once

#include "daemon/collect/latency/read/rows.h"

/* The calls of one probe. Under the governor, the timed ones also stand for the untimed. */
struct call_counts {
	uint64_t untimed;
	uint64_t timed, added; /* In the histograms, and in the rows so far. */
};

/* `calls` is by id, and has only `untimed` set. */
int histograms_drain(struct rows *rows, uint32_t which, struct interval *interval,
		     struct call_counts *calls);
