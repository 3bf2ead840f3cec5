/*
 * The collect stage, as the rest of the daemon sees it. It owns BPF and one thread, which reads
 * the ring buffers and closes an interval when it is due.
 */
#pragma once

#include "daemon/collect/drain.h"

/* Checks that BPF can be used at all, and makes the shared maps. No hook is called yet. */
int collect_new(const struct config *config, const struct collect_hooks *hooks,
		struct collect **ret, struct error *error);
/* Starts every collector that can start, and the thread. `status` says why others cannot. */
int collect_start(struct collect *collect, struct error *error);
/* Closes the last interval and ends the thread; no hook is called afterwards. */
void collect_stop(struct collect *collect);
void collect_free(struct collect *collect);

struct collect_progress {
	int64_t job_since_ns; /* When the collect thread began its present job; 0 while it waits. */
	int64_t cpu_ns;	      /* All the CPU time that it has had. */
};

/* These work from any thread, between collect_start() and collect_stop(). */

struct collect_progress collect_progress(const struct collect *collect);
/* Adds this stage's fields to the reply of Status. */
int collect_status(struct collect *collect, json_t *status);
