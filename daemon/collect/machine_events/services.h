/* What the accounts of processes tell of services: why one stopped, and that it runs a new build.
 */
#pragma once

#include "daemon/model/interval.h"

#define FAILURES_KEPT 128

/* Set `limit`, and zero the rest. */
struct service_history {
	size_t limit; /* Of services. */
	VEC(struct service_build) builds;
	struct u64map index;
	int64_t since_ns; /* A process that started before this is no news. */
	/* A unit's cgroup can go in a later drain than its process. */
	struct service_failure {
		uint64_t cgroup; /* A hash of the path. */
		int64_t time_ns;
		uint32_t status;
	} failures[FAILURES_KEPT];
	size_t failure_count;
};

/* Adds the interval's new builds to its events, and gives the stops of units their causes. */
int service_history_update(struct service_history *history, struct interval *interval);
void service_history_free(struct service_history *history);
