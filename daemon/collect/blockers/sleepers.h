/*
 * The threads that have rested since the last pass with nothing about them changed, as most do.
 * Passes meet threads in the order of their ids, so two short lists, read in order, tell these
 * apart without a cache miss for each. A zeroed one is empty.
 */
#pragma once

#include "include/bpf/blockers.h"
#include "lib/vec.h"

struct sleeper {
	uint32_t tid;
	bool skipped;  /* Its sighting has not been brought up to date in this pass. */
	uint64_t hash; /* Of its record. */
};

typedef VEC(struct sleeper) sleeper_list;

struct sleepers {
	sleeper_list last, current; /* Those of the last pass, and of this one so far. */
	size_t position;	    /* In `last`. */
};

/* With `forget`, no thread is skipped in this pass. */
void sleepers_begin_pass(struct sleepers *sleepers, bool forget);
/* Whether the last pass found the thread at rest in just this way. It is then added. */
bool sleepers_skip(struct sleepers *sleepers, const struct seen_thread *seen);
/* For a thread that is not held up. */
void sleepers_add(struct sleepers *sleepers, const struct seen_thread *seen);
void sleepers_free(struct sleepers *sleepers);
