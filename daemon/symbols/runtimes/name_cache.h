/*
 * The names of managed frames, by managed_key(). When the newer of two generations is full it
 * replaces the older, and using an entry moves it to the newer. A zeroed cache with a `limit` is
 * empty.
 */
#pragma once

#include "daemon/symbols/runtimes/protocol.h"
#include "lib/dict.h"
#include "lib/u64map.h"

#define INLINED_MAX 64

struct source_frame {
	const char *name, *file;
	uint32_t line;
};

struct name_cache {
	struct name_generation {
		struct dict *dict;
		struct u64map lists; /* Each is a name, a file and a line for every frame. */
	} newer, older;
	size_t limit;
	int64_t newer_since_ns;
};

void name_cache_free(struct name_cache *cache);
/* Leaves out an answer that is not well formed. */
void name_cache_add(struct name_cache *cache, uint64_t key, const struct reader_answer *answer);
/* Gives `key` the function that `from` has, if it has just one, without a line. */
void name_cache_copy_function(struct name_cache *cache, uint64_t key, uint64_t from);
/* This counts as a use. */
bool name_cache_has(struct name_cache *cache, uint64_t key);
/* The number of frames, or -ENOENT. Their strings last until the next name_cache_age(). */
int name_cache_get(struct name_cache *cache, uint64_t key,
		   struct source_frame ret[static INLINED_MAX]);
/* Starts a new generation if the newer is full or old. */
void name_cache_age(struct name_cache *cache);
