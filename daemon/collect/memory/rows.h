/* Turns what has happened to the sampled pages into an interval's gains and releases. */
#pragma once

#include "daemon/collect/memory/pagemap.h"
#include "daemon/collect/memory/table.h"
#include "daemon/collect/stacks/stacks.h"

/* Set the first three, and zero the rest. */
struct memory_rows {
	struct collect *collect;
	struct stacks *stacks;
	struct pagemap *pagemap;

	int64_t renewed_ns; /* When the names of all held stacks were last used. */
	uint64_t intervals;
	uint64_t held_samples, held_bytes; /* As of the last drain. */
};

int memory_rows_drain(struct memory_rows *rows, const struct page_table *table,
		      struct interval *interval);
/* Keeps the stacks of the table known through a drain that reads nothing. */
void memory_rows_keep(struct memory_rows *rows, const struct page_table *table);
