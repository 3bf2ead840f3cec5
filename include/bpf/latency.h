/* What the latency programs share with the daemon. */
#pragma once

#include "include/bpf/common.h"

/* Probes */

#define KEY_FIELDS 4
#define VALUE_NUMBERS 4
#define VALUE_TEXT_SIZE 32

enum field_kind {
	FIELD_NONE,
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_CHARS,	/* A string in the record itself. */
	FIELD_DATA_LOC, /* Says where in the record a string is. */
};

/* A field of a tracepoint's record. */
struct field_location {
	__u16 offset;
	__u8 size;
	__u8 kind; /* enum field_kind */
};

/* What to read from one tracepoint. Each list ends at its first FIELD_NONE, except `number`. */
struct event_layout {
	struct field_location key[KEY_FIELDS], number[VALUE_NUMBERS], text, result;
};

/* How a probe's calls lie among the others of their thread. */
enum nesting {
	NEST_FREE,    /* Between any two tracepoints: it may outlive the call that it began in. */
	NEST_KERNEL,  /* A stretch of kernel code. */
	NEST_SYSCALL, /* Likewise, and never inside other kernel code. */
	NEST_USER,    /* A user function. */
};

#define PLAN_ACTIVE (1U << 0)
#define PLAN_COUNT (1U << 2)	      /* A single event, with no duration. */
#define PLAN_ANY_CONTEXT (1U << 3)    /* May fire in an interrupt, or where allocating is unsafe. */
#define PLAN_FALLBACK (1U << 4)	      /* A raw tracepoint program follows each classic one. */
#define PLAN_NEGATED (1U << 5)	      /* The result is stored as a positive errno. */
#define PLAN_RESULT_INT (1U << 6)     /* A function returns 32 bits, */
#define PLAN_RESULT_LONG (1U << 7)    /* or 64, */
#define PLAN_RESULT_POINTER (1U << 8) /* or a pointer, of which only an errno is kept. */
#define PLAN_NO_RETURN (1U << 9)      /* A system call that never comes back. */
#define PLAN_FORKS (1U << 10)	      /* A system call that comes back in the child too. */
#define PLAN_VALUES_AT_START (1U << 11)
#define PLAN_VALUES_AT_END (1U << 12)

#define LABEL_TEXT_BIT (1U << VALUE_NUMBERS)

/* One probe, as the programs see it. Its index is its id; 0 is no probe. */
struct probe_plan {
	__u32 flags;
	__u32 divisor;	 /* Time one call in this many. */
	__u64 since_ns;	 /* Calls that began earlier belong to an earlier probe. */
	__u8 nesting;	 /* enum nesting */
	__u8 labels;	 /* A bit for each number that is a label, and LABEL_TEXT_BIT. */
	__u8 time_next;	 /* Time the next call, so that each drain has one. */
	__u8 generation; /* Of the programs that serve it. Two are attached during a reload. */
	__u32 unmatched, lost; /* These only rise. */
	__u32 left_serial;     /* The daemon has found that this call of a user function is over. */
	__u16 stack_second, stacks; /* How many stacks were taken in which second. */
	struct event_layout enter, exit;
};

/* For each CPU and probe. These only rise. Probe 0 has the system calls that nobody watches. */
struct probe_usage {
	__u32 hits;
	__u32 untimed; /* Calls that the divisor left out. */
};

/* An attach cookie is a probe's id, with COOKIE_EXIT at the end of a call in the kernel. */
#define COOKIE_PROBE(cookie) ((__u16)(cookie))
#define COOKIE_EXIT (1U << 16)
/* That of a uprobe has instead the parts of a `struct probe_site`, and a number of its own. */
#define SITE_COOKIE(probe, flags, condition, number)                                               \
	((probe) | (__u32)(flags) << 16 | (__u64)(condition) << 26 | (__u64)(number) << 40)
#define COOKIE_SITE_FLAGS(cookie) ((cookie) >> 16 & 0x3ff)
#define COOKIE_CONDITION(cookie) ((cookie) >> 26 & 0x3fff)

#define SYSCALL_NUMBERS 640

/* Linux 6.1 gives tp_btf programs no cookie, so they find their probe in a table of routes. */
enum route {
	ROUTE_NONE,
	ROUTE_BLOCK,
	ROUTE_RUN_QUEUE,
	ROUTE_SYSCALLS,
	ROUTE_SYSCALLS_32_BIT = ROUTE_SYSCALLS + SYSCALL_NUMBERS,
	ROUTE_COUNT = ROUTE_SYSCALLS_32_BIT + SYSCALL_NUMBERS,
};

/* Results from -1 to this are errors. NFSv4's own begin at 10001. */
#define ERROR_MOST 16383

/* Calls in progress */

/* The fields that are kept of one call. A short string may stand in a number. */
struct call_values {
	__u64 number[VALUE_NUMBERS];
	char text[VALUE_TEXT_SIZE];
};

#define MINOR_BITS 20 /* Of a device's number inside the kernel. */

enum block_value {
	BLOCK_DEVICE,
	BLOCK_OPERATION,
	BLOCK_SECTOR,
	BLOCK_BYTES
};

