/* The step for code with no unwind information, which follows the frame pointer. */
#pragma once

#include "bpf/unwind/registers.h"

/* `trusted`: the code is known to keep a frame pointer. Otherwise it may hold anything. */
ARCH_INLINE enum stack_end step_frame_pointer(struct unwind_state *state, bool trusted,
					      unwind_read_fn read, void *memory)
{
	__u64 fp = unwind_register(state, ARCH_FP, read, memory), ip;
	__u64 size = state->is_32_bit ? 4 : 8, mask = ~0ULL >> (64 - 8 * size);

	trusted |= state->by_fp;
	fp &= mask;
	if (fp == 0 && trusted)
		return STACK_COMPLETE;
	if (fp & (size - 1) || (fp < state->registers[ARCH_SP] && !trusted))
		return STACK_NO_FRAME_POINTER;
	ip = read(memory, fp + size);
	if (ip == UNWIND_UNREADABLE || !(ip & mask))
		return STACK_NO_FRAME_POINTER;
	unwind_note_saved(state, ARCH_FP, fp);
	state->lost |= ARCH_OTHER_SAVED | 1U << ARCH_BASE;
	state->return_slot = fp + size;
	state->in_call = state->by_fp = true;
	return unwind_arrive(state, fp + 2 * size, ip & mask);
}

/* For a 32-bit function that has not yet made its frame, or has left it. */
ARCH_INLINE enum stack_end step_frameless_32_bit(struct unwind_state *state, __u32 words_pushed,
						 unwind_read_fn read, void *memory)
{
	__u64 slot = (__u32)state->registers[ARCH_SP] + 4ULL * words_pushed;
	__u64 ip = read(memory, slot);

	if (ip == UNWIND_UNREADABLE)
		return STACK_UNREADABLE;
	state->return_slot = slot;
	state->in_call = state->by_fp = true;
	return unwind_arrive(state, slot + 4, (__u32)ip);
}
