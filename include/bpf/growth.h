/*
 * Whether memory is growing, which decides whether the hook on pages is worth its cost. The memory
 * programs judge each process by this, and the daemon the machine's shared memory.
 */
#pragma once

#include "include/bpf/common.h"

#define GROWTH_STEP_BYTES (1ULL << 20)
/* After a step, the next is expected within twice the time that this one took, in these bounds. */
#define GROWTH_SHORTEST_NS 1000000000ULL
#define GROWTH_LONGEST_NS (300 * GROWTH_SHORTEST_NS)
/* A size that has not been reached for this long, or twice as long, is forgotten. */
#define GROWTH_EPOCH_NS (30 * GROWTH_SHORTEST_NS)

struct growth_mark {
	__u64 bytes, risen_ns;	    /* The size at the last step, and its time. */
	__u64 peak_bytes, epoch_ns; /* The most that was seen in this epoch, and its start. */
};

/* Returns for how long more growth is to be expected, or 0 if this size is no step up. */
static inline __attribute__((always_inline)) __u64 growth_note(struct growth_mark *mark,
							       __u64 bytes, __u64 now)
{
	__u64 took_ns = now - mark->risen_ns;

	if (bytes > mark->peak_bytes)
		mark->peak_bytes = bytes;
	if (now > mark->epoch_ns + GROWTH_EPOCH_NS) {
		if (mark->peak_bytes < mark->bytes)
			mark->bytes = mark->peak_bytes;
		mark->peak_bytes = bytes;
		mark->epoch_ns = now;
	}
	if (bytes < mark->bytes + GROWTH_STEP_BYTES)
		return 0;
	mark->bytes = bytes;
	mark->risen_ns = now;
	/* One step after a long rest is no trend yet. */
	if (took_ns < GROWTH_SHORTEST_NS / 2 || took_ns > 2 * GROWTH_LONGEST_NS)
		return GROWTH_SHORTEST_NS;
	return 2 * took_ns < GROWTH_LONGEST_NS ? 2 * took_ns : GROWTH_LONGEST_NS;
}

/* Both sides write this. The hook is wanted while either of the first two allows it. */
struct growth_watch {
	__u64 growing_until_ns;
	__s64 credit;	/* Candidates that may still pass while nothing grows. */
	__u64 sampling; /* The daemon clears it before it detaches the hook. */
	__u64 asked;	/* The daemon has been woken, and has not looked yet. */
};

/* As growth_note(), and has the hook wanted for that long. */
static inline __attribute__((always_inline)) __u64
growth_watch_note(volatile struct growth_watch *watch, struct growth_mark *mark, __u64 bytes,
		  __u64 now)
{
	__u64 expected_ns = growth_note(mark, bytes, now);

	if (expected_ns && now + expected_ns > watch->growing_until_ns)
		watch->growing_until_ns = now + expected_ns;
	return expected_ns;
}
