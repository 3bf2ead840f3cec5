/* The name, the file and the lines of a JavaScript function. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"
#include "daemon/symbols/runtimes/v8/heap.h"

#define V8_NO_POSITION (-1)

/*
 * Adds the frame for a position in the source of a SharedFunctionInfo; with V8_NO_POSITION, for its
 * start. A builtin that has no name adds none. False if the word is no such object.
 */
bool v8_add_function(const struct v8_heap *heap, uint64_t shared, int32_t position,
		     struct reader_answer *answer);