#define CALL_UNTIMED (1U << 0)	   /* Left out by the divisor, and kept only to pair its end. */
#define CALL_NO_FIELDS (1U << 1)   /* Its fields could not be read. */
#define CALL_RESTARTS (1U << 2)	   /* A user function is jumping back to its own entry. */
#define CALL_LINKS_FRAME (1U << 3) /* From SITE_LINKS_FRAME. */

struct open_call {
	__u64 start_ns;
	__u64 key; /* What its end must match. For a user function, its return address. */
	__u64 sp;  /* The stack pointer at its start. In Go, from the top of the stack. */
	/* The thread's clocks at its start. */
	__u64 off_cpu_ns, run_queue_ns;
	__u32 sleeps;
	__u32 serial;
	__u16 probe; /* 0 once it is void. */
	__u8 nesting;
	__u8 flags;
	__u8 sampled;	 /* A sample carries its serial, so the daemon wants to know how it ends. */
	__u16 entry_tag; /* If not 0, the call ends before the thread leaves the kernel. */
	struct call_values values;
};

#define CALLS_INLINE 7
#define CALLS_MAX 64 /* Those past CALLS_INLINE are in the map of pending calls. */

/* The calls that one thread is inside, outermost first. */
struct thread_calls {
	__u16 depth;
	__u16 too_deep; /* Calls that found no room, and whose ends are still to come. */
	__u16 too_deep_probe;
	__u8 busy;
	__u8 handled;	 /* Events that pair_fallback() need not repeat. */
	__u64 queued_ns; /* When it joined a run queue, if that is watched. */
	struct open_call call[CALLS_INLINE];
};

/* Who began a call. */
struct call_origin {
	struct task_labels task;
	__u16 during[CALL_MARK_DEPTH];
	__u64 stack;
	__u32 tid, unused;
};

struct pending_key {
	__u64 key;
	__u32 probe; /* 0 for a thread's call past CALLS_INLINE. */
	__u32 depth; /* Of such a call, whose key is the thread. */
};

struct pending_call {
	struct open_call call;
	struct call_origin origin;
	__u64 goroutine;
};

#define GO_G_STACK_TOP 8 /* The offset of stack.hi in a goroutine. */

/* Enough to tell, from a process's memory, whether its call of a user function is still open. */
struct user_frame {
	__u64 sp; /* 0 for other calls. */
	__u64 goroutine;
	__u32 return_address; /* Its low half. */
	/* Where calls use a link register: the chain of frames can tell, if it is at rest. */
	__u32 links_frame;
	__u64 innermost_fp; /* 0 while the thread runs, and in Go. */
};

/* Histograms */

/* What the calls of one histogram have in common. */
struct series {
	__u64 hash; /* 0: the slot is free. */
	__u16 probe, error;
	__u32 split; /* Their time is known to divide into on-CPU, run queue and blocked. */
	__u16 during[CALL_MARK_DEPTH];
	struct call_values values; /* Only those that are labels hold for all. */
	/* A coarse series merges calls that differ in these. */
	__u64 stack; /* Of a counted event. */
	struct task_labels task;
};

#define CELL_TAG(series, bucket) ((__u64)((series) + 1) << 32 | (bucket))
#define CELL_SERIES(tag) ((__u32)((tag) >> 32) - 1)
#define CELL_BUCKET(tag) ((__u32)(tag))

/* One bucket of one series. */
struct cell {
	__u64 tag; /* 0: the slot is free. */
	__u64 count, sum_ns, max_ns, on_cpu_ns, run_queue_ns;
};

/* One side of a table: slots with all labels, then coarse ones for when those have run out. */
struct table_size {
	__u32 fine, coarse;
};

/* What one side of the tables holds. The daemon resets it. */
struct side_usage {
	__u32 has_series;
	__u32 thread_cells; /* Those of series with a thread id. */
};

/* Reports */

enum report_type {
	REPORT_DURATION,
	REPORT_CALL,
};

/* How long a sampled call took. */
struct duration_report {
	__u16 type, probe;
	__u32 serial;
	__u64 duration_ns;
};

/* What is known of a call when it ends, or so far. */
struct call_measure {
	__u64 duration_ns, on_cpu_ns, run_queue_ns;
	__s64 result;
	__u16 during[CALL_MARK_DEPTH];
	__u8 split, has_result;
	__u8 context; /* enum context */
	__u8 unused;
	__u32 side;
};

static inline __attribute__((always_inline)) __u16 error_of(const struct call_measure *measure)
{
	__u64 error = -measure->result;

	return measure->has_result && error <= ERROR_MOST ? error : 0;
}

/* A slow call, on the ring buffer, or a call in flight, from an iterator. */
struct call_report {
	__u16 type, probe;
	__u32 serial;
	__u64 start_ns;
	struct call_measure measure;
	struct call_origin origin;
	struct call_values values;
	struct user_frame frame;
	__u32 sampled;
	__u32 keyed; /* It may end on any thread. */
};

enum latency_counter {
	LATENCY_NO_STORAGE,
	LATENCY_REENTERED,
	LATENCY_TOO_DEEP,
	LATENCY_PENDING_FULL,
	LATENCY_TABLE_FULL,
	LATENCY_COARSE,
	LATENCY_RING_FULL,
	LATENCY_NO_FIELDS,
	LATENCY_COUNTER_COUNT
};
