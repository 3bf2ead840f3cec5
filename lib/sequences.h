/* Sorts sequences of numbers, such as stacks, as a dictionary sorts words. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sequence {
	const uint32_t *numbers;
	uint32_t length;
	uint32_t id;  /* It must be unique, and orders equal sequences. */
	uint64_t key; /* For the sort's own use. */
};

struct sequence_order {
	bool from_end;	       /* The last number counts most. */
	const uint32_t *ranks; /* What each number counts as. NULL: as itself. */
};

/* Stacks begin alike for many frames. qsort() would read those in each comparison, and this once.
 */
void sequences_sort(struct sequence *items, size_t count, struct sequence_order order);
