/*
 * Finishes the walks that BPF had to leave because a file's table was not loaded yet
 * (include/bpf/deferred.h). Until then, each has the frames so far in the cache of stacks.
 */
#pragma once

#include "daemon/collect/stacks/cache.h"
#include "include/bpf/deferred.h"
#include "lib/vec.h"

struct deferred_walk;

/* Zeroed but for the first five fields, it is empty. */
struct deferred_walks {
	struct stack_cache *cache;
	int tables_fd, pages_fd, runtimes_fd; /* The shared maps of those names, borrowed. */
	size_t limit_bytes;
	VEC(struct deferred_walk *) waiting;
	size_t bytes;
	int64_t tried_ns;
	uint64_t finished; /* Walks that came to the stack's first frame. */
};

/* If there is no room for the walk, its stack stays cut short. */
void deferred_add(struct deferred_walks *walks, const struct deferred_record *record, size_t size);
/* Takes each walk as far as the tables now allow, and puts the frames in the cache. */
void deferred_finish(struct deferred_walks *walks);
void deferred_free(struct deferred_walks *walks);
