/* What differs between two windows, or two filters: in one signal, or in all that is recorded. */
#pragma once

#include "daemon/model/figures.h"
#include "daemon/query/groups.h"

enum side {
	BASE,
	NOW,
	SIDES
};

struct diff_request {
	bool overview;	 /* Compare everything, and not only the query's signal. */
	bool by_share;	 /* Rank one signal by the change in its shares. */
	label_mask keys; /* 0: by function, or in an overview as suits each signal. */
};

enum change_kind {
	/* Below these come the values of `enum signal_kind`. */
	CHANGE_LATENCY = SIGNAL_COUNT,
	CHANGE_PRESSURE,
	CHANGE_STEAL,
	CHANGE_SWAP,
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

/* `base` comes from query_derive(). Neither query has scanned yet. */
int query_diff(struct query *query, struct query *base, const struct diff_request *request,
	       struct diff *diff, struct error *error);
