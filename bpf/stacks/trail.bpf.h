/*
 * Most of a sample's cost is waiting for memory, since a workload clears the caches between two
 * ticks and each address depends on the last. But consecutive samples read much the same places.
 * So a sample notes where it reads, and the next starts by touching those places all at once.
 * What is found there is never used, so a stale address does no harm.
 */
#pragma once

#include "bpf/common/peek.bpf.h"

#define TRAIL_LENGTH 64

struct trail {
	__u64 count;
	__u64 address[TRAIL_LENGTH];
};

/* `trail` may be NULL. */
static __always_inline void trail_add(struct trail *trail, const volatile void *place)
{
	__u64 at;

	if (!KERNEL_IS_RECENT || !trail)
		return;
	at = trail->count;
	barrier_var(at);
	if (at < TRAIL_LENGTH) {
		trail->address[at] = (__u64)place;
		trail->count = at + 1;
	}
}

#define TRAIL_ADD_FIELD(trail, pointer, field)                                                     \
	trail_add(trail, __builtin_preserve_access_index(&(pointer)->field))

__noinline int trail_replay(struct trail *trail)
{
	__u32 type = WORD_TYPE;

	if (!trail || !type)
		return 0;
#pragma nounroll
	for (__u64 i = 0; i < TRAIL_LENGTH && i < trail->count; i++)
		(void)*(volatile __u8 *)bpf_rdonly_cast((void *)trail->address[i], type);
	trail->count = 0;
	return 0;
}
