/* The steps from a Go thread's own stack to that of the goroutine that it works for. */
#pragma once

#include "bpf/unwind/step_frame_pointer.h"

/* Both ways into runtime.morestack lie within this many bytes of all its code. */
#define GO_MORESTACK_REACH 512

/* The address of the thread's `m`. Go code never saves the register, so it is never lost. */
ARCH_INLINE __u64 unwind_go_thread(const struct unwind_state *state, unwind_read_fn read,
				   void *memory)
{
	__u64 g = state->registers[ARCH_GO_G];

	if (state->indirect >> ARCH_GO_G & 1)
		g = read(memory, g);
	return read(memory, g + ARCH_GO_G_M);
}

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

/*
 * A goroutine also comes here to be preempted, and the thread then goes on in the scheduler, for
 * none or for another. So the step counts only if the goroutine stopped at a call of this code.
 */
ARCH_INLINE enum stack_end step_go_morestack(struct unwind_state *state, unwind_read_fn read,
					     void *memory)
{
	__u64 slot = unwind_go_thread(state, read, memory) + ARCH_GO_M_GOROUTINE;
	__u64 g = read(memory, slot) ?: read(memory, slot - 8);
	__u64 sp = read(memory, g + ARCH_GO_G_SAVED_SP), ip = read(memory, g + ARCH_GO_G_SAVED_IP);
	__u64 called = ip + arch_call_distance(read(memory, ip - 8));

	if (!sp || called - state->ip + GO_MORESTACK_REACH > 2ULL * GO_MORESTACK_REACH) {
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
