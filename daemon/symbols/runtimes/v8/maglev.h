/*
 * In V8 13 the Maglev compiler records no positions. But at each call it records which of the
 * interpreter's frames to rebuild if the code is thrown away, and those are the inlined functions.
 */
#pragma once

#include "daemon/symbols/runtimes/v8/heap.h"

struct maglev_frame {
	int64_t literal; /* The function, among the literals of the deoptimization data. */
	int64_t bytecode_offset;
};

/* The frames at the call that returns to an offset, outermost first. 0 if there is no such call. */
size_t v8_maglev_frames(const struct v8_heap *heap, uint64_t code, uint64_t return_offset,
			struct maglev_frame *frames, size_t limit);
/* The same, from the record that starts at `start`, which is less than `size`. */
size_t v8_read_translation(const uint8_t *bytes, size_t size, size_t start,
			   struct maglev_frame *frames, size_t limit);
