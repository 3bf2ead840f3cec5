/* Notices on what keeps a profile from being read: missing names, interpreters, cut stacks. */
#pragma once

#include "daemon/query/sums.h"

/* A zeroed one is empty. */
struct hints {
	ARRAY(uint64_t) self; /* By frame. */
	uint64_t truncated;
};

/* Counts the rows, which may be one batch of several. */
int hints_count(struct hints *hints, const struct sums *sums, bool whole_stacks);
/* Adds the notices. `sums` has the totals. */
int hints_add(const struct hints *hints, const struct sums *sums);
