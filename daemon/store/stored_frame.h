/* A frame as it is stored: numbers that refer to the `objects` and `names` tables. */
#pragma once

#include "daemon/store/leaf.h"
#include "lib/vec.h"

struct stored_frame {
	uint32_t object;   /* A row of `objects`. With 0, `offset` is FRAME_UNKNOWN or its like. */
	uint32_t function; /* Its number among the object's names, from 1. 0: not known. */
	uint64_t offset;   /* From the start of the function, or else of the object. */
	bool in_runtime;   /* As dict_frame_is_runtime(). For packing only: `objects` keeps this. */
};

#define MAX_OBJECT_ID INT32_MAX
/* Set in `function` for a managed frame, so that roll-ups can tell without reading names. */
#define FUNCTION_MANAGED (1U << 30)
/* The offset, with no function, that stands for the rare leaves of an object. */
#define OFFSET_OTHER ((uint64_t)INT64_MAX)

static inline enum frame_role stored_frame_role(struct stored_frame frame)
{
	if (frame.function & FUNCTION_MANAGED)
		return ROLE_MANAGED;
	return frame.in_runtime ? ROLE_RUNTIME : ROLE_NATIVE;
}

struct stored_frames {
	VEC(struct stored_frame) list;
};
