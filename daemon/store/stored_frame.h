/* A frame as it is stored: numbers that refer to the `objects` and `names` tables. */
#pragma once

#include "lib/vec.h"

struct stored_frame {
	uint32_t object;   /* A row of `objects`. With 0, `offset` is FRAME_UNKNOWN or its like. */
	uint32_t function; /* Its number among the object's names, from 1. 0: not known. */
	uint64_t offset;   /* From the start of the function, or else of the object. */
};

#define MAX_OBJECT_ID INT32_MAX
/* Set in `function` for a managed frame, so that roll-ups can tell without reading names. */
#define FUNCTION_MANAGED (1U << 30)
/* The offset, with no function, that stands for the rare leaves of an object. */
#define OFFSET_OTHER ((uint64_t)INT64_MAX)

struct stored_frames {
	VEC(struct stored_frame) list;
};
