/*
 * What bpf/locks/locks.bpf.c shares with the daemon. Every wait is added to a tally of its CPU, so
 * totals are exact. As many as a budget allows are also described in a row, with their stack and
 * labels. The daemon shares the other waits out among those rows.
 */
#pragma once

#include "include/bpf/buckets.h"
#include "include/bpf/common.h"

enum lock_type {
	LOCK_SPINLOCK,
	LOCK_RWLOCK_READ,
	LOCK_RWLOCK_WRITE,
	LOCK_MUTEX,
	LOCK_RWSEM_READ,
	LOCK_RWSEM_WRITE,
	LOCK_SEMAPHORE,
	LOCK_RT_MUTEX,
	LOCK_RT_RWLOCK_READ,
	LOCK_RT_RWLOCK_WRITE,
	LOCK_PERCPU_RWSEM_READ,
	LOCK_PERCPU_RWSEM_WRITE,
	LOCK_OTHER,
	LOCK_TYPE_COUNT
};

static inline int lock_type_spins(__u32 type)
{
	return type <= LOCK_RWLOCK_WRITE;
}

/*
 * Each CPU has, on each side, a hash table of tallies for the locks that it tells apart, followed
 * by one tally of each type for all other locks.
 */
struct lock_tally {
	__u64 key; /* lock_key(), or 0 */
	__u64 count, ns, max_ns;
};

/* The top byte of a kernel address tells nothing. Address 0 stands for all other locks. */
static inline __u64 lock_key(__u64 address, __u32 type)
{
	return address << 8 | type;
}

/* What structure a lock lies in. */
enum location_kind {
	LOCATION_UNKNOWN,
	IN_SLAB,      /* `name` is the cache, `number` its object size. */
	IN_PAGE,      /* A page table's `struct page`. */
	IN_MM,	      /* `name` and `number` are the process and its pid. */
	IN_SIGHAND,   /* The same. */
	IN_RUN_QUEUE, /* `number` is the CPU. */
	IN_ZONE,      /* `name` is the zone, `number` its node. */
};

#define LOCATION_NAME_SIZE 32

struct lock_location {
	__u32 kind; /* enum location_kind */
	__u32 number;
	__u64 offset; /* In a slab object. */
	char name[LOCATION_NAME_SIZE];
};

#define LOCK_OWNER_READERS 0xffffffff

/* The thread that held a lock when the wait began. Zeros if that is not known. */
struct lock_owner {
	__u32 tid;
	char name[COMM_SIZE];
};

#define LOCK_INLINE_DEPTH 20

/* What tells one row from another. It has no padding. */
struct lock_wait {
	__u64 address; /* 0 if the lock has no tally of its own and `location` gives its class. */
	__u16 type;    /* enum lock_type */
	__u16 tallied; /* The lock has a tally of its own. */
	struct lock_owner owner;
	struct lock_location location;
	struct task_labels task;
	struct call_mark mark;
	__u64 stack;			 /* Sleeping locks: from stack_capture(). */
	__u64 frames[LOCK_INLINE_DEPTH]; /* Spinning locks: the kernel stack, then zeros. */
};

/* Powers of two. Bucket 0 is all below 2^LOCK_BUCKET_SHIFT ns, and the last has no upper end. */
#define LOCK_BUCKETS 24
#define LOCK_BUCKET_SHIFT 8

static inline __u64 lock_bucket_low(__u32 bucket)
{
	return bucket ? 1ULL << (bucket + LOCK_BUCKET_SHIFT - 1) : 0;
}

static inline __u32 lock_bucket_of(__u64 ns)
{
	__u32 power = bucket_of(ns) / BUCKET_SUBS + BUCKET_SUB_BITS;

	if (power <= LOCK_BUCKET_SHIFT)
		return 0;
	return power - LOCK_BUCKET_SHIFT < LOCK_BUCKETS ? power - LOCK_BUCKET_SHIFT
							: LOCK_BUCKETS - 1;
}

struct lock_row {
	__u64 hash; /* Of `wait`; 0 in a free row. */
	__u64 count, ns, max_ns;
	__u64 extra_count, extra_ns; /* An estimate of the like waits that were passed over. */
	__u32 buckets[LOCK_BUCKETS]; /* With the extra waits. */
	struct lock_wait wait;
};

/* How much of one side's table of rows is taken, and since when. */
struct lock_usage {
	__u64 rows, since_ns;
};

/* A thread that waits for a sleeping lock. */
struct lock_sleeper {
	__u32 tid; /* 0 in a free entry. */
	__u32 flags;
	__u64 address, start_ns;
	struct lock_owner owner;
};

enum lock_counter {
	LOCK_LOST_NESTED,
	LOCK_LOST_NO_ROOM,
	LOCK_ROWS_FULL,
	LOCK_COST_NS,
	LOCK_COUNTER_COUNT
};
