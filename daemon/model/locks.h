/*
 * What the locks collector leaves for the enrich stage, which needs symbols to finish a wait's
 * labels. It is kept out of the dictionary, so that no address can reach the store.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One for each sample of the locks signal that has a stack, the longest first. */
struct raw_lock {
	uint32_t sample;		     /* Its index. */
	uint32_t first_timing, timing_count; /* Its rows of `lock_timings`. */
	uint32_t belongs_to;		     /* A string such as "make[812]" or "CPU 3", or 0. */
	uint64_t address;		     /* 0 if the sample is of several locks. */
	bool folded;			     /* It is past the number of locks told apart. */
};
