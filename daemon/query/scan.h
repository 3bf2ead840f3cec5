/*
 * Reads a query's window, and records in `query->seen` what it held. The caller filters the rows:
 *
 *	static int add_interval(void *data, const struct interval *interval)
 *	{
 *		vec_foreach(sample, &interval->samples[SIGNAL_WAITS])
 *			if (query_match_sample(query, SIGNAL_WAITS, sample))
 *				add(query_keep_labels(query, sample->labels, by), sample);
 *	}
 *	query_scan(query, &(struct scan){ .parts = PART_SAMPLES(SIGNAL_WAITS), .labels = by,
 *					  .each = add_interval, .data = ... }, error);
 */
#pragma once

#include "daemon/query/filter.h"

/*
 * Set `parts`, `detail`, `each` and `data`, and if need be `step_ns` and the `labels` that you
 * group by. Checks the limits at each interval. Losses and notices that concern the parts count
 * once, however often those are scanned.
 */
int query_scan(struct query *query, const struct scan *asked, struct error *error);
/* Reads the scan's own span into the query's dictionary, and records nothing. */
int query_read(struct query *query, struct scan *scan, struct error *error);
/* The start of the oldest interval that the query can read and the end of the newest, or zeros. */
void query_reach(const struct query *query, int64_t *ret_since_ns, int64_t *ret_until_ns);
/* With a filter on a run, narrows the ends of the window that were not given to those of the run.
 */
int query_fit_to_run(struct query *query, struct error *error);
