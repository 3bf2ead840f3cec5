/* What the pass over threads, and the programs in bpf/blockers/, tell the blockers collector. */
#pragma once

#include "include/bpf/waits.h"

/* What a thread waits on, and so how to find who is behind it. */
enum target_kind {
	TARGET_NONE,	  /* Nobody: it runs, asked to sleep, or waits for its next request. */
	TARGET_UNCHANGED, /* As in the last pass. */
	TARGET_UNKNOWN,	  /* Only its waker will tell. */

	/* These may have an `owner`, which is read again in each pass. */
	TARGET_LOCK_WORD,   /* A thread id in the waiter's pid namespace. */
	TARGET_RUNTIME,	    /* An address in the owner's stack. Such waiters wake by themselves, to
			       retry. */
	TARGET_KERNEL_LOCK, /* A thread id. */
	TARGET_FILE_LOCK,   /* A process id, like the next. */
	TARGET_CHILD,

	/* These have a `channel`. */
	TARGET_PIPE,
	TARGET_UNIX,
	TARGET_SOCKET_PAIR,
	TARGET_TCP,
	TARGET_UDP,

	TARGET_CPU,
	TARGET_QUOTA,
	TARGET_DISK,
	TARGET_NFS,
};

static inline int target_has_owner(__u32 kind)
{
	return kind >= TARGET_LOCK_WORD && kind <= TARGET_CHILD;
}

static inline int target_has_address(__u32 kind)
{
	return kind == TARGET_TCP || kind == TARGET_UDP;
}

#define TARGET_NAME_SIZE 48

struct wait_target {
	__u16 kind;
	__u16 is_shared;   /* The owner of a lock word may be in another process. */
	__u32 quota_level; /* How far below the root the throttled cgroup is, or 0. */
	__u64 owner;
	__u64 channel; /* The key of its other end, or of the open file that has a flock() lock. */
	union {
		char name[TARGET_NAME_SIZE]; /* Of a disk, or an NFS mount's source. */
		struct {
			__u32 address[4]; /* IPv6, or IPv4 mapped into it. */
			__u16 port;
		} peer;
		__u64 other_owner; /* A second reading of a runtime's `owner`, if the first is none.
				    */
		struct locked_file {
			__u64 inode;
			__u32 device, fd;
		} file;
	};
};

/* Such a lock belongs to an open file. Its `owner` only took it, and may have ended since. */
static inline int target_is_flock(const struct wait_target *target)
{
	return target->kind == TARGET_FILE_LOCK && target->channel;
}

/* What a pass writes for each thread. Only `record` is filled in unless the pass is observed. */
struct seen_thread {
	struct wait_record record;
	struct wait_target target;
	__u32 tid;
	__u32 pid_namespace, inner_tid; /* Its innermost, and its id there. */
	__u32 cpu;
	__u32 running; /* It then has a stack only if the pass itself took its CPU. */
	__u32 disk;    /* The one under the file of its system call, or 0. */
	__u64 stack_pointer, thread_pointer; /* Its stack in use lies between these. */
	__u64 switches, run_ns, io_bytes;    /* Since it began. */
	__u64 waited_ns;		     /* At most: the time since it last came onto a CPU. */
};

/* A sleeping thread whose next waker is to be reported. It lies at the thread's id, wrapped. */
struct wake_mark {
	__u32 tid;	   /* 0 in a free one. */
	__u32 interrupted; /* A timer or a signal has woken it, and it may be waiting again. */
	__u64 switches;
	__u64 place;   /* Where it had entered the kernel, if it was interrupted. */
	__u64 channel; /* If it waits for a network socket, whose wake-ups come from interrupts. */
};

/* The end of a marked wait. */
struct wake {
	__u32 tid;
	__u32 waker_tid, waker_pid; /* Zeros unless a thread ended it. */
	__u32 by_network;
	__u64 switches; /* The mark's. */
	__u64 time_ns;
};

/* A process that has one of the wanted channels open. Its id is 0 if it is out of scope. */
struct channel_end {
	__u64 channel, pid;
	__u64 start_ns; /* Of the process. */
};

#define WANTED_CHANNELS 256

struct running_sample {
	__u64 tid, stack;
};

enum blockers_counter {
	BLOCKERS_WAKES_LOST,
	BLOCKERS_COUNTER_COUNT
};
