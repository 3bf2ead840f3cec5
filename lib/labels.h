/*
 * The labels of a sample, a timing or an account. Every value is a string of a `struct dict`,
 * numbers too, and 0 where the label does not apply, so one filter and one grouping serve all.
 * The store keeps labels by position: add new ones at the end.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum label {
	/* Who. Interrupt work has none of these but COMM: "[softirq]" or "[hardirq]". */
	LABEL_PID,
	LABEL_COMM,   /* The process's name. */
	LABEL_THREAD, /* The thread's name. */
	LABEL_UID,
	LABEL_CGROUP, /* The path from the cgroup v2 root: "/system.slice/x.service". */
	LABEL_UNIT,
	LABEL_CONTAINER,
	LABEL_RUN,     /* The id of a `profctl run`. */
	LABEL_CONTEXT, /* "user", "kernel", "softirq" or "hardirq". */
	LABEL_CPU,     /* Interrupt work only. */

	/* The watched calls that the thread was inside, outermost first: "fsync;nfs_fsync". */
	LABEL_DURING,
	/*
	 * Samples only: how long each of those calls took in the end, as bucket numbers:
	 * "612;608". For a call that had not ended, its age when the interval closed.
	 */
	LABEL_DURING_BUCKETS,

	/* Timings and single calls. */
	LABEL_PROBE,
	LABEL_ERROR,  /* "ENOENT". A restart code is "restart", which is not an error. */
	LABEL_FIELDS, /* The probe's bounded keys: "dev=vda;op=write". */

	/* Waits. */
	LABEL_STATE, /* "runnable", "sleeping", "uninterruptible", "idle", "stopped". */
	LABEL_CAUSE, /* "disk", "NFS", "futex", "run queue"... */
	LABEL_IDLE,  /* "yes" for a thread that is idle by design. */

	/* Locks. A wait on a futex has LOCK too. */
	LABEL_LOCK,
	LABEL_CLASS,
	LABEL_TYPE,
	LABEL_CALLER,
	LABEL_OWNER,

	LABEL_EVENT,   /* What a sample of the event signal counts: "cache-misses". */
	LABEL_RUNTIME, /* Samples only: the language whose runtime is on the stack: "python". */

	/* More of who. */
	LABEL_COMMAND, /* The program, and its script if it runs one: "bash rotate-logs.sh". */
	LABEL_PARENT,  /* The command of the process that started it. */
	LABEL_TID,
	/* Not on processes. The nearest ancestor that has a row among the interval's processes. */
	LABEL_PPID,

	/* Who was behind a wait. daemon/model/blockers.h says more. */
	LABEL_BLOCKER,
	LABEL_BLOCKER_KIND,
	LABEL_BLOCKER_PID,
	LABEL_BLOCKER_TID,
	LABEL_BLOCKER_THREAD,
	LABEL_BLOCKER_CGROUP,
	LABEL_BLOCKER_CONTAINER,
	LABEL_BLOCKER_COMMAND, /* Only of a shell or a runtime, whose name says too little. */
	LABEL_BLOCKER_STATE,
	/* What each thread waited on, and the names between them, by turns: "socket;middle;TCP". */
	LABEL_CHAIN,
	LABEL_DEADLOCK, /* The least thread id in its circle. */

	LABEL_COUNT
};

/* A choice of labels, with a bit for each. It is never stored, so it can be made wider. */
typedef uint64_t label_mask;
#define LABEL_BIT(label) ((label_mask)1 << (label))
#define ALL_LABELS (LABEL_BIT(LABEL_COUNT) - 1)
_Static_assert(LABEL_COUNT < sizeof(label_mask) * CHAR_BIT, "widen label_mask");

/* The labels that say whose a row is, by which any view can group. */
#define WHO_LABELS                                                                                 \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |                 \
	 LABEL_BIT(LABEL_PARENT) | LABEL_BIT(LABEL_PPID) | LABEL_BIT(LABEL_THREAD) |               \
	 LABEL_BIT(LABEL_TID) | LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) |                   \
	 LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))

/* Separates the parts of DURING, DURING_BUCKETS, FIELDS and CHAIN, and never occurs inside one. */
#define LABEL_SEPARATOR ';'

struct labels {
	uint32_t value[LABEL_COUNT];
};

/* "pid", "comm"...: the label's name in queries and exports. */
const char *label_name(enum label label);
/* An `enum label`, or -ENOENT. */
int label_from_name(const char *name);
