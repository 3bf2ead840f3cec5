/* The step from a signal handler's frame to the code that the signal interrupted. */
#pragma once

#include "bpf/unwind/registers.h"

ARCH_INLINE enum stack_end step_signal(struct unwind_state *state, unwind_read_fn read,
				       void *memory)
{
	__u64 frame = state->registers[ARCH_SP];

	for (__u32 i = 0; i < ARCH_REGISTERS; i++)
		if (i != ARCH_SP)
			unwind_note_saved(state, i, frame + arch_signal_slot(i));
	state->in_call = state->by_fp = false;
	state->return_slot = 0;
	return unwind_arrive(state, read(memory, frame + arch_signal_slot(ARCH_SP)),
			     read(memory, frame + arch_signal_slot(ARCH_IP)));
}
