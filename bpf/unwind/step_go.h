/*
 * What the steps from a Go thread's own stack to that of the goroutine that it works for have in
 * common. The steps are in arch/.
 */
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
 * A goroutine also comes to runtime.morestack to be preempted, and the thread then goes on in the
 * scheduler, for none or for another. So it counts only if it stopped at a call of this code.
 */
ARCH_INLINE bool unwind_go_called_here(const struct unwind_state *state, __u64 ip,
				       unwind_read_fn read, void *memory)
{
	__u64 called = ip + arch_call_distance(read(memory, ip - 8));

	return called - state->ip + GO_MORESTACK_REACH <= 2ULL * GO_MORESTACK_REACH;
}
