/*
 * Intervals like those of a machine that compiles all day. Each CPU runs one short process after
 * another; stacks are walks through the call graph of a large program, 20 to 40 frames deep and
 * mostly unique. Services in their own cgroups wait, call and contend beside them.
 */
#pragma once

#include "daemon/model/interval.h"

struct generator {
	uint64_t seed;
	uint32_t cpus, cgroups;
	uint32_t frequency; /* Samples a second on each CPU. */
	int64_t interval_ns;
	int64_t next_ns; /* The start of the next interval. */
	uint32_t boot;
	bool every_table; /* Also processes, memory, blockers, devices and events. */
};

/* The same seed and start give the same interval. NULL: out of memory. */
struct interval *generate_interval(struct generator *generator);
