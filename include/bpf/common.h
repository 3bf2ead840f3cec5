/* What every BPF program shares with the daemon. Structs used as map keys have no padding. */
#pragma once

#include <linux/types.h>

#define COMM_SIZE 16

/* The one entry of `shared_control`. The daemon writes it; programs read it. */
struct control {
	__u32 side; /* Which of the two sets of maps is being filled. */
	__u32 paused;
	__u64 only_cgroup; /* A cgroup id, or 0 for the whole machine. */
	__u32 runs_active; /* Whether any task can have a run label. */
	__u32 daemon_pid;
};

/* One for each CPU in `shared_gates`, on a cache line of its own. */
struct gate {
	__u64 inside; /* Programs between gate_enter() and gate_leave(). */
	__u64 unused[7];
};

enum context {
	CONTEXT_USER,
	CONTEXT_KERNEL,
	CONTEXT_SOFTIRQ,
	CONTEXT_HARDIRQ,
};

/* Whom an event belongs to. Interrupt work has `context` and `cpu`, and zeros for the rest. */
struct task_labels {
	__u64 cgroup;
	__u32 pid, uid;
	__u32 tid; /* 0 where threads are summed. */
	__u32 ppid;
	__u32 run;
	__u16 context; /* enum context */
	__u16 cpu;
	char comm[COMM_SIZE], thread[COMM_SIZE];
};

#define CALL_MARK_DEPTH 4

/* The watched calls that a thread is inside, outermost first; zeros past the last. */
struct call_mark {
	__u16 probe[CALL_MARK_DEPTH];
	__u32 serial[CALL_MARK_DEPTH]; /* Tells single calls apart, to learn how long each took. */
};

/* Entries of each program's `counters` map. */
#define COUNTERS_MAX 32
