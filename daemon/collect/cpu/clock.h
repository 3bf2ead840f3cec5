/* What makes the sampler run: a timer or a cycle counter on each CPU that is online. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/perf_events.h"
#include "include/bpf/cpu.h"

struct cpu_pace {
	enum cpu_event event;
	uint32_t hz;	  /* 0: it does not tick. */
	uint32_t idle_hz; /* While the machine is idle. 0: no other. */
};

struct cpu_clock {
	struct perf_events events;
	struct cpu_pace pace;
	struct cpu_activity *activity;
	struct ring_buffer *idle_ends;
	int program_fd, timer_fd, uevent_fd;
	uint64_t periods; /* How many have been picked. */
	int64_t hold_ns;  /* How long the latest is to last. */
};

struct cpu_bpf;

/* From now on follows CPUs as they come online. It does not tick before cpu_clock_set(). */
int cpu_clock_start(struct cpu_clock *clock, struct collect *collect, struct cpu_bpf *bpf);
/* Accepts a zeroed one. */
void cpu_clock_stop(struct cpu_clock *clock);
/* On failure nothing has changed. */
int cpu_clock_set(struct cpu_clock *clock, struct cpu_pace pace, struct error *error);
/* About how often it ticks now. */
uint32_t cpu_clock_hz(const struct cpu_clock *clock);
