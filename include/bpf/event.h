/* What the event sampler shares with the daemon. Each event that is sampled has its own copy. */
#pragma once

#include "include/bpf/runs.h"
#include "include/bpf/samples.h"

/* The daemon writes these; the program reads them. */
struct event_settings {
	__u64 gap_ns;	/* The time between samples on a CPU, on average, once a burst is over. */
	__u32 in_nmi;	/* The event is a counter of the processor. */
	__u32 everyone; /* All tasks are sampled, and not only those of `runs`. */
	__u32 runs[RUNS_MAX];
};

enum event_counter {
	EVENT_COST_NS = SAMPLES_COUNTER_COUNT,
	EVENT_FIRINGS,
	EVENT_COUNTER_COUNT
};
