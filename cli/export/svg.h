/* Flame graphs as SVG. Fetch the profiles with `.labels = STACKS_LABELS`. */
#pragma once

#include "cli/export/stacks.h"

int svg_write(struct profile *profile, FILE *stream);
/*
 * What changed from `base` to `profile`, after scaling `base` to the same observed length: red
 * grew, blue shrank. Each stack is as wide as the larger of its two values, so what has gone shows.
 */
int svg_write_diff(const struct profile *base, const struct profile *profile, FILE *stream);
