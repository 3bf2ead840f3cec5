/* Follows each pending wait in a snapshot to its root, and adds up the chains that it finds. */
#pragma once

#include "daemon/collect/blockers/channels.h"
#include "daemon/model/blockers.h"
#include "lib/intern.h"

/* A thread in a chain. Equal ones are kept once, so it has no padding. */
struct chain_thread {
	struct wait_record record;
	struct locked_file file;
	uint32_t running, link; /* enum wait_link */
};

/* As `struct raw_chain`. It has no padding either. */
struct chain {
	uint32_t threads[CHAIN_MAX_THREADS], length;
	uint32_t end, quota_level, whole_process;
	char end_name[BLOCKER_NAME_SIZE];
};

struct chain_total {
	uint64_t count, ns;
};

/* A zeroed one is empty. */
struct chain_table {
	struct intern threads;		/* Of `struct chain_thread`. */
	VEC(int64_t) seen_ns;		/* By the thread's id here. */
	struct intern chains;		/* Of `struct chain`. */
	VEC(struct chain_total) totals; /* By the chain's id. */
	uint64_t dropped;		/* Samples for which there was no room. */
};

void chain_table_free(struct chain_table *table);

/* Charges the waits whose blockers are known by now, and gives up those that will have none. */
void chains_follow(struct sightings *sightings, const struct channels *channels, int64_t now_ns,
		   struct chain_table *table);
/* Whether only its waker can tell who is behind a wait of the newest snapshot. */
bool needs_waker(const struct node *node, const struct channels *channels, int64_t now_ns);
