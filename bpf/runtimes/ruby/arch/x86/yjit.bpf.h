/*
 * The step out of YJIT's code. It has one native frame for each entry from C, since its methods
 * jump to each other. That frame is three saved registers, and under --yjit-perf the frame pointer
 * twice. Around some calls it pushes more.
 */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "include/bpf/runtimes/ruby.h"

#define YJIT_SAVED_REGISTERS 3
#define YJIT_FRAME_MAX_WORDS 16

/* Moves to the caller, if the word at `slot` is an address that the runtime's code returns to. */
__noinline int yjit_return_through(struct capture *capture, __u64 slot)
{
	struct unwind_state *state;
	__u64 ip, code;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	ip = walk_read(capture, slot);
	if (!ruby_holds(&RUNTIME_LAYOUT(struct ruby_layout, capture)->code,
			ip - capture->runtime.base))
		return RUNTIME_NATIVE;
	code = walk_code_word(capture, ip - 8);
	if (code != UNWIND_UNREADABLE && !arch_ends_with_call(code))
		return RUNTIME_NATIVE;
	if (unwind_register(state, ARCH_FP, walk_read, capture) == slot - 8)
		unwind_note_saved(state, ARCH_FP, slot - 8);
	state->lost |= ARCH_OTHER_SAVED | 1U << ARCH_BASE;
	state->return_slot = slot;
	state->in_call = true;
	state->by_fp = false;
	return unwind_arrive(state, slot + 8, ip);
}

/* Fewer are on the stack while the entry pushes r13, r12 and rbx, and while the exit pops them. */
static __always_inline __u64 yjit_saved_registers(struct capture *capture)
{
	__u64 code = capture->state.in_call ? 0 : walk_code_word(capture, capture->state.ip);

	if ((__u8)code == 0x5b) /* pop %rbx */
		return YJIT_SAVED_REGISTERS;
	/* A push or a pop, the return, or the move of the result that comes before it. */
	if ((code & 0xf0) == 0x50 || (code & 0xf0ff) == 0x5041 || (__u8)code == 0xc3 ||
	    (code & 0xff00000000ffULL) == 0xc300000000b8ULL)
		return 0;
	return YJIT_SAVED_REGISTERS;
}

/* RUNTIME_NATIVE if the frame is not YJIT's. */
static __always_inline int yjit_step(struct capture *capture)
{
	int result = RUNTIME_NATIVE;

#pragma nounroll
	for (__u64 i = yjit_saved_registers(capture);
	     i < YJIT_FRAME_MAX_WORDS && result == RUNTIME_NATIVE; i++)
		result = yjit_return_through(capture, capture->state.registers[ARCH_SP] + 8 * i);
	return result;
}
