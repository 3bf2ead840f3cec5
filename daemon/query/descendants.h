/*
 * The filter `under`: a process and its descendants. Pids are reused, so they are worked out anew
 * for each interval of a scan, from its processes.
 */
#pragma once

#include "daemon/query/query.h"

/* The labels that it looks at. */
#define UNDER_LABELS (LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_PPID))

/* Call it for each interval in turn, before its rows are matched. 0 or -ENOMEM. */
int descendants_update(struct query *query, const struct interval *interval);
bool descendants_match(const struct query *query, uint32_t labels);
