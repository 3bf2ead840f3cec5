/* The daemon's view of the table of sampled pages. Programs change it at any time. */
#pragma once

#include <stdatomic.h>

#include "include/bpf/memory.h"
#include "lib/util.h"

struct page_table {
	_Atomic uint64_t *slots;
	struct page_sample *samples;
	size_t size;
};

/* False if a program has changed the slot since `old` was read. */
static inline bool page_table_change(const struct page_table *table, size_t number, uint64_t old,
				     uint64_t changed)
{
	return atomic_compare_exchange_strong(&table->slots[number], &old, changed);
}

/*
 * Makes room for new samples, if it is short, without changing any stack's total. Returns how many
 * samples had to be forgotten all the same, or -ENOMEM. Their memory then counts as held for good.
 */
ssize_t page_table_thin(const struct page_table *table, uint64_t *random_state);
