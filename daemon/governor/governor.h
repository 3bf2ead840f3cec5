/*
 * Keeps profd's own cost, in the kernel and out, within the budget.
 *
 * Unused budget is saved up, to a limit, so a burst such as reading a large binary changes
 * nothing. Once the savings are spent, the governor halves sampling rates, times fewer calls of
 * the costliest probe, and at last pauses it, until the cost fits. It undoes each step as soon as
 * the cost would still fit, and tries a paused part again after a wait that doubles.
 *
 * What runs and boosts add is not charged to that budget, so they never lower the usual rates.
 * The runs of members have a second budget of the same size; root's runs and boosts have none.
 */
#pragma once

#include "daemon/model/interval.h"
#include "lib/json.h"

struct governor;

/* See `throttle` in daemon/collect/collector.h. False if that collector cannot be slowed. */
typedef bool (*governor_throttle_fn)(void *data, const char *collector, const char *part,
				     uint32_t divisor);

int governor_new(governor_throttle_fn throttle, void *data, struct governor **ret);
void governor_free(struct governor *governor);

/* The rest work from any thread. */

/* In percent of all CPUs. 0 turns the governor off. */
void governor_set_budget(struct governor *governor, double percent);
/* An incident is worth sampling faster for, out of the first half of the savings. */
void governor_ask_boost(struct governor *governor, bool wanted);
/* How many times as often the samplers may run in the next interval: 1, or more for an incident. */
uint32_t governor_boost(struct governor *governor);
/*
 * Reads an interval's costs, adds to it `process_ns`, the CPU time of the daemon and its helpers,
 * and notices of what was slowed, and then decides about the next interval.
 */
void governor_observe(struct governor *governor, struct interval *interval, uint64_t process_ns);
/* Adds "cpu_percent" and "governor". */
int governor_status(struct governor *governor, json_t *status);
