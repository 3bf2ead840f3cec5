/* Things that happen at one moment, as `profctl events` lists them. */
#pragma once

#include <stdint.h>

/* The store keeps these numbers: add new ones at the end. Beside each is what its `detail` holds.
 */
enum event_kind {
	EVENT_MARK,	/* The user's text. */
	EVENT_OOM_KILL, /* The cgroup whose limit was hit; 0 if the machine ran out. */
	EVENT_CRASH,	/* The signal: "SIGSEGV". */
	EVENT_UNIT_START,
	EVENT_UNIT_STOP,    /* If it failed, with what: "SIGSEGV", "exit status 1". */
	EVENT_RESTART_LOOP, /* The same. Never stored: a query makes it of starts and stops. */
	EVENT_NEW_BUILD,
	EVENT_REBOOT, /* The kernel's release. */
	EVENT_HUNG_TASK,
	EVENT_KERNEL_WARNING, /* Which kind, in profd's own words: "a soft lockup". */
	EVENT_KIND_COUNT
};

/* A reader passes over a kind that it does not know, which is below this too. */
#define EVENT_KIND_BOUND 32
#define EVENT_BIT(kind) (1U << (kind))

/* As in JSON: "oom-kill"... */
extern const char *const event_kind_names[EVENT_KIND_COUNT];

struct event {
	uint32_t labels; /* Of the process or unit that it happened to. */
	uint32_t stack;	 /* Of the thread that crashed. */
	int64_t time_ns;
	enum event_kind kind;
	uint32_t detail;
	/* A burst of like events is one row, which lasts until `last_ns`. */
	uint64_t count;
	int64_t last_ns;
	uint64_t rss_bytes, limit_bytes; /* For an OOM kill: the victim's, and the limit hit. */
	/* How long a task had hung, a unit had run, or the machine had been up. 0 if not known. */
	uint64_t duration_ns;
};

/*
 * What the kernel logged about the event with the same time. It can hold addresses and other users'
 * data, so it has a table of its own, which only root's queries and snapshots get.
 */
struct kernel_log_line {
	int64_t time_ns;
	uint32_t number; /* Among that event's lines, from 0. */
	uint32_t text;
	uint64_t count;
};
