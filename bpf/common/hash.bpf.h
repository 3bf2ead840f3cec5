/* The hash that all programs use. */
#pragma once

#include "bpf/common/kernel.bpf.h"

/* For a given `hash`, no two words give the same result. */
static __always_inline __u64 hash_add(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0xd6e8feb86659fd93ULL;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 32;
}

/* `size` is a constant, and a whole number of words. */
static __always_inline __u64 hash_words(__u64 hash, const void *data, const __u32 size)
{
#pragma unroll
	for (__u32 i = 0; i < size / sizeof(__u64); i++)
		hash = hash_add(hash, ((const __u64 *)data)[i]);
	return hash;
}
