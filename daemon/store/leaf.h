/*
 * What a flat profile needs of a stack, and what a roll-up keeps of a rare one: the innermost
 * frame, and the innermost managed frame. If the first is a runtime's own, queries leave it out. So
 * if other native code, such as a C extension, called the runtime, that frame stands between the
 * two.
 */
#pragma once

#include "lib/util.h"

#define LEAF_FRAMES 3

struct leaf {
	uint32_t depth, frames[LEAF_FRAMES];
};

enum frame_role {
	ROLE_NATIVE,
	ROLE_RUNTIME,
	ROLE_MANAGED,
};

static inline struct leaf leaf_from_stack(const uint32_t *frames, size_t depth,
					  enum frame_role (*role)(const void *data, uint32_t frame),
					  const void *data)
{
	struct leaf leaf = { MIN(depth, 1), { depth ? frames[0] : 0 } };
	size_t shown = 0, managed = 0;

	while (managed < depth && role(data, frames[managed]) != ROLE_MANAGED)
		managed++;
	if (managed == 0 || managed == depth)
		return leaf;
	while (role(data, frames[shown]) == ROLE_RUNTIME)
		shown++;
	if (shown > 0 && shown < managed)
		leaf.frames[leaf.depth++] = frames[shown];
	leaf.frames[leaf.depth++] = frames[managed];
	return leaf;
}
