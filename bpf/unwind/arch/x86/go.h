/* The steps from a Go thread's own stack to that of its goroutine, on x86-64. */
#pragma once

#include "bpf/unwind/step_go.h"

#define GO_SWITCH_READS_LITTLE false

/*
 * The stack pointer at which a goroutine left its own stack, or 0. The register may have been used
 * for something else, so it counts only if the frame pointer that was saved beside it is right.
 */
ARCH_INLINE __u64 unwind_go_saved_sp(const struct unwind_state *state, unwind_read_fn read,
				     void *memory)
{
	__u64 g = read(memory, unwind_go_thread(state, read, memory) + ARCH_GO_M_GOROUTINE);
	__u64 fp = unwind_register(state, ARCH_FP, read, memory);

	if (fp == UNWIND_UNREADABLE || read(memory, g + ARCH_GO_G_SAVED_FP) != fp)
		return 0;
	return read(memory, g + ARCH_GO_G_SAVED_SP);
}

ARCH_INLINE enum stack_end step_go(struct unwind_state *state, unwind_read_fn read, void *memory)
{
	__u64 sp = unwind_go_saved_sp(state, read, memory);

	if (!sp)
		return step_frame_pointer(state, true, read, memory);
	state->return_slot = sp;
	state->in_call = true;
	state->by_fp = false;
	return unwind_arrive(state, sp + 8, read(memory, sp));
}

ARCH_INLINE enum stack_end step_go_morestack(struct unwind_state *state, unwind_read_fn read,
					     void *memory)
{
	__u64 slot = unwind_go_thread(state, read, memory) + ARCH_GO_M_GOROUTINE;
	__u64 g = read(memory, slot) ?: read(memory, slot - 8);
	__u64 sp = read(memory, g + ARCH_GO_G_SAVED_SP), ip = read(memory, g + ARCH_GO_G_SAVED_IP);

	if (!sp || !unwind_go_called_here(state, ip, read, memory)) {
		if (state->in_call)
			return STACK_COMPLETE;
		sp = state->registers[ARCH_SP] + 8; /* It has not left the goroutine yet. */
		ip = read(memory, sp - 8);
	}
	state->return_slot = sp - 8;
	state->lost |= 1U << ARCH_FP;
	state->in_call = true;
	state->by_fp = false;
	return unwind_arrive(state, sp, ip);
}
