/* The step from a Go thread's own stack to that of the goroutine that it works for. */
#pragma once

#include "bpf/unwind/step_frame_pointer.h"

/*
 * The stack pointer at which a goroutine left its own stack, or 0. The register may have been used
 * for something else, so it counts only if the frame pointer that was saved beside it is right.
 */
ARCH_INLINE __u64 unwind_go_saved_sp(const struct unwind_state *state, unwind_read_fn read,
				     void *memory)
{
	__u64 g = state->registers[ARCH_GO_G], fp = unwind_register(state, ARCH_FP, read, memory);

	if (state->indirect >> ARCH_GO_G & 1)
		g = read(memory, g);
	g = read(memory, read(memory, g + ARCH_GO_G_M) + ARCH_GO_M_GOROUTINE);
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
