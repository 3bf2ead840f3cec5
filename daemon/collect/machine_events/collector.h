/* The collector of what `profctl events` lists. The cgroups collector adds the starts and stops of
 * units. */
#pragma once

#include "daemon/collect/collector.h"

/* Any thread. Adds an event of a user's own. */
int machine_events_mark(struct collect *collect, const char *text, uint32_t uid,
			int64_t *ret_time_ns, struct error *error);
