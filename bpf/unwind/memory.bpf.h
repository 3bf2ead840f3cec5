/*
 * Reads of the memory of the task that is being unwound. The current task's is read directly, which
 * never waits. Another task's is read from chunks that were copied earlier: a read that finds no
 * chunk notes the address in `wanted`, for the caller to fetch.
 */
#pragma once

#include "bpf/stacks/capture.bpf.h"

struct mm_struct___unwind {
	unsigned long start_code, end_code, start_stack;
} __attribute__((preserve_access_index));

/* Prepares a chunk for the memory at an address, and returns how much to copy into it. */
static __always_inline __u64 chunk_begin(struct chunk *chunk, __u64 address)
{
	const __u64 page = 1 << ARCH_PAGE_SHIFT;
	__u64 size = page - address % page; /* The next page may not be there. */

	if (size < 8)
		size = 8;
	OPAQUE(size);
	if (size > CAPTURE_CHUNK_SIZE)
		size = CAPTURE_CHUNK_SIZE;
	chunk->address = address;
	chunk->size = size;
	return size;
}

static __always_inline bool chunk_read(const struct chunk *chunk, __u64 address, __u64 *ret)
{
	__u64 offset = address - chunk->address;

	OPAQUE(offset);
	if (offset > CAPTURE_CHUNK_SIZE - 8 || offset + 8 > chunk->size)
		return false;
	*ret = *(const __u64 *)(chunk->bytes + offset);
	return true;
}

static __always_inline __u64 chunk_word(struct capture *capture, __u64 address)
{
	__u64 word;

	for (int i = 0; i < CAPTURE_CHUNKS; i++)
		if (chunk_read(&capture->chunks[i], address, &word))
			return word;
	if (!capture->wanted)
		capture->wanted = address;
	return UNWIND_UNREADABLE;
}

static __always_inline __u64 own_word(__u64 address)
{
	__u64 word;

	return bpf_probe_read_user(&word, sizeof(word), (void *)address) ? UNWIND_UNREADABLE : word;
}

/* One copy serves several frames. On older kernels a copy into a map may take a lock. */
static __always_inline __u64 own_stack_word(struct capture *capture, __u64 address)
{
	struct chunk *chunk = &capture->chunks[0];

	if (!bpf_probe_read_user(chunk->bytes, chunk_begin(chunk, address), (void *)address))
		return *(const __u64 *)chunk->bytes;
	chunk->size = 0;
	return UNWIND_UNREADABLE;
}

__noinline __u64 walk_stack_word(struct capture *capture, __u64 address)
{
	if (!capture)
		return UNWIND_UNREADABLE;
	if (capture->flags & STACK_OF_OTHER)
		return chunk_word(capture, address);
	return KERNEL_IS_RECENT ? own_stack_word(capture, address) : own_word(address);
}

static __always_inline __u64 walk_read(void *capture, __u64 address)
{
	__u64 word;

	if (KERNEL_IS_RECENT && chunk_read(((struct capture *)capture)->chunks, address, &word))
		return word;
	return walk_stack_word(capture, address);
}

/* Another task's code is never read: that could wait for a dead mount. */
static __always_inline __u64 walk_code_word(struct capture *capture, __u64 address)
{
	if (capture->flags & STACK_OF_OTHER)
		return UNWIND_UNREADABLE;
	return own_word(address);
}
