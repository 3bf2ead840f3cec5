/*
 * When to sample the waiting threads. Time is cut into slots, and each slot gets one pass, at a
 * random instant, that stands for the whole slot. So no periodic work can fall into step with the
 * passes, and their weights add up to the time that went by, whatever the rate does.
 */
#pragma once

#include "include/bpf/waits.h"
#include "lib/util.h"

struct schedule {
	int64_t start_ns, end_ns; /* The slot. */
	int64_t due_ns;
	uint64_t draws; /* Seeds the random instants. */
};

/* The length of a slot: 1/frequency, or more in proportion once there are many threads. */
int64_t schedule_period(uint32_t frequency, uint32_t divisor, uint32_t threads, uint32_t cpus);

/* For how long the machine has been in a state in which few passes are enough. */
struct machine_load {
	int64_t idle_ns;      /* No thread ran or was held up. */
	int64_t saturated_ns; /* Every CPU was computing, so each pass took time from real work. */
};

void load_observe(struct machine_load *load, const struct wait_pass *pass, uint32_t cpus,
		  int64_t weight_ns);
/* A longer slot, once the machine has been idle or saturated for some seconds. */
int64_t schedule_relax(int64_t period_ns, const struct machine_load *load);

/* Opens a slot at `start_ns`, which is the end of the last one unless there was a break. */
void schedule_open(struct schedule *schedule, int64_t start_ns, int64_t period_ns);
/*
 * The weight of a pass that began at `now_ns`. A late one stretches its slot, but by no more than
 * a second: the time beyond that, as when the daemon was stopped, goes to *ret_missed_ns.
 */
int64_t schedule_weigh(struct schedule *schedule, int64_t now_ns, int64_t *ret_missed_ns);
