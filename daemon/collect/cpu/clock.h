/* What makes the sampler run: a timer or a cycle counter on each CPU that is online. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/perf_events.h"

struct cpu_clock {
	struct perf_events events;
	enum cpu_event event;
	uint32_t hz;
	int program_fd, timer_fd, uevent_fd;
	uint64_t periods; /* How many have been picked. */
};

/* From now on follows CPUs as they come online. It does not tick before cpu_clock_set(). */
int cpu_clock_start(struct cpu_clock *clock, struct collect *collect, int program_fd);
/* Accepts a zeroed one. */
void cpu_clock_stop(struct cpu_clock *clock);
/* Ticks by `event` at about `hz`, or not at all at 0. On failure nothing has changed. */
int cpu_clock_set(struct cpu_clock *clock, enum cpu_event event, uint32_t hz, struct error *error);
