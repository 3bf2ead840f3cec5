/* A perf event on each CPU that is online, with a BPF program on its overflow. */
#pragma once

#include <linux/perf_event.h>

#include "lib/vec.h"

/* A zeroed one has no events. */
struct perf_events {
	struct perf_event_attr attr;
	int program_fd;
	VEC(int) fds; /* By CPU; negative where there is none. */
};

/* Opens one event, still disabled. Returns a descriptor or a negative errno. */
int perf_event_open_with(struct perf_event_attr attr, int cpu, int program_fd);
/* The most samples a second that the kernel allows. */
uint64_t perf_event_rate_limit(void);

/* Replaces the events by new ones, which run. On failure nothing has changed. */
int perf_events_open(struct perf_events *events, const struct perf_event_attr *attr,
		     int program_fd);
/* Does that with the same settings, if there are events, since their program has changed. */
int perf_events_reopen(struct perf_events *events);
void perf_events_close(struct perf_events *events);
/* Sets the period, or the frequency if the events have one. */
void perf_events_set_period(struct perf_events *events, uint64_t period);
/* Reopens events whose CPU has been offline. Returns how many online CPUs are left without one. */
uint32_t perf_events_check(struct perf_events *events);
/* How many CPUs have an event. */
uint32_t perf_events_count(const struct perf_events *events);
