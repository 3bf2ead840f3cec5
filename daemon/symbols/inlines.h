/*
 * Looks up in DWARF which functions were inlined at the offsets of frames. Answers are cached in
 * memory for each user apart, since each may read other files. Any thread.
 */
#pragma once

#include "daemon/symbols/frames.h"
#include "lib/inlined.h"

struct symbols;
struct inline_cache;

/* NULL: out of memory. */
struct inline_cache *inline_cache_new(size_t limit_bytes);
/* Accepts NULL. */
void inline_cache_free(struct inline_cache *cache);
/* Forgets what nobody has asked for lately. */
void inline_cache_tidy(struct inline_cache *cache);

/* The lookups for one purpose, which share an opener and a deadline. */
struct inline_lookup {
	struct symbols *symbols;
	const struct credentials *asker; /* Files are read with these. It may change. */
	struct helper helper;
	int64_t started_ns, deadline_ns;
};

/* The deadline is `most_ns` from now, or the configured timeout if that is sooner. */
struct inline_lookup inline_lookup_start(struct symbols *symbols, const struct credentials *asker,
					 bool for_query, int64_t most_ns);
/* Serves as a cleanup. */
void inline_lookup_end(struct inline_lookup *lookup);

/* False if it is plain without a lookup that an object has no DWARF, as a stripped file has not. */
static inline bool may_have_inlines(const struct object *object)
{
	return !object->problem && (object->kind == OBJECT_FILE || object->kind == OBJECT_KERNEL);
}

/*
 * 0 if the asker can read DWARF of an object, which takes no parsing of it. -ENODATA if it has
 * none. Any other failure, such as HELPER_GONE or -EACCES, means that it may have had some.
 */
int inline_lookup_probe(struct inline_lookup *lookup, struct dict *dict, uint32_t object);
/*
 * After a probe that succeeded: adds the frames that the table lacks, but for those whose split
 * DWARF is missing. It fails in the same ways.
 */
int inline_lookup_frames(struct inline_lookup *lookup, const struct object_frames *frames,
			 struct inline_table *table);
