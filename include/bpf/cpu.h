/* What the CPU sampler shares with the daemon. */
#pragma once

#include "include/bpf/samples.h"

/* The daemon writes these; the program reads them. */
struct cpu_settings {
	/* Of `event_hz` samples of tasks with no run label, `kept_hz` are kept. */
	__u32 event_hz, kept_hz;
	/*
	 * The event is a cycle counter. Its type cannot tell, since the kernel rewrites that when
	 * it hands the event on, as it does with a precise one to AMD's IBS.
	 */
	__u32 cycles;
};

#define CPU_MANY_SAMPLES 255

/* Whether the machine is idle. All CPUs share it, so a busy one seldom writes to it. */
struct cpu_activity {
	__u32 samples;	  /* Since the period last changed, up to CPU_MANY_SAMPLES. */
	__u32 idle;	  /* The timers run at the idle rate. The daemon sets this. */
	__u64 sampled_ns; /* The latest tick at that rate that gave a sample. */
};

/* Counts a sample. True if it ends an idle spell, as the second tick in a second to give one. */
static inline __attribute__((always_inline)) int cpu_activity_note(struct cpu_activity *activity,
								   __u64 now, __u64 period)
{
	__s64 gap = (__s64)(now - activity->sampled_ns);

	if (activity->samples < CPU_MANY_SAMPLES)
		activity->samples++;
	if (!activity->idle || gap < (__s64)(period / 2)) /* The CPUs tick together. */
		return 0;
	activity->sampled_ns = now;
	return gap < 1000000000;
}

/* One for each CPU. */
struct cpu_state {
	__u64 busy_cycles; /* Of every sample that was not idle, whether kept or not. */
	/* When the timer should fire next, if it is still set as it was. */
	__u64 next_expiry, period;
	__u64 credit; /* Towards the next sample that thinning keeps. */
	/* The one being taken. If its weight is in cycles, `extra` is the CPU's number plus 1. */
	struct raw_sample sample;
};

enum cpu_counter {
	CPU_DROPPED = SAMPLES_COUNTER_COUNT,
	CPU_LATE,
	CPU_COST_NS,
	CPU_TAKEN_COST_NS, /* Less the ticks that found a CPU idle, or a task not observed. */
	CPU_COUNTER_COUNT
};
