/* Adds intervals up, and copies them from one dictionary to another on the way. */
#pragma once

#include "daemon/store/store.h"

#define ALL_PARTS UINT32_MAX

struct merge_options {
	table_mask parts;   /* As in `struct scan`. */
	enum detail detail; /* Likewise. */
	size_t slowest;	    /* How many finished calls to keep whole for each probe. */
	/* Those of the whole interval, or NULL if more parts will come. See `struct interval`. */
	const struct u64map *call_buckets;
};

/*
 * Sets `to`, which has a dictionary and no rows, to the sum of consecutive intervals that share
 * another dictionary. Returns 0 or -ENOMEM; either way the caller frees the rows.
 */
int intervals_merge(struct interval *to, const struct interval *from, size_t count,
		    const struct merge_options *options);
