/* Who grew in a window, by how much, and the stacks that hold the growth. */
#pragma once

#include "daemon/query/sums.h"

struct memory_request {
	size_t limit;	    /* Of processes. */
	size_t stack_limit; /* For each process. */
};

struct memory_process {
	uint32_t pid;	 /* A string, as in LABEL_PID. */
	uint32_t labels; /* Its name, command, cgroup and so on. */
	/*
	 * Its private memory, resident or swapped, and the shared memory that it filled. For a
	 * process that has ended, up to its end.
	 */
	uint64_t grown_bytes;
	uint64_t kept_bytes;   /* The sum of all its stacks: an estimate of `grown_bytes`. */
	uint64_t shared_bytes; /* The part of `kept_bytes` that is shared memory or tmpfs files. */
	uint64_t samples;      /* Behind `kept_bytes`. */
	uint64_t rss_bytes;    /* When it was last seen; 0 if that is not known. */
	uint64_t peak_rss_bytes; /* The most that it ever had. */
	int64_t private_change;	 /* The kernel's own count, if `counted`. */
	bool counted, ended;
	/* The largest first. `value` is bytes, and `labels` has only LABEL_TYPE. */
	TABLE(struct sample) stacks;
	size_t stack_count; /* Before the limit. */
};

/* One use of the machine's memory. With "free" among them, they add up to all of it. */
struct memory_share {
	const char *name; /* "private", "shared", "page_cache", "slab"... */
	uint64_t bytes;	  /* At the end of the window. */
	int64_t change_bytes;
};

struct memory_growth {
	ARRAY(struct memory_process) processes; /* Those that grew, the most first. */
	size_t process_count;			/* Before the limit, as are the next three. */
	uint64_t grown_bytes;			/* Of those that still run. */
	uint64_t ended_bytes;			/* Of those that have ended. */
	struct sample_totals total;		/* Of all stacks. */
	ARRAY(struct memory_share) shares;	/* Empty if the machine's figures are not known. */
	struct memory_share swap;
	int64_t changes_since_ns; /* Of the shares; 0 if their changes are not known. */
};

/* Sets the query's signal. */
int query_memory(struct query *query, const struct memory_request *request,
		 struct memory_growth *growth, struct error *error);
