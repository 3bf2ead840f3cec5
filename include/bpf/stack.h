/* What stack capture shares with the daemon. */
#pragma once

#include <linux/types.h>

#define STACK_KERNEL_DEPTH 127
#define STACK_USER_DEPTH 192
#define STACK_WORDS 1024

/* Why a walk ended. */
enum stack_end {
	STACK_GOES_ON,
	STACK_COMPLETE,
	STACK_TOO_DEEP,
	STACK_TABLE_PENDING,
	STACK_NO_ROOM,
	STACK_NO_FRAME_POINTER,
	STACK_UNSUPPORTED,
	STACK_UNREADABLE,
	STACK_BAD_ADDRESS,
	STACK_NO_REGISTERS,
	STACK_TASK_BUSY, /* Another task's: it ran meanwhile, or its memory map was locked. */
	STACK_LOST,	 /* The frames never reached the daemon. */
	STACK_END_COUNT
};

/* Set in the id of a stack that a later capture may find more of. */
#define STACK_ID_PROVISIONAL 1ULL
/* The id of a stack that there was no room to capture. */
#define STACK_ID_LOST 3ULL

/* A code id is a hash under these bits, which no user address or file offset has. */
#define CODE_KIND_SHIFT 61
enum code_kind {
	CODE_FILE = 4,
	CODE_VDSO,
	CODE_ANON,
	/* The frames of a language, in one process and those that it forks. Each takes two words.
	 */
	CODE_MANAGED,
};

enum record_type {
	RECORD_STACK,
	RECORD_CODE,
	RECORD_RUNTIME,
	RECORD_DEFERRED,
};

/* Sent up `shared_records`, cut to the words in use, once in each epoch that has the stack. */
struct stack_record {
	__u16 type;
	__u16 end; /* enum stack_end */
	__u16 kernel_words, words;
	__u64 pid; /* Of the process that sent it first. */
	__u64 id;
	/*
	 * Innermost first: kernel addresses, then user offsets. A code id among those applies to
	 * the offsets that follow it.
	 */
	__u64 word[STACK_WORDS];
};

#define CODE_PATH_SIZE 1024
#define CODE_NAME_SIZE 256

/* Likewise, once in each epoch that has the code in a stack. */
struct code_record {
	__u16 type;
	__u16 is_32_bit;
	__u32 pid;
	__u64 id, start, end, process_start_ns;
	/* See daemon/model/code.h. */
	__u64 cgroup;
	__u32 own_pid, uid, gid, mount_namespace;
	char names[CODE_PATH_SIZE +
		   CODE_NAME_SIZE]; /* The path backwards, a NUL after each part. */
};

/* Likewise, for each CODE_MANAGED id. */
struct runtime_record {
	__u16 type;
	__u64 id;
	__u64 file, base;  /* As in struct runtime_layout. */
	__u64 stack_start; /* It changes at exec, and not at fork. */
};

/* The one entry of `shared_stack_control`. The daemon writes it; programs read it. */
struct stack_control {
	__u32 epoch;	      /* Rises at each drain. */
	__u32 layout_changes; /* Rises when `shared_runtimes` changes. */
	__u32 use_tables;
	__u32 kernel_depth; /* The most that the kernel gives. */
	__u32 sent_sets;    /* Entries of `shared_sent`: a power of two. */
	__u32 recent_rules; /* Entries of `shared_recent_rules`: likewise. */
	__u32 wake_bytes;   /* Stacks wake the daemon only when this much is waiting. */
};

/* One entry of `shared_sent`, which remembers some of the ids that were sent in this epoch. */
#define SENT_WAYS 4
struct sent_set {
	__u64 tag[SENT_WAYS];
};

/* The arguments and results of the programs in bpf/stacks/stacks.bpf.c. */
struct identify_request {
	__u64 address, id;
};

#define READ_KERNEL_SIZE 256
struct read_kernel_request {
	__u64 address, size;
	__u64 data[READ_KERNEL_SIZE / 8];
};
