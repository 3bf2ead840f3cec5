/*
 * The buckets of every histogram, in the kernel and out. Each power of two is cut in 32, so the
 * middle of a bucket is within 1.6% of all that is in it. The numbering is stored: never change it.
 */
#pragma once

#include <linux/types.h>

#define BUCKET_SUB_BITS 5
#define BUCKET_SUBS (1 << BUCKET_SUB_BITS)
#define BUCKET_COUNT ((64 - BUCKET_SUB_BITS + 1) * BUCKET_SUBS)

/* Has no branches, which keeps the verifier's work small. */
static inline __attribute__((always_inline)) __u32 bucket_of(__u64 ns)
{
	__u64 rest = ns >> BUCKET_SUB_BITS, shift = 0;

#ifdef __bpf__
#pragma unroll
#endif
	for (int bits = 32; bits; bits /= 2) {
		__u64 step = -(rest >> bits);

		__asm__("" : "+r"(step)); /* Or the compiler would make a branch of it. */
		step = (step >> 63) * bits;
		rest >>= step;
		shift += step;
	}
	return (__u32)((shift << BUCKET_SUB_BITS) + (ns >> shift));
}

/* The least and the greatest duration in a bucket. */
static inline __u64 bucket_low(__u32 bucket)
{
	if (bucket < BUCKET_SUBS)
		return bucket;
	return (__u64)(BUCKET_SUBS + bucket % BUCKET_SUBS) << (bucket / BUCKET_SUBS - 1);
}

static inline __u64 bucket_high(__u32 bucket)
{
	return bucket + 1 < BUCKET_COUNT ? bucket_low(bucket + 1) - 1 : ~0ULL;
}
