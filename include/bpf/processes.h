/* What the hooks on processes, and the pass over all of them, send up one ring buffer. */
#pragma once

#include "include/bpf/common.h"

#define PROGRAM_NAME_SIZE 64
#define ARGUMENTS_SIZE 1536
#define DIRECTORY_SIZE 512
#define DIRECTORY_PART_SIZE 256
#define RUNTIME_STEMS_MAX 32

enum process_event {
	PROCESS_FORKED, /* struct fork_record */
	PROCESS_EXECED, /* struct exec_record, or with arguments struct script_record */
	PROCESS_SEEN,	/* struct seen_record, from the pass */
	PROCESS_EXITED, /* struct exit_record. Threads that end together may each send one. */
	PROCESS_FREED,	/* struct totals_record, with the work that came after the exit */
};

#define PROCESS_HAS_MEMORY 1U
#define PROCESS_IS_KERNEL 2U
#define PROCESS_IS_ZOMBIE 4U

struct process_header {
	__u16 event, flags;
	__u32 pid, parent_pid;
	__u32 execs;	/* Rises with each exec(). */
	__u64 start_ns; /* Since boot. */
};

struct fork_record {
	struct process_header header;
	__u64 private_pages; /* Anonymous and swapped: what it has from its parent. */
};

/* Over all its threads, since it started. Threads that end meanwhile can make them too low. */
struct process_totals {
	__u64 cpu_ns;
	__u64 user_ticks_ns, kernel_ticks_ns;
	__u64 read_bytes, written_bytes, minor_faults, major_faults;
	__u64 peak_pages;
};

struct totals_record {
	struct process_header header;
	struct process_totals totals;
};

struct exit_record {
	struct totals_record base;
	struct task_labels task;
	__u64 end_ns; /* Since boot. */
	__u32 status, unused;
};

/* What it takes to look at a file as the process would. */
struct process_rights {
	__u32 uid, gid, mount_namespace;
};

/* In the kernel's order. */
enum process_pages {
	PAGES_FILE,
	PAGES_ANON,
	PAGES_SWAP,
	PAGES_SHMEM,
	PAGES_KINDS
};

struct seen_record {
	struct totals_record base;
	struct task_labels task;
	__u64 pages[PAGES_KINDS];
	__u32 threads, executable;
	struct process_rights rights;
	char program[PROGRAM_NAME_SIZE]; /* The name of its executable. */
};

struct exec_record {
	struct process_header header;
	__u32 executable;
	char comm[COMM_SIZE];
	char program[PROGRAM_NAME_SIZE]; /* The last part of the path that it was run by. */
	char script[PROGRAM_NAME_SIZE];	 /* The file whose #! line named the program, or "". */
};

/* Only runtimes and shells have their arguments read. */
struct script_record {
	struct exec_record exec;
	struct process_rights rights;
	__u32 arguments_size; /* It may be more than were read. */
	__s32 directory_size; /* -1 if the path is too long. */
	char arguments[ARGUMENTS_SIZE];
	/* The working directory, backwards, with a NUL after each part. */
	char directory[DIRECTORY_SIZE + DIRECTORY_PART_SIZE];
};

/* The daemon writes it; the programs read it. */
struct process_settings {
	__u64 runtime_stems[RUNTIME_STEMS_MAX]; /* As program_stem() gives them. */
	__u32 wake_bytes;
	__u32 wake_for_scripts;
	__u32 hooks_off;
};

enum process_counter {
	PROCESS_RING_FULL,
	PROCESS_COST_NS,
	PROCESS_COUNTER_COUNT
};

/* The first letters of a name, up to eight, as a number: "python3.11" and "python" have one. */
static inline __u64 program_stem(const char *name)
{
	__u64 stem = 0;

	for (int i = 0; i < 8 && name[i] >= 'a' && name[i] <= 'z'; i++)
		stem = stem << 8 | (__u8)name[i];
	return stem;
}
