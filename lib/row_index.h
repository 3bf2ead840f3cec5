/*
 * A hash index over an array that the caller owns, for summing rows that have the same key. A row's
 * key is its first `key_size` bytes, which must include no padding. Unlike lib/intern.h it copies
 * no keys, and takes 8 to 16 bytes a row. A zeroed one is empty.
 */
#pragma once

#include "lib/hash.h"
#include "lib/util.h"

struct row_index {
	uint32_t *slots; /* A row's position + 1, or 0 if the slot is free. */
	size_t slot_count;
};

/* The caller's array as it is now. It may move between calls. */
struct row_array {
	const void *items;
	size_t row_size, key_size;
};

static inline void row_index_free(struct row_index *index)
{
	free(index->slots);
	*index = (struct row_index){ 0 };
}

/* The slot of the row with this key. If it holds 0, add such a row and store its position + 1. */
static inline uint32_t *row_index_slot(const struct row_index *index, struct row_array rows,
				       const void *key)
{
	size_t mask = index->slot_count - 1, at;
	uint64_t word;

	if (rows.key_size == sizeof(word))
		at = hash_u64(*(uint64_t *)memcpy(&word, key, sizeof(word))) & mask;
	else
		at = hash_bytes(key, rows.key_size) & mask;
	while (index->slots[at] &&
	       memcmp((const char *)rows.items + (index->slots[at] - 1) * rows.row_size, key,
		      rows.key_size) != 0)
		at = (at + 1) & mask;
	return &index->slots[at];
}

/* Makes room for `extra` rows beside the `count` that are in the index. 0 or -ENOMEM. */
static inline int row_index_reserve(struct row_index *index, struct row_array rows, size_t count,
				    size_t extra)
{
	struct row_index grown = { .slot_count = 16 };

	if (2 * (count + extra) < index->slot_count)
		return 0;
	while (grown.slot_count <= 2 * (count + extra))
		grown.slot_count *= 2;
	grown.slots =
		count + extra < UINT32_MAX ? calloc(grown.slot_count, sizeof(uint32_t)) : NULL;
	if (!grown.slots)
		return -ENOMEM;
	for (uint32_t row = 0; row < count; row++)
		*row_index_slot(&grown, rows, (const char *)rows.items + row * rows.row_size) =
			row + 1;
	row_index_free(index);
	*index = grown;
	return 0;
}
