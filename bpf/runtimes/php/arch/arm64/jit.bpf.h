/* Where the code of PHP and of its regex compiler, PCRE2, keeps things on arm64. */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"

#define ARCH_PHP_INSTRUCTION 28 /* x28: the instruction that the interpreter is at. */

/*
 * A compiled pattern saves x29 and x30 at the bottom of its frame, and leaves x29 as its caller
 * had it. At its first and last instructions it has no such record, and is left to the native step.
 */
static __always_inline int arch_leave_compiled_regex(struct capture *capture)
{
	struct unwind_state *state = &capture->state;
	__u64 sp = state->registers[ARCH_SP];

	if (walk_read(capture, sp) != unwind_register(state, ARCH_FP, walk_read, capture))
		return RUNTIME_NATIVE;
	state->lost |= ARCH_OTHER_SAVED | 1U << ARCH_BASE;
	state->return_slot = 0;
	state->in_call = state->by_fp = true;
	return unwind_arrive(state, sp + 16, walk_read(capture, sp + 8));
}
