/*
 * Functions that the compiler inlined. They are not sampled or stored as frames: a table says which
 * ones hold each offset of an object, and a query puts them into its stacks.
 */
#pragma once

#include "lib/dict.h"
#include "lib/u64map.h"

/* Calls that are inlined deeper than this count as the one that holds them. */
#define INLINE_DEPTH_MAX 100

/* The inlined calls at one offset, outermost first. */
struct inline_chain {
	const char *names[INLINE_DEPTH_MAX];
	size_t depth;
};

/* Some offsets of one object. A zeroed one is empty. */
struct inline_table {
	struct intern names;
	struct intern chains;	 /* Each is an array of the numbers of its names, as uint32_t. */
	struct u64map by_offset; /* Has the number of a chain, which may be empty. */
};

int inline_table_set(struct inline_table *table, uint64_t offset, const struct inline_chain *chain);
/* False if the table does not know the offset. The names are borrowed from it. */
bool inline_table_get(const struct inline_table *table, uint64_t offset, struct inline_chain *ret);
/* Memory in use. */
size_t inline_table_bytes(const struct inline_table *table);
/* Leaves the table empty and usable. */
void inline_table_free(struct inline_table *table);

/*
 * In a stack, an inlined frame comes before the frame that holds it, and is in the same object. It
 * has a name but no place in the code, so all calls of one function are one frame.
 */
#define START_INLINED UINT64_MAX

uint32_t dict_add_inlined_frame(struct dict *dict, uint32_t object, const char *name);

static inline bool dict_frame_is_inlined(const struct dict *dict, uint32_t frame)
{
	return dict_frame(dict, frame)->start == START_INLINED;
}

/* What follows the name of an inlined function, where there is no other way to mark it. */
#define INLINED_MARK " (inlined)"

/* How many frames, from the first, are at one place in the code: inlined ones and their holder. */
static inline size_t frames_at_one_place(const struct dict *dict, const uint32_t *frames,
					 size_t depth)
{
	size_t count = 1;

	while (count < depth && dict_frame_is_inlined(dict, frames[count - 1]))
		count++;
	return count;
}
