/* The accounts of processes. Every uint32_t called labels is an id in the interval's dictionary. */
#pragma once

#include "lib/labels.h"

enum process_field {
	/* What the interval added. A process's figures leave out those of its children. */
	PROCESS_CPU_NS,
	PROCESS_KERNEL_NS,  /* The part of that in the kernel, as its clock ticks divide it. */
	PROCESS_READ_BYTES, /* From storage and to it, as in /proc/PID/io. */
	PROCESS_WRITTEN_BYTES,
	PROCESS_MINOR_FAULTS,
	PROCESS_MAJOR_FAULTS,
	PROCESS_FORKS,	  /* Processes that it started. Threads do not count. */
	PROCESS_EXITS,	  /* 1 in the interval in which it ended. */
	PROCESS_FAILURES, /* Those of the exits with a status other than 0. */
	/* The most so far in its life. */
	PROCESS_PEAK_RSS_BYTES,
	/* Levels at the end of the interval, which are 0 once it has ended. */
	PROCESS_ANON_BYTES,
	PROCESS_FILE_BYTES,
	PROCESS_SHMEM_BYTES,
	PROCESS_SWAP_BYTES,
	PROCESS_THREADS,
	PROCESS_FIELD_COUNT
};

#define PROCESS_SUM_COUNT PROCESS_PEAK_RSS_BYTES
#define PROCESS_FIRST_LEVEL PROCESS_ANON_BYTES

/* As in JSON: "cpu_ns"... */
extern const char *const process_field_names[PROCESS_FIELD_COUNT];

/* The labels that a process has. */
#define PROCESS_LABELS                                                                             \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |                 \
	 LABEL_BIT(LABEL_PARENT) | LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) |                \
	 LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_RUN))

/*
 * What one process did in an interval. Each that was alive has a row, except for kernel threads
 * that did not run. Where there are too many, the lightest are *summed*: a row with no pid stands
 * for those with equal labels below the process `parent_pid`.
 */
struct process {
	uint32_t labels; /* As they last were. */
	uint32_t pid;
	/* Tells apart processes with one pid, or in a summed row is a hash of the labels. */
	uint32_t serial;
	uint32_t parent_pid;   /* Who started it, even if that one has ended. */
	uint32_t ancestor_pid; /* If it has: the nearest ancestor that lives. */
	uint32_t executable;   /* A hash of its program's size and time of change, or 0. */
	uint32_t status;       /* As wait() gives it, once it has ended. */
	int64_t started_ns;    /* Wall time. */
	uint64_t lifetime_ns;  /* 0 until it has ended. */
	/* The change in its anonymous and swapped memory. An exit takes nothing off. */
	int64_t grown_bytes;
	uint64_t value[PROCESS_FIELD_COUNT];
};

static inline uint64_t process_rss_bytes(const struct process *process)
{
	return process->value[PROCESS_ANON_BYTES] + process->value[PROCESS_FILE_BYTES] +
	       process->value[PROCESS_SHMEM_BYTES];
}

/* How much a row matters, as nanoseconds of CPU: bytes and memory count too. */
uint64_t process_weight(const struct process *process);
/* Adds another process to a summed row or a total. Levels add up too. */
void process_add(struct process *sum, const struct process *other);
/* Adds a later row of the same process. */
void process_continue(struct process *process, const struct process *later);
