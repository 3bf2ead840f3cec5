/*
 * A profile in pprof's format, gzipped; docs/exports.md has its sample types. Each label that the
 * profile was fetched with becomes a string label of the same name.
 */
#pragma once

#include "cli/client/profile.h"

/*
 * If there are more than `max_samples` (0: no limit), the lightest become one sample, [other], so
 * that totals stay right. The time and duration are those of the header's "since" and "until".
 */
int pprof_write(const struct profile *profile, size_t max_samples, FILE *stream);
