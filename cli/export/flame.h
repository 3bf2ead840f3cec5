/* The boxes of a flame graph: paths merged by their common beginnings. */
#pragma once

#include "cli/export/stacks.h"

struct flame_box {
	uint32_t function; /* Meaningless for the first box, which is the whole. */
	uint32_t depth;
	double start, width; /* Nanoseconds. */
	double ns, base_ns;
};

struct flame {
	struct stacks stacks;
	VEC(struct flame_box) boxes; /* Each is followed by those above it. */
};

/*
 * `base` may be NULL. Otherwise its times are scaled to the length of `profile`, and a path is as
 * wide as the larger of its two times. Boxes under `least` of the whole width are left out.
 */
int flame_build(const struct profile *profile, const struct profile *base, double least,
		struct flame *ret);
void flame_free(struct flame *flame);
