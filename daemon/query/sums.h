/* A window's matching samples, summed by label set and stack: where every profile view starts. */
#pragma once

#include "daemon/query/query.h"
#include "lib/units.h"

/* A zeroed one is empty. */
struct sums {
	VEC(struct sample) rows; /* Each (labels, stack) once. */
	uint32_t *slots;	 /* To the rows: by stack if no labels are kept, or hashed. */
	size_t slot_count;
	uint64_t count, ns;
	uint64_t kernel_ns; /* The part of `ns` that was sampled in the kernel. */
	uint64_t all_ns;    /* Whether it matched or not. */
};

/* Adds one interval's matching samples, keeping only the `labels`: the same in every call. */
int sums_add(struct query *query, struct sums *sums, const struct interval *interval,
	     enum signal_kind signal, label_mask labels);
/* The same for the whole window. */
int sums_scan(struct query *query, struct sums *sums, enum signal_kind signal, label_mask labels,
	      enum detail detail, struct error *error);
/* Empties it, and gives its memory back to the query's allowance. */
void sums_clear(struct query *query, struct sums *sums);
void sums_free(struct sums *sums);
/* Adds "signal", "samples" and "total_ns" to a reply, and explains a result with none. */
int sums_put_totals(struct query *query, const struct sums *sums, json_t *reply);
