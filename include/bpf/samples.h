/* The table in which a program counts samples by labels and stack, as the daemon sees it. */
#pragma once

#include "include/bpf/common.h"

struct sample_key {
	struct task_labels labels;
	struct call_mark mark;
	__u64 stack;
	__u64 extra; /* Whatever else the program tells its samples apart by. */
};

struct sample_sums {
	__u64 count, weight;
};

struct sample_row {
	__u64 hash; /* Of the key; 0 in a free row. */
	struct sample_key key;
	struct sample_sums sums;
};

/* One sample. If it finds no row, it goes up a ring buffer in this form. */
struct raw_sample {
	struct sample_key key;
	__u64 weight;
	__u64 side;
};

struct sample_table_state {
	/* By side. It goes past `row_count` when the rows are full. The daemon resets it. */
	__u64 rows_taken[2];
	__u64 unused[6]; /* The rest is only read, so it gets a cache line of its own. */
	__u32 row_count; /* On each side. */
	__u32 wake_bytes;
};

/* The first entries of such a program's `counters`. */
enum sample_counter {
	SAMPLES_TAKEN,
	SAMPLES_MAP_FULL,
	SAMPLES_COUNTER_COUNT
};
