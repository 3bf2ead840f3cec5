/*
 * The event collector samples by perf events and tracepoints while a run or a boost asks for it.
 * Each event has one sampler, however many ask, so nothing is counted twice. Until someone asks,
 * nothing is loaded.
 */
#pragma once

#include "daemon/collect/collector.h"

/* In use at once; fewer with little `memory`. Each has a table as large as that of CPU time. */
#define EVENT_SAMPLERS_MAX 4

struct event_sampler;

/* One run's or boost's use of a sampler. */
struct event_use {
	struct event_sampler *sampler;
	uint32_t run; /* 0 stands for all tasks. */
	uint32_t hz;  /* The most samples a second on each CPU. */
	bool privileged;
};

/* Finds or loads an event's sampler. That is slow, so call it without the collect lock. */
int event_sampler_get(struct collect *collect, const char *event, bool privileged,
		      struct event_sampler **ret, struct error *error);

/* These need the collect lock. */

/* Lets go of a sampler, or of NULL. One that nobody holds goes after the next drain. */
void event_sampler_put(struct event_sampler *sampler);
/* Makes the samplers take what these uses ask for, and nothing else. */
void event_samplers_set(struct collect *collect, const struct event_use *uses, size_t count);
