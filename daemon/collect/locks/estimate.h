/* Shares the waits that were only tallied out among the rows that describe others like them. */
#pragma once

#include "include/bpf/locks.h"
#include "lib/vec.h"

typedef VEC(struct lock_row) lock_row_list;

/*
 * Afterwards the rows' `count` and `ns` add up to the tallies' exactly, for each type and for each
 * lock that has a tally, and a row's buckets add up to its `count`. Waits that are like no row get
 * a new one, with a `hash` of 0 and only `wait.type` set. Free tallies are skipped.
 *
 * Returns how many waits were placed by estimate, or -ENOMEM.
 */
int64_t locks_estimate(lock_row_list *rows, const struct lock_tally *tallies, size_t tally_count);

/* Hands out a total in proportion to weights, in whole numbers that add up to it. */
struct shares {
	uint64_t left;
	double weight_left; /* Start with the sum of the weights. */
};

uint64_t shares_take(struct shares *shares, double weight);
