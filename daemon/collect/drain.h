/*
 * When the maps are drained. An interval closes on a round time by the wall clock, or early if a
 * map is filling or an incident is about to be raised. A query causes a partial drain, which hands
 * over what has been counted so far and leaves the interval open. Every drain ends on a whole
 * millisecond, so its time can be printed.
 */
#pragma once

#include "daemon/collect/collector.h"

/* Opens the first interval. */
int drain_start(struct collect *collect);
/* Closes the last interval. Later calls of the functions below do nothing. */
void drain_stop(struct collect *collect);

/* These take the collect lock. */

/* Returns once all that happened before the call has gone to the hook drained(). */
void collect_flush(struct collect *collect);
/* Has the open interval close when it is this old, unless it would before. */
void collect_close_at_age(struct collect *collect, int64_t age_ns);
/* Closes the interval, since each has one rate and one event, and applies the configuration. */
void collect_reconfigure(struct collect *collect, const struct config *config);
/* Records nothing for this long. 0 resumes. */
void collect_pause(struct collect *collect, int64_t duration_ns);

/* How much longer the pause lasts, or 0. Needs the collect lock. */
int64_t drain_paused_for_ns(const struct collect *collect);
void drain_free(struct drain *drain);
