/* A mergeable histogram of durations, with exact count, sum and maximum. A zeroed one is empty. */
#pragma once

#include "include/bpf/buckets.h"
#include "lib/vec.h"

struct histogram_bucket {
	uint32_t bucket;
	uint64_t count, sum_ns;
};

struct histogram {
	VEC(struct histogram_bucket) buckets; /* Those in use, in rising order. */
	uint64_t count, sum_ns, max_ns;
};

/* Adds `count` events of one bucket. 0 or -ENOMEM. */
int histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count, uint64_t sum_ns,
		  uint64_t max_ns);
/* The nearest-rank quantile, for 0 < fraction <= 1. Zero if the histogram is empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
void histogram_free(struct histogram *histogram);
