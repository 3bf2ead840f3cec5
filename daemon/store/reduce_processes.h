/* What a roll-up does with too many processes: it sums the lightest under their ancestors. */
#pragma once

#include "daemon/store/table.h"

/* Leaves at most `limit` rows, and every total. 1, or -ENOMEM. */
int reduce_processes(struct table *table, size_t limit);
