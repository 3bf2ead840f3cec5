/*
 * A table as bytes, in two halves that are stored apart. The flat half has every row, with its
 * labels and innermost function. The deep half has the callers and the offsets.
 * docs/internals/store.md has the format.
 */
#pragma once

#include "daemon/store/blob.h"
#include "daemon/store/stored_frame.h"
#include "daemon/store/table.h"

enum half {
	HALF_FLAT,
	HALF_DEEP,
	HALF_COUNT
};

/* The flags of a flat half. */
#define FLAT_STACKS_DROPPED 1
#define FLAT_LEAVES_DROPPED 2
#define FLAT_HAS_MANAGED 4 /* It ends with a column of innermost managed functions. */
/* Each time counts from that of the row before, and only the first from the interval's start. */
#define FLAT_TIME_DELTAS 8

/* One frame in a table's tree of callers. Node 0 is the root, and is no frame. */
struct node {
	uint32_t frame, caller;
};

/* The most frames that the rows of one table may have between them. */
#define TABLE_MAX_FRAMES (64 * MIB)

/*
 * Packs and compresses a table. `stored` has an entry for each frame of its dictionary. A table
 * without stacks has no deep half. -E2BIG if the table is too large to be read back.
 */
int table_pack(const struct table *table, const struct stored_frame *stored,
	       struct blob_codec *codec, struct bytes ret[static HALF_COUNT]);
