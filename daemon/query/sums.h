/* A window's matching samples, summed by label set and stack: where every profile view starts. */
#pragma once

#include "daemon/query/scan.h"

/* Values are in the signal's unit. */
struct sample_totals {
	uint64_t count, value;
	uint64_t kernel; /* The part of `value` that was sampled in the kernel. */
	uint64_t all;	 /* The value of all samples, whether they matched or not. */
};

/* The first members of a `struct sample`. */
struct sample_key {
	uint32_t labels, stack;
};

/* Zero it, and set the first members. */
struct sums {
	struct query *query;
	enum signal_kind signal;
	label_mask labels;	   /* The labels that the rows keep. */
	int64_t step_ns;	   /* As in `struct scan`. */
	struct estimate *estimate; /* As in `struct summing`. The scan is then `coarse` too. */
	bool labels_only;	   /* The rows keep no stacks. */
	bool no_kernel_total; /* `total.kernel` is not wanted, which saves a look at each stack. */
	/*
	 * For a caller that can work through a window in parts, and keeps no stack's id. Whenever
	 * the stacks take much memory, sums_scan() calls this, and then forgets the rows and all
	 * stacks.
	 */
	int (*take_batch)(void *data);
	void *batch_data;

	TABLE(struct sample) rows; /* Each (labels, stack) once. */
	struct sample_totals total;
	ARRAY(uint32_t) by_stack;
};

/* Adds one interval's matching samples. */
int sums_add(struct sums *sums, const struct interval *interval);
/* Adds those of the whole window. */
int sums_scan(struct sums *sums, enum detail detail, struct error *error);
/*
 * Leaves about `rows` of the light rows, each of which also stands for the ones dropped before it.
 * The totals and the heavy rows stay. Returns whether any was dropped. Nothing may be added after.
 */
bool sums_thin(struct sums *sums, size_t rows);
/* Empties it, and gives its memory back. */
void sums_clear(struct sums *sums);

/* For qsort(), on samples or on rows that begin with one: the largest value first. */
int compare_samples(const void *left, const void *right);
