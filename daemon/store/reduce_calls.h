#pragma once

#include "daemon/store/table.h"

/*
 * Chooses the single calls that a roll-up keeps: for each probe the `keep` slowest, and the last
 * sighting of those in flight. 1 if it dropped any.
 */
int reduce_calls(struct table *table, size_t keep);
