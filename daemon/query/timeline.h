/* A signal, or one call's latency, over time, in the slices that slices.h describes. */
#pragma once

#include "daemon/query/groups.h"

/* Any member may be 0, for its default. */
struct timeline_request {
	const char *call;  /* A watched call, in place of the query's signal. */
	label_mask keys;   /* A series for each group of these keys, */
	size_t series;	   /* but for only this many of the largest. */
	int64_t step_ns;   /* The length of a slice. By default it is a round one, */
	size_t slices;	   /* which gives about this many. */
	bool whole_window; /* Span all that was asked for, and not only what was recorded. */
};

struct slice {
	int64_t since_ns;
	uint64_t observed_ns; /* 0 in a gap. */
	uint64_t count, value;
	uint64_t *values; /* One for each series. */
	/* For a call only. */
	struct histogram latency;
	bool watched;
};

struct series {
	struct group group;
	uint64_t value;
	size_t others; /* If not 0, this is the last series, and sums this many groups. */
	uint32_t number, last_cell; /* While it is built. Numbers are in order of appearance. */
};

struct timeline {
	struct groups groups;
	struct sample_totals total;
	int64_t step_ns;
	ARRAY(struct slice) slices;
	TABLE(struct series) series; /* The largest first. */
};

int query_timeline(struct query *query, const struct timeline_request *request,
		   struct timeline *timeline, struct error *error);
