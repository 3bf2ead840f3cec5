/* The machine's figures over time. Filters do not apply: these are of the whole machine. */
#pragma once

#include "daemon/model/figures.h"
#include "daemon/query/slices.h"

struct machine_request {
	const char *group; /* Only the figures of this group; NULL for all. */
	struct slice_request slices;
};

/* One figure, of the machine or of one device. */
struct machine_series {
	enum figure_id figure;
	uint32_t device, detail; /* As in `struct device`; 0 for the machine itself. */
	double value;		 /* Over the whole window. Of a level, the latest. */
	double low, peak;	 /* The least and the most of any one interval that was read. */
	double weight;		 /* What the value was divided by: for a latency, the requests. */
	int64_t peak_ns;	 /* The start of the interval that had the peak. */
	double *values;		 /* One for each slice; NAN where there is none. */
};

struct machine_history {
	struct slicing slicing;
	/* In the order of their ids, with the figures of one device together, the busiest first. */
	ARRAY(struct machine_series) series;
};

/* A figure that has no value anywhere in the window has no series. */
int query_machine(struct query *query, const struct machine_request *request,
		  struct machine_history *history, struct error *error);
