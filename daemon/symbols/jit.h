/*
 * Names for code in anonymous memory, from the perf maps that JITs write. Any thread.
 *
 * Nobody may learn where another user's process has its code. So the offset of such a frame is its
 * address plus a secret number, the shift, which differs from process to process.
 */
#pragma once

#include "daemon/symbols/frames.h"

struct jit;

int jit_new(struct helpers *helpers, struct jit **ret);
/* The helpers have been cancelled. */
void jit_free(struct jit *jit);

void jit_seen(struct jit *jit, const struct code_mapping *mapping);
/*
 * Names the frames of an object whose key ends in generation 0. With `fresh`, it first turns their
 * addresses into offsets, and it moves those at addresses that have been used again to objects of
 * later generations, since the store has one name for each offset. The deadline is on the monotonic
 * clock.
 */
void jit_name(struct jit *jit, uint64_t id, const struct object_frames *frames, bool fresh,
	      int64_t deadline_ns);
/* Looks for maps that came late, and forgets idle processes. Does not block. */
void jit_tidy(struct jit *jit);
/* The id of a process that was stored without names and has a map now, or 0. */
uint64_t jit_next_late(struct jit *jit);
