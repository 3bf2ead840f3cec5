/*
 * HotSpot runs Java on the machine's stack, in code that it generates: the interpreter, compiled
 * methods and stubs. The step adds one such frame and moves to its caller. It needs no state of the
 * thread, and leaves the JVM's own C++ and JNI libraries to the native steps.
 */
#pragma once

#include "bpf/runtimes/hotspot/blobs.bpf.h"
#include "bpf/runtimes/hotspot/continuations.bpf.h"
#include "bpf/runtimes/hotspot/interpreter.bpf.h"

#define HOTSPOT_PHASES_AT_ONCE 8

static __always_inline int hotspot_start(struct capture *capture)
{
	const struct hotspot_layout *layout = HOTSPOT_LAYOUT(capture);
	const struct unwind_state *state = &capture->state;

	if (!hotspot_heap(capture, state->ip))
		return RUNTIME_NATIVE;
	if (hotspot_in_interpreter(capture, state->ip)) {
		int result = state->in_call ? RUNTIME_AGAIN : hotspot_skip_partial_frame(capture);

		return result == RUNTIME_AGAIN ? hotspot_read_interpreted(capture) : result;
	}
	if (state->ip == layout->call_stub_return)
		return hotspot_return_by_fp(capture, hotspot_register(capture, ARCH_FP));
	if (state->ip == layout->continuations.return_barrier)
		return hotspot_reach_barrier(capture);
	HOTSPOT_WALK(capture)->blob = unwind_pc(state);
	return hotspot_go_to(capture, HOTSPOT_FIND_BLOB);
}

static __always_inline int hotspot_take_phase(struct capture *capture)
{
	switch (HOTSPOT_WALK(capture)->phase) {
	case HOTSPOT_START:
		return hotspot_start(capture);
	case HOTSPOT_ADD_INTERPRETED:
		return hotspot_add_interpreted(capture);
	case HOTSPOT_LEAVE_INTERPRETED:
		return hotspot_leave_interpreted(capture);
	case HOTSPOT_FIND_BLOB:
		return hotspot_find_blob(capture);
	case HOTSPOT_ADD_BLOB:
		return hotspot_add_blob(capture);
	case HOTSPOT_LEAVE_NMETHOD:
		return hotspot_leave_nmethod(capture);
	case HOTSPOT_LEAVE_STUB:
		return hotspot_leave_stub(capture);
	default:
		return hotspot_enter_chunk(capture);
	}
}

__noinline int hotspot_step(struct capture *capture)
{
	int result = RUNTIME_AGAIN;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
#pragma nounroll
	for (int i = 0; i < HOTSPOT_PHASES_AT_ONCE && result == RUNTIME_AGAIN; i++) {
		result = hotspot_take_phase(capture);
		if (capture->flags & STACK_OF_OTHER)
			break;
	}
	return result;
}
