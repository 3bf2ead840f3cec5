/* The flat profile: the signal by sort key, in each group itself and in all that it calls. */
#pragma once

#include "daemon/query/groups.h"

struct top_request {
	label_mask keys; /* 0: by DSO and symbol. */
	bool children;	 /* Rank by all that a function calls, and not by the function alone. */
	size_t limit;
};

struct top_row {
	struct group group;
	uint64_t samples, self;
	uint64_t children; /* Includes `self`. */
	bool kernel;	   /* All of it is the kernel's. */

	uint32_t counted; /* The number of the last sample that added to `children`. */
	uint64_t order;	  /* Breaks ties: the row's first sample, and its position in that. */
};

struct top {
	struct groups groups;
	struct sample_totals total;
	ARRAY(struct top_row) rows; /* The heaviest first. */
	size_t row_count;	    /* Before the limit. */
};

int query_top(struct query *query, const struct top_request *request, struct top *top,
	      struct error *error);
