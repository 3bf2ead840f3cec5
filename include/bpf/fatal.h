/* What bpf/fatal/fatal.bpf.c tells the daemon. */
#pragma once

#include "include/bpf/common.h"

/* A process crashed, or was chosen by the OOM killer. */
struct fatal_record {
	struct task_labels victim;
	__u64 time_ns; /* Monotonic. */
	__u64 stack;
	__u32 signal; /* 0 for an OOM kill, which has the rest. */
	__u32 limit_on_v1;
	__u64 held_pages;		 /* Resident or swapped. */
	__u64 limit_pages, limit_cgroup; /* 0 if the machine ran out. */
	char limit_name[64];
};

/* The entries of `fatal_numbers`. */
enum fatal_number {
	FATAL_RING_FULL, /* These two only rise. */
	FATAL_COST_NS,
	/* The governor's: one crash in this many has its stack taken, or none if it is 0. */
	FATAL_STACK_DIVISOR,
	FATAL_NUMBER_COUNT
};
