/* The table of sampled pages, which the memory programs fill and the daemon empties. */
#pragma once

#include "include/bpf/common.h"

/* One page in each aligned block of 2 to this power can be sampled. */
#define PAGE_BLOCK_ORDER 6
#define PAGE_WAYS 16

enum page_state {
	PAGE_FILLING = 1, /* A program is writing the sample. */
	PAGE_HELD,
	PAGE_GONE,  /* Freed, or else moved or swapped out; the daemon finds out which. */
	PAGE_MOVED, /* The process still has its content, so the daemon follows its address. */
	PAGE_ENDED, /* Its process held it to the end. */
};

/*
 * A slot is one word, so that each side can change it atomically: the page's block, the process,
 * this flag and the state. 0 is a free slot. Once the daemon has set the flag, only it frees the
 * slot.
 */
#define PAGE_COUNTED 0x80ULL
#define PAGE_SLOT(block, pid, state) ((__u64)(block) << 32 | (__u64)(pid) << 8 | (state))
#define PAGE_SLOT_BLOCK(slot) ((__u32)((slot) >> 32))
#define PAGE_SLOT_PID(slot) ((__u32)(slot) >> 8)
#define PAGE_SLOT_STATE(slot) (0x7f & (slot))
#define PAGE_SLOT_WITH(slot, state) ((~0x7fULL & (slot)) | (state))

struct page_set {
	__u64 slot[PAGE_WAYS];
};

enum page_type {
	PAGE_UNSEEN, /* No check has found it in use yet. */
	PAGE_PRIVATE,
	PAGE_SHARED,
};

/* What belongs to a slot. */
struct page_sample {
	struct task_labels labels;
	__u64 stack;
	__u64 bytes;	  /* How much it stands for. */
	__u64 page, head; /* Its `struct page`, and the first one of its allocation. */
	__u64 taken_ns;

	/* From the checks. */
	__u64 type;  /* enum page_type */
	__u64 index; /* In its mapping. For private memory, that is usually its address in pages. */
	__u64 held_ns; /* When it was last found in use. */
};

/* The daemon writes these; the programs read them. */
struct memory_settings {
	__u32 sets;	 /* A power of two. */
	__u32 doublings; /* Of the period, which the governor adds. */
};

enum memory_counter {
	MEMORY_TAKEN,
	MEMORY_TABLE_FULL,
	MEMORY_TOO_MANY_PROCESSES,
	MEMORY_COST_NS,
	MEMORY_UNCHECKED_EXITS,
	MEMORY_CANDIDATES,
	MEMORY_TIMERS,
	MEMORY_COUNTER_COUNT
};
