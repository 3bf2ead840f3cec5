#pragma once

#include "daemon/store/table.h"

/* Shortens a table of events to `limit` rows, so that a storm cannot push out a rare event. */
int reduce_events(struct table *table, size_t limit);
