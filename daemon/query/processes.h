/* Ranks the processes of a window: one by one, summed by labels, or as a tree. */
#pragma once

#include "daemon/query/scan.h"

enum process_order {
	PROCESSES_BY_CPU,
	PROCESSES_BY_MEMORY, /* The peak. */
	PROCESSES_BY_READ,
	PROCESSES_BY_WRITTEN,
	PROCESSES_BY_FAULTS,
	PROCESSES_BY_FORKS,
	PROCESSES_BY_COUNT,
	PROCESSES_BY_FAILURES,
	PROCESSES_BY_START, /* The newest first. */
	PROCESSES_BY_PID,   /* The lowest first. */
};

struct processes_request {
	label_mask by; /* A row for each value of these, or 0 for a row for each process. */
	enum process_order order;
	bool tree;    /* Each row is followed by its children, and ranks by its `total`. */
	bool coarse;  /* Read roll-ups where there are any: quicker, but more are summed. */
	size_t limit; /* In a tree, the rows above these come too. */
};

/* A process over the whole window, or several that were summed. */
struct process_row {
	struct process own;
	uint64_t count; /* Of the processes in `own`. */
	/*
	 * The values of `own` and of the descendants that are charged to it: in a tree all, and
	 * otherwise the short ones in its own unit.
	 */
	struct process total;
	uint64_t total_count;
	struct process_row *parent; /* NULL if no ancestor matches the filter, and with `by`. */
	uint32_t depth;
};

struct processes {
	ARRAY(struct process_row *) rows;
	bool recorded;		/* The window has processes, whether or not any matched. */
	size_t row_count;	/* Before the limit. */
	struct process all;	/* The values of all that matched. */
	uint64_t count, summed; /* How many those are, and how many have no row of their own. */
};

/* False if the filter asks for what a process has not, such as a thread or a function. */
bool processes_can_filter(const struct query *query);
int query_processes(struct query *query, const struct processes_request *request,
		    struct processes *ret, struct error *error);
