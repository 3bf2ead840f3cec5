/* What the pass over waiting threads shares with the daemon. */
#pragma once

#include "include/bpf/common.h"

enum wait_state {
	WAIT_RUNNABLE,
	WAIT_SLEEPING,
	WAIT_UNINTERRUPTIBLE,
	WAIT_IDLE, /* TASK_IDLE, or parked. */
	WAIT_STOPPED,
	WAIT_STATE_COUNT
};

/* What kind of system call a thread is in. The daemon gives the program a table of these. */
enum wait_call {
	WAIT_CALL_OTHER,
	WAIT_CALL_NONE, /* It came by a fault or an interrupt, or has no user part. */
	WAIT_CALL_READ, /* These three have a descriptor as their first argument. */
	WAIT_CALL_WRITE,
	WAIT_CALL_FILE,
	WAIT_CALL_FILE_LOCK,
	WAIT_CALL_ACCEPT,
	WAIT_CALL_FUTEX,
	WAIT_CALL_SLEEP,
	WAIT_CALL_POLL,
	WAIT_CALL_SELECT,
	WAIT_CALL_EPOLL,
	WAIT_CALL_ASYNC,
	WAIT_CALL_CHILD,
	WAIT_CALL_SIGNAL,
	WAIT_CALL_IPC,
	WAIT_CALL_RESTART,
	WAIT_CALL_COUNT
};

#define WAIT_SYSTEM_CALLS 512

/* What that descriptor is open on. */
enum wait_file {
	WAIT_FILE_NONE,
	WAIT_FILE_PIPE,
	WAIT_FILE_SOCKET,	 /* This side is the client, or is in the middle of a request. */
	WAIT_FILE_SERVER_SOCKET, /* What comes next is a request. */
	WAIT_FILE_DEVICE,	 /* Also terminals, eventfd, inotify and their like. */
	WAIT_FILE_NFS,
	WAIT_FILE_FUSE,
};

/* What a futex is used as, going by the operation and the value that the thread expects. */
enum wait_futex {
	WAIT_FUTEX_UNKNOWN,
	WAIT_FUTEX_MUTEX,
	WAIT_FUTEX_LIKELY_MUTEX,
	WAIT_FUTEX_CONDITION, /* Or a semaphore: glibc waits for both alike. */
	WAIT_FUTEX_PARKED,
	WAIT_FUTEX_JOIN,
};

#define WAIT_IN_IOWAIT 0x01
#define WAIT_IN_MEMSTALL 0x02
#define WAIT_ON_LOCK 0x04 /* A sleeping lock of the kernel's. */
#define WAIT_THROTTLED 0x08
#define WAIT_KERNEL_THREAD 0x10
#define WAIT_FOR_REPLY 0x20 /* It polls a TCP connection on which it has sent a request. */
#define WAIT_LONG 0x40	    /* It has not run for WAIT_LONG_NS. */
#define WAIT_YOUNG 0x80	    /* It began less than WAIT_LONG_NS ago. */
#define WAIT_USUAL 0x100    /* It sleeps where it first did, and does not mostly compute. */
#define WAIT_HABITUAL 0x200 /* That too, and nine tenths of its sleep was there, for minutes. */
#define WAIT_TIMED 0x400    /* A futex wait with a timeout. */
#define WAIT_UNREAD 0x800   /* Its memory was locked, so the next pass reads its call again. */

#define WAIT_LONG_NS 9000000000ULL
/* A place stops being the usual one once this many times as long has been spent elsewhere. */
#define WAIT_DISPLACE_FACTOR 16
/* A place with a shallower stack takes over after this long at the earliest. */
#define WAIT_SHALLOWER_NS 30000000000LL

/* All that is known of a wait without any function's name. */
struct wait_facts {
	__u8 state, call, file, futex; /* The enums above. */
	__u32 flags;
};

/* One waiting thread in one pass. Equal records add up, so it has no padding. */
struct wait_record {
	struct task_labels task;
	struct call_mark mark;
	struct wait_facts facts;
	__u64 stack;
	__u64 futex_address;
	__u64 futex_code, futex_offset; /* If the word lies in a file's data or bss. */
};

/* The daemon sets it before each pass, and the program counts in `room` and what follows. */
struct wait_pass {
	__u64 now_ns, weight_ns;
	__u32 number;
	__u32 generation; /* A change has every stack captured anew. */
	__u32 relabel;	  /* Read the names of threads that have not run, too. */
	__u32 observed; /* Write all of each `struct seen_thread`, and those of running threads too.
			 */
	__u32 room;	/* How many more threads may be given storage. */
	__u32 stored;	/* Threads that have it. */
	__u32 threads;	/* Visited, in scope or not. */
	__u32 fresh;	/* Met for the first time. */
	__u32 on_cpu;	/* Running or runnable. */
	__u32 held_up;	/* Uninterruptible, after a mutex, or inside a watched call. */
};
