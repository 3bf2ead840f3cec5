/*
 * The threads that are waiting for a sleeping lock. The locks programs keep the table, and any
 * program may read it. It is empty while they do not run. Nothing here takes a lock.
 */
#pragma once

#include "bpf/common/kernel.bpf.h"
#include "include/bpf/locks.h"

#define SLEEPER_COUNT 4096
#define SLEEPER_PROBES 4

/* By thread id, with entries claimed by compare-and-swap. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, SLEEPER_COUNT);
	__type(key, __u32);
	__type(value, struct lock_sleeper);
} shared_lock_sleepers SEC(".maps");

static __always_inline struct lock_sleeper *sleeper_at(__u32 tid, __u32 probe)
{
	/* Threads that wait together often have consecutive ids, so later tries go far away. */
	__u32 index = (tid + probe * (SLEEPER_COUNT / SLEEPER_PROBES + 1)) % SLEEPER_COUNT;

	return bpf_map_lookup_elem(&shared_lock_sleepers, &index);
}

static __always_inline struct lock_sleeper *sleeper_find(__u32 tid)
{
#pragma unroll
	for (__u32 i = 0; i < SLEEPER_PROBES; i++) {
		struct lock_sleeper *sleeper = sleeper_at(tid, i);

		if (sleeper && sleeper->tid == tid)
			return sleeper;
	}
	return NULL;
}

static __always_inline struct lock_sleeper *sleeper_claim(__u32 tid)
{
#pragma unroll
	for (__u32 i = 0; i < SLEEPER_PROBES; i++) {
		struct lock_sleeper *sleeper = sleeper_at(tid, i);

		if (sleeper && __sync_val_compare_and_swap(&sleeper->tid, 0, tid) == 0)
			return sleeper;
	}
	return NULL;
}
