/* Matches rows against a query's filter. Each label set and each object is examined only once. */
#pragma once

#include "daemon/query/patterns.h"
#include "daemon/query/query.h"
#include "include/bpf/buckets.h"

/* The labels that the filter looks at. */
label_mask query_filtered_labels(const struct query *query);
/* Whether the filter asks for anything, the hiding of idle waits aside. */
bool query_is_filtered(const struct query *query);
/* Whether query_match_sample() can be skipped for a signal. */
bool query_matches_all(const struct query *query, enum signal_kind signal);

/* Whether a query with `skip_unmatched` may need samples with these labels. It keeps nothing of
 * them. */
bool query_may_need(const void *query, uint32_t labels);
/* The filters that labels decide: pid, comm, cgroup, during and so on. For timings and calls. */
bool query_match_labels(struct query *query, uint32_t labels);
/*
 * The whole filter. An idle wait matches only with `all` or inside a watched call, and otherwise
 * adds to `seen.hidden_ns`.
 */
bool query_match_sample(struct query *query, enum signal_kind signal, const struct sample *sample);
/* Whether a caller belongs in a table under `kernel` and `dso`. */
bool query_match_frame(struct query *query, uint32_t frame);
/* Whether a frame's object matches `dso`, which must be set. */
bool query_match_dso(struct query *query, uint32_t frame);
/* Whether the sample was taken in the kernel. */
bool query_in_kernel(const struct query *query, const struct sample *sample);

/* The bucket that holds the limit counts as slow: a call of 101 ms is slower than 100 ms. */
static inline bool bucket_is_slow(uint32_t bucket, uint64_t slower_than_ns)
{
	return bucket < BUCKET_COUNT && bucket_high(bucket) >= slower_than_ns;
}
