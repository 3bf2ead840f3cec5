/* What `diff` finds, and how much each change weighs. */
#pragma once

#include <math.h>

#include "daemon/model/figures.h"
#include "daemon/query/groups.h"

enum side {
	BASE,
	NOW,
	SIDES
};

enum change_kind {
	/* Below these come the values of `enum signal_kind`. */
	CHANGE_LATENCY = SIGNAL_COUNT,
	CHANGE_PRESSURE,
	CHANGE_STEAL,
	CHANGE_SWAP,
	/* Of a command. */
	CHANGE_FORKS,
	CHANGE_FAILURES,
	CHANGE_READS,
	CHANGE_WRITES,
	CHANGE_FAULTS,
	CHANGE_MACHINE, /* Any other of its figures. `name` is the device, or 0. */
};

struct change {
	struct change_key {
		int kind;
		struct group group; /* For a signal. */
	} key;
	uint32_t name; /* For the other kinds: "nfs_fsync", "io". */
	enum figure_id figure;
	uint32_t cgroup; /* Whose pressure it is; 0 for the whole machine's. */
	/* For a signal, its signal_rate(); for a call, its p99; for pressure, a share of the time.
	 */
	double level[SIDES];
	uint64_t count[SIDES], value[SIDES], max[SIDES];
	bool user;		 /* Some of its samples were not taken in the kernel. */
	bool noise, share_noise; /* Chance can explain the change in its level; in its share. */
	bool minor;		 /* In an overview: it is noise, or too small to matter. */
	double weight;
	size_t order; /* Of appearance, which breaks ties. */
};

struct diff {
	struct query *sides[SIDES];
	struct groups groups[SIGNAL_COUNT]; /* Zeroed for a signal that was not compared. */
	struct sample_totals totals[SIGNAL_COUNT][SIDES];
	TABLE(struct change) changes; /* The weightiest first, and minor ones last. */
	bool new_kernel, rebooted;
};

/*
 * Kinds of change have no common unit. So a change weighs more the larger it is for the thing
 * itself, and the more times it exceeds the least that matters in its kind.
 */
static inline void change_weigh(struct change *change, const double level[SIDES], double least)
{
	double size = fabs(level[NOW] - level[BASE]);

	change->weight = size > 0 ? size / MAX(level[NOW], level[BASE]) * log1p(size / least) : 0;
	change->minor = change->noise || size < least;
}

/* For the levels of a counter, which are exact but always vary a little. */
static inline void change_weigh_counter(struct change *change, double least)
{
	const double *level = change->level;

	change->noise =
		fabs(level[NOW] - level[BASE]) < MAX(least, MAX(level[NOW], level[BASE]) / 10);
	change_weigh(change, level, least);
}
