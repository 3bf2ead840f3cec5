/* Sampling more for a while: `profctl run` and `profctl boost`. These take the collect lock. */
#pragma once

#include "daemon/collect/collector.h"

struct run_request {
	/* 0 is the default, or the cap if that is lower. It is set to the rate that is used. */
	uint32_t frequency;
	const char *event; /* What to sample by, or "" for CPU time. */
	bool privileged;   /* Root asks. The governor holds back only the runs of others. */
};

/* Labels a process, which has one thread, and all that it starts, until it has ended. */
int runs_start(struct collect *collect, struct run_request *request, int pidfd, uint32_t *ret_id,
	       struct error *error);
/* Samples all tasks for a while, in place of a like boost. A duration of 0 ends every boost. */
int runs_boost(struct collect *collect, struct run_request *request, int64_t duration_ns,
	       struct error *error);
