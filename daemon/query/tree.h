/* The tree of a function's callers or callees. */
#pragma once

#include "daemon/query/function.h"
#include "daemon/query/groups.h"

struct tree_request {
	const char *pattern, *dso; /* These three are as in `struct function_choice`. */
	bool merge;
	bool callees;
	double threshold;    /* The percentage of the root below which branches are pruned. */
	size_t depth, limit; /* 0: no limit. */
};

struct tree_row {
	struct location function;
	size_t depth;
	uint64_t samples, value, self;
	size_t pruned; /* If not 0, the row is no function, and sums this many small branches. */
	bool recursive;
};

struct tree {
	struct sample_totals total;
	struct function_choice function;
	ARRAY(struct tree_row) rows; /* Depth first. None if the function is ambiguous. */
	size_t row_count;	     /* Before the limit. */
};

int query_tree(struct query *query, const struct tree_request *request, struct tree *tree,
	       struct error *error);
