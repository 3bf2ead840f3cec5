/*
 * Ranks those at the root of the waiting by the time that they cost others. The query's filter
 * picks the victims. daemon/model/blockers.h says what the labels of each kind of blocker hold.
 */
#pragma once

#include "daemon/model/blockers.h"
#include "daemon/query/sums.h"

#define LEADERS_OF_A_CAUSE 2

/* What may tell one blocking thread from another. Other kinds go by their names. */
#define BLOCKERS_BY_CGROUP (LABEL_BIT(LABEL_BLOCKER_CGROUP) | LABEL_BIT(LABEL_BLOCKER_CONTAINER))
#define BLOCKERS_BY_PROCESS                                                                        \
	(BLOCKERS_BY_CGROUP | LABEL_BIT(LABEL_BLOCKER) | LABEL_BIT(LABEL_BLOCKER_COMMAND) |        \
	 LABEL_BIT(LABEL_BLOCKER_PID))
#define BLOCKERS_BY_THREAD (BLOCKERS_BY_PROCESS | LABEL_BIT(LABEL_BLOCKER_THREAD))

#define VICTIM_LABELS                                                                              \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |                 \
	 LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))
#define CHAIN_LABELS                                                                               \
	(LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) | LABEL_BIT(LABEL_CAUSE) |               \
	 LABEL_BIT(LABEL_TYPE) | LABEL_BIT(LABEL_LOCK) | LABEL_BIT(LABEL_CHAIN))

/* A thread in a deadlock. */
struct circle_member {
	uint32_t labels; /* BLOCKERS_BY_THREAD and LABEL_BLOCKER_TID. */
	uint32_t stack;
	uint32_t link;	  /* What the one before it waits on, as a string: "mutex". */
	uint32_t follows; /* That one's LABEL_TID. */
};

/* Each list has the longest first. */
struct blocker {
	uint32_t labels; /* LABEL_BLOCKER_KIND, and those that it is grouped by. */
	enum blocker_kind kind;
	uint64_t ns;
	int64_t since_ns, until_ns; /* The span of the intervals in which it was charged. */
	struct tallies victims;	    /* By label set, of VICTIM_LABELS. */
	struct tallies chains;	    /* By label set, of CHAIN_LABELS. */
	struct tallies causes;	    /* By the victim's LABEL_CAUSE: "run queue", "disk"... */
	struct tallies tids;	    /* By LABEL_BLOCKER_TID. */
	struct tallies stacks;	    /* By stack, with LABEL_BLOCKER_STATE as the detail. */
	uint64_t stack_ns;	    /* Their sum: a running thread's stack is not always known. */
	/* By LABEL_BLOCKER_STATE, with the name of its own function, or 0, as the detail. */
	struct tallies activities;
	/* Of a deadlock. Each waits for the next, and the last for the first. */
	TABLE(struct circle_member) circle;
};

struct blockers_request {
	label_mask by;	 /* BLOCKERS_BY_*; 0 for BLOCKERS_BY_THREAD. */
	bool unassigned; /* Also read the waits, to find those that have no known blocker. */
	size_t limit;	 /* On the rows; 0 for 100. */
	bool leaders;	 /* Only the one or two that lead some cause. */
};

struct blockers {
	uint64_t count, ns;	    /* Of all rows. */
	TABLE(struct blocker) rows; /* The costliest first. */
	size_t total_rows;	    /* Before the limit. */
	struct tallies unassigned;  /* By cause. */
	uint64_t unassigned_ns;
};

int query_blockers(struct query *query, const struct blockers_request *request,
		   struct blockers *ret, struct error *error);

/* The name of the innermost function that its author would know: not the kernel's or libc's. */
uint32_t own_function(struct dict *dict, uint32_t stack);

/* These texts live as long as the query. */

/* "postgres", "flusher of java", "a deadlock", "the disk vda", "10.0.0.7:5432". */
const char *blocker_name(struct query *query, const struct blocker *blocker);
/* "computing in `rebuild`", "idle". "" unless it is a thread. */
const char *blocker_activity(struct query *query, const struct blocker *blocker);
/*
 * For one of `chains`: "front waited 28.0 s for middle (socket), which waited for back (TCP), which
 * was computing in `rebuild`."
 */
const char *blocker_sentence(struct query *query, const struct blocker *blocker,
			     const struct tally *chain);
/* What the last thread in such a chain waited on: "mutex", "TCP", "run queue", "disk". */
const char *chain_last_link(const struct query *query, const struct tally *chain);
