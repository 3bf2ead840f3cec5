/* Sums of the intervals' losses and tallies since the daemon started, for `status`. */
#pragma once

#include "daemon/model/interval.h"
#include "lib/json.h"

/* Adds the interval's losses and tallies to `sums`, and replaces the notices there by its own. */
void tally_add(struct interval *sums, const struct interval *interval);
/* Adds "lost", "tallies" and "notices". */
int tally_status(const struct interval *sums, json_t *status);
