/* Sums, for each file, the samples that have a frame of it with no name. */
#pragma once

#include "daemon/query/sums.h"

struct unnamed_row {
	/* Objects that differ only in their keys, such as one program's processes, make one row. */
	struct unnamed_key {
		uint32_t name, path, build_id, problem;
	} key;
	uint32_t object;
	uint64_t samples, self;	      /* Taken in such a frame. */
	uint64_t stacks;	      /* With such a frame anywhere on the stack. */
	const struct sample *counted; /* The last one that added to `stacks`. */
};

struct unnamed {
	struct sample_totals total;
	uint64_t self;
	uint64_t functions; /* With a managed frame whose function could not be named. */
	TABLE(struct unnamed_row) rows; /* The heaviest first. */
};

int query_unnamed(struct query *query, struct unnamed *unnamed, struct error *error);
