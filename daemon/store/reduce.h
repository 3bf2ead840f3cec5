/*
 * Makes the table of a roll-up fit its quota, keeping every total. A roll-up reads no names, so its
 * dictionary has no objects, and each of its frames only holds the numbers of a stored frame.
 */
#pragma once

#include "daemon/store/stored_frame.h"
#include "daemon/store/table.h"

struct quota {
	size_t rows;	    /* Told apart by labels and leaf. Rows that keep a stack come on top. */
	size_t stack_bytes; /* About what the callers may take in the store. */
	size_t calls;	    /* For each probe. */
	bool keep_labels;   /* Leaves go before labels do. */
};

/* For `unpacker.frame_of`, with the dictionary as its data. */
int64_t rollup_frame_add(void *dict, const struct stored_frame *stored);
struct stored_frame rollup_frame_stored(const struct dict *dict, uint32_t id);

/* Merges equal rows, then gives up the least that it must. 1 if it gave up anything. */
int table_reduce(struct table *table, const struct quota *quota);
