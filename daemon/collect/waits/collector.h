/* What the waits collector offers to the blockers collector, which starts from its passes. */
#pragma once

#include "daemon/collect/waits/sampler.h"
#include "daemon/model/waits.h"

/* Entries of `shared_wake_marks`, if the blockers collector is on. A power of two. */
#define WAKE_MARKS 4096

/* Its state, from collect_state(). */
struct waits;

/* Once this returns, the observer before it is no longer called. A zeroed one is none. */
void waits_observe(struct waits *waits, const struct pass_observer *observer);
/* During a drain. Sets the labels and the stack, and all of `ret_raw` that the record tells. */
void waits_convert(struct waits *waits, struct interval *interval, const struct wait_record *record,
		   struct sample *ret_sample, struct raw_wait *ret_raw);
