/* Higher rates for a while: `profctl run` and `profctl boost`. Any thread but the collect thread.
 */
#pragma once

#include "daemon/collect/collector.h"

#define RUNS_MAX 32

struct run_start {
	int pidfd;	    /* Of the first process, which has one thread. Borrowed. */
	uint32_t frequency; /* 0: the default, or the cap if that is lower. Set to the rate used. */
	uint32_t id;	    /* Set. */
};

/* Labels a process, and those that it starts, until it has ended. */
int runs_start(struct collect *collect, struct run_start *run, struct error *error);
/* A duration of 0 ends the boost. */
int runs_boost(struct collect *collect, uint32_t frequency, int64_t duration_ns,
	       struct error *error);
