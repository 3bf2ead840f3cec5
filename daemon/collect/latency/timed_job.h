/* Runs a job that may block for ever, as on a hung mount, on a thread that can be left behind. */
#pragma once

#include "lib/util.h"

struct timed_job;

/*
 * Runs `run` on a copy of `data`, and copies that back if it returns in time. Otherwise fails with
 * -ETIME and leaves the job in *stuck, which starts as NULL; until that job ends, later calls fail
 * at once.
 */
int timed_job_run(struct timed_job **stuck, void (*run)(void *data), void *data, size_t size,
		  int64_t timeout_ns);
/* Accepts NULL. A job that is still stuck is left to end with the process. */
void timed_job_free(struct timed_job *job);
