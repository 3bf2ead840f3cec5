/* Saves objects, numbers their functions, and appends the new ones to their pages of names. */
#pragma once

#include "daemon/store/names.h"
#include "lib/u64map.h"

/* The functions of the objects that were written lately, so that pages need not be read again. */
struct function_cache {
	VEC(struct cached_object) list;
	struct u64map
		positions; /* In `list`, by id. It is brought up to date before each search. */
	int64_t now_ns;	   /* The end of the last interval that was saved. */
};

/* Forgets the objects not used lately, and more until the rest fit. After a rollback, pass 0. */
void function_cache_trim(struct function_cache *cache, size_t bytes);

/* Saves the objects and names of a dictionary, and fills in `stored` for each of its frames. */
int names_save(struct catalog *catalog, struct function_cache *cache, const struct dict *dict,
	       const struct entry *entry, struct stored_frame *stored);

struct frames_to_save {
	const struct dict *dict;
	const uint32_t *ids;
	size_t count;
	struct stored_frame *stored; /* Is filled in, by id. */
};

/* The same for some frames that belong to one stored object, which has `functions` so far. */
int names_save_frames(struct catalog *catalog, struct function_cache *cache, uint32_t object,
		      uint32_t functions, const struct frames_to_save *frames);
