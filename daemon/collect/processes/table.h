/*
 * The processes that the collector follows, who started whom, and what each has used since the
 * last drain. A process that ends is either kept for a row of its own, or summed under its parent.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/collect/processes/commands.h"
#include "daemon/model/process_tree.h"

/* What the labels of a process's samples are made from. */
struct identity {
	uint32_t pid, parent_pid;
	uint32_t ancestor_pid; /* The nearest that was in the table when this process left it. */
	bool kept;	       /* It has a row of its own. */
	char comm[COMM_SIZE], earlier_comm[COMM_SIZE]; /* Since its last exec(), and before. */
	struct command *command, *earlier_command, *parent_command;
};

/* Processes with equal labels that have ended below one process. */
struct summed {
	struct task_labels task;
	struct command *command, *parent_command;
	uint64_t start_ns;
	struct process row;
};

struct tracked {
	struct identity id;
	uint64_t start_ns; /* Since boot. */
	uint32_t execs;
	uint32_t pass; /* The last in which it was seen, or that before it started. */
	struct task_labels task;
	struct process row;		 /* Its sums are those since the last drain. */
	uint64_t counted[PROCESS_FORKS]; /* Its totals so far. */
	uint64_t private_bytes;		 /* Anonymous and swapped, as last seen. */
	bool is_kernel, has_command, had_children;
	bool uncounted; /* Only its exec() has been seen, so its totals may reach far back. */
	bool ended, freed, decided;
	bool reported; /* It has left the table and had its row, but with no script yet. */

	struct tracked *ancestor; /* The nearest in the table, or the table's `root`. */
	LIST_HEAD(, tracked) children;
	LIST_ENTRY(tracked) sibling;
	uint32_t ended_children;
	TAILQ_ENTRY(tracked) in_ended;
	VEC(struct summed) summed;
};

struct process_limits {
	size_t tracked, summed, identities;
	size_t burst, rows_per_second; /* Of ended processes that are kept whatever they weigh. */
};

struct process_table {
	struct process_limits limits;
	struct commands commands;
	struct u64map by_pid;
	struct tracked root;	     /* Stands for the ancestors that are not observed. */
	TAILQ_HEAD(, tracked) ended; /* Oldest first. They wait for the kernel to free them. */
	size_t ended_count, summed_count;
	uint32_t pass;
	uint64_t whole_since_ns; /* What an unknown process used counts if it started after this. */

	/* What has left the table since the last drain. */
	VEC(struct tracked *) gone; /* Those that are kept. */
	VEC(struct identity) identities;
	struct u64map identity_of_pid;

	size_t free_rows, heavy_rows;
	uint64_t untracked, cut_short; /* For the interval's counters. */
};

void process_table_init(struct process_table *table, const struct collect_hooks *hooks,
			struct process_limits limits);
void process_table_free(struct process_table *table);
/* Before the rows are written: decides about those that have ended and are not freed yet. */
void process_table_settle(struct process_table *table);
/* After the rows are written, and the samples labelled. */
void process_table_drained(struct process_table *table);
/* At the end of an interval. */
void process_table_refill(struct process_table *table, uint64_t duration_ns);
void process_table_clear_summed(struct process_table *table, struct tracked *process);

static inline struct tracked *tracked_in(const uint64_t *slot)
{
	return slot ? (struct tracked *)(uintptr_t)*slot : NULL;
}

static inline struct tracked *process_table_find(const struct process_table *table, uint32_t pid)
{
	return tracked_in(u64map_find(&table->by_pid, pid));
}

/* Adds a process, in place of any other with its pid. NULL: the table is full. */
struct tracked *process_table_insert(struct process_table *table,
				     const struct process_header *header);
/* Makes a process the child of the one with its `parent_pid`, if that is in the table. */
void process_table_adopt(struct process_table *table, struct tracked *process);
void process_table_end(struct process_table *table, struct tracked *process, uint64_t end_ns,
		       uint32_t status);
/* Takes a process out of the table, and keeps or sums it. */
void process_table_retire(struct process_table *table, struct tracked *process);
