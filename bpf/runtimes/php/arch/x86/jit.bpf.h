/* Where the code of PHP and of its regex compiler, PCRE2, keeps things on x86-64. */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"

#define ARCH_PHP_INSTRUCTION 15 /* r15: the instruction that the interpreter is at. */

#define PCRE_FRAME_MAX 0x20000
#define PCRE_ARGUMENTS_MAX_OFFSET 48
/* From the caller's stack pointer. */
#define PCRE_SAVED_BASE 16
#define PCRE_SAVED_FP 48

/*
 * A compiled pattern has no frame pointer. It keeps rbp pointing to a struct of arguments near the
 * bottom of its caller's frame, so the return address is a few words below that.
 */
static __always_inline enum stack_end arch_leave_compiled_regex(struct capture *capture)
{
	struct unwind_state *state = &capture->state;
	__u64 arguments = unwind_register(state, ARCH_FP, walk_read, capture);

	if (arguments - state->registers[ARCH_SP] > PCRE_FRAME_MAX)
		return STACK_NO_FRAME_POINTER;
#pragma nounroll
	for (int offset = PCRE_ARGUMENTS_MAX_OFFSET; offset >= 0; offset -= 16) {
		__u64 sp = (arguments & ~15ULL) - offset, ip = runtime_word(capture, sp - 8);

		if (!arch_ends_with_call(walk_code_word(capture, ip - 8)))
			continue;
		unwind_note_saved(state, ARCH_BASE, sp - PCRE_SAVED_BASE);
		unwind_note_saved(state, ARCH_FP, sp - PCRE_SAVED_FP);
		state->lost |= ARCH_OTHER_SAVED;
		state->return_slot = sp - 8;
		state->in_call = true;
		state->by_fp = false;
		return unwind_arrive(state, sp, ip);
	}
	return STACK_NO_FRAME_POINTER;
}
