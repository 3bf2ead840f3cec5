/* The steps from a Go thread's own stack to that of its goroutine, on arm64. */
#pragma once

#include "bpf/unwind/step_go.h"

/* Few enough places for the chunks of a task that is not running. */
#define GO_SWITCH_READS_LITTLE true

#define GO_SWITCH_FRAME_SIZE 16
#define GO_MORESTACK_LINK 3 /* The caller of runtime.morestack keeps its link register in x3. */

/* Until Go 1.21 the change of stacks clears the frame pointer, but the goroutine has its frame. */
ARCH_INLINE enum stack_end step_go(struct unwind_state *state, unwind_read_fn read, void *memory)
{
	__u64 g, sp;

	if (unwind_register(state, ARCH_FP, read, memory))
		return step_frame_pointer(state, true, read, memory);
	g = read(memory, unwind_go_thread(state, read, memory) + ARCH_GO_M_GOROUTINE);
	sp = read(memory, g + ARCH_GO_G_SAVED_SP);
	if (!sp || sp == UNWIND_UNREADABLE)
		return STACK_NO_FRAME_POINTER;
	unwind_note_saved(state, ARCH_FP, sp - 8);
	state->lost |= 1U << ARCH_RETURN_ADDRESS;
	state->return_slot = sp + GO_SWITCH_FRAME_SIZE;
	state->in_call = state->by_derived = true;
	state->by_fp = false;
	return unwind_arrive(state, sp + GO_SWITCH_FRAME_SIZE, read(memory, sp));
}

/* The function whose stack is being grown has no frame yet, so its link register is needed too. */
ARCH_INLINE enum stack_end step_go_morestack(struct unwind_state *state, unwind_read_fn read,
					     void *memory)
{
	__u64 slot = unwind_go_thread(state, read, memory) + ARCH_GO_M_GOROUTINE;
	__u64 less = read(memory, slot) ? 0 : 8, g = read(memory, slot - less);
	__u64 sp = read(memory, g + ARCH_GO_G_SAVED_SP), ip = read(memory, g + ARCH_GO_G_SAVED_IP);

	if (sp && unwind_go_called_here(state, ip, read, memory)) {
		unwind_note_saved(state, ARCH_RETURN_ADDRESS, g + ARCH_GO_G_SAVED_LINK - less);
	} else if (state->in_call) {
		return STACK_COMPLETE;
	} else { /* It has not left the goroutine yet. */
		sp = state->registers[ARCH_SP];
		ip = unwind_register(state, ARCH_RETURN_ADDRESS, read, memory);
		state->registers[ARCH_RETURN_ADDRESS] = state->registers[GO_MORESTACK_LINK];
	}
	state->return_slot = sp;
	state->lost |= 1U << ARCH_FP;
	state->in_call = true;
	state->by_fp = false;
	return unwind_arrive(state, sp, ip);
}
