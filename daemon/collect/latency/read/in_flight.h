/* Lists the calls that have begun and not ended, and gives up those that never will. */
#pragma once

#include "daemon/collect/latency/read/reports.h"
#include "daemon/collect/latency/timed_job.h"

struct in_flight {
	struct reports *reports;
	bool any;	 /* The last drain found some. */
	bool in_threads; /* Threads may be inside some, so a pass over them is worth its cost. */
	uint64_t doubtful_before_ns; /* Keyed calls that began earlier may have ended unseen. */
	struct timed_job *stuck;
};

int in_flight_drain(struct in_flight *in_flight, struct interval *interval);
