/*
 * Where the time inside a watched call went. Timings give exact sums but no stacks, and the samples
 * taken inside the call give stacks but only estimates. So the samples of each part of the time
 * share out that part's exact length.
 */
#pragma once

#include "daemon/query/latency/evidence.h"

#define WHY_ENOUGH_SAMPLES 10

struct why {
	/* Its lists are sorted, and their sampled times are scaled to the exact ones. */
	struct evidence evidence;
	uint64_t part_ns[TIME_PART_COUNT], total_ns; /* With the calls in flight. */
	bool too_few_samples;
	/* The watched calls inside it, by path. Each is followed by those inside itself. */
	ARRAY(struct share) nested;
	uint32_t entry; /* The function in which the probe fires, if that is known. */
};

int query_why(struct query *query, const char *name, uint64_t slower_than_ns, struct why *why,
	      struct error *error);

/* Half of the 95% interval of a sampled share, in percent of the whole time. */
double why_margin(const struct why *why, const struct share *share);
/* The first frame of a stack that is inside the call, counted from the outermost. */
size_t why_call_frame(const struct why *why, uint32_t stack);
