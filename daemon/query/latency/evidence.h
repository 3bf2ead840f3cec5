/* Collects what was timed and sampled inside one watched call. */
#pragma once

#include "daemon/query/latency/latency.h"

/* Beside the values of `enum time_part`, for times that are measured and not sampled. */
#define TIME_IN_LOCKS TIME_PART_COUNT
#define TIME_EXACT (TIME_PART_COUNT + 1)

#define LOCK_LABELS (LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_TYPE) | LABEL_BIT(LABEL_CALLER))

struct share {
	struct share_key {
		uint32_t part;
		uint32_t name, detail; /* What these are depends on the list. */
	} key;
	uint64_t count, ns;
	uint64_t split_ns; /* Timings only. */
};

/* Sums by key. A zeroed one is empty. */
struct shares {
	TABLE(struct share) list;
};

struct evidence {
	struct latency latency;
	struct share sampled[TIME_PART_COUNT];
	struct shares stacks; /* Name: the cause. Detail: the stack. */
	struct shares causes;
	struct shares nested; /* Name: the path from the call, as in LABEL_DURING. */
	struct shares locks;  /* Name: a set of the LOCK_LABELS. */
	struct shares within, comms, fields;
	uint64_t recursive_calls;

	ARRAY(struct role) roles;	 /* By label set. */
	ARRAY(struct share) open_nested; /* In flight at the end of the latest interval. */
};

int evidence_gather(struct query *query, const char *name, uint64_t slower_than_ns,
		    struct evidence *evidence, struct error *error);

/* Adds to the share that has the same key. */
int shares_add(struct query *query, struct shares *shares, const struct share *share);
