/* V8's frames on arm64, and the instructions with which it builds and leaves them. */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "include/isa/arm64.h"

/* Slots, from the frame pointer. The last is in the frame through which a C++ builtin is called. */
#define ARCH_V8_CONTEXT_OR_MARKER (-8)
#define ARCH_V8_FUNCTION (-16)
#define ARCH_V8_BYTECODE (-32)
#define ARCH_V8_BYTECODE_OFFSET (-40)
#define ARCH_V8_EXIT_FUNCTION 24
#define ARCH_V8_OLD_REGEX_SUBJECT (-32)

/* The interpreter's registers. */
#define ARCH_V8_BYTECODE_REGISTER 20
#define ARCH_V8_BYTECODE_OFFSET_REGISTER 19

/* How many bytes before and after an instruction are searched for the start or end of a frame. */
#define ARCH_V8_EXIT_SIZE 48
#define ARCH_V8_ENTRY_CHECK_SIZE 40

/* Whether compiled code has dropped its frame, or has not linked it yet. */
static __always_inline bool v8_is_outside_frame(struct capture *capture)
{
	bool is_outside = false;

	if (!runtime_copy(capture, capture->state.ip - ARCH_V8_EXIT_SIZE,
			  ARCH_V8_EXIT_SIZE + ARCH_V8_ENTRY_CHECK_SIZE))
		return false;
#pragma nounroll
	for (__u64 at = 0; at < ARCH_V8_EXIT_SIZE; at += A64_SIZE) {
		__u32 word = runtime_field(capture, at);

		is_outside = a64_pops_record(word) || (is_outside && word != A64_RET);
	}
#pragma nounroll
	for (__u64 at = 0; at < ARCH_V8_ENTRY_CHECK_SIZE; at += A64_SIZE) {
		__u32 word = runtime_field(capture, ARCH_V8_EXIT_SIZE + at);

		if (a64_links_frame(word))
			return true;
		if (word == A64_RET)
			return is_outside || !at;
	}
	return is_outside;
}

/*
 * The return address of the innermost code if that seems to have no frame, and otherwise 0. The
 * stack pointer may be too low, which does no harm, since the caller is left by its frame pointer.
 */
static __always_inline __u64 arch_v8_frameless_return(struct capture *capture, bool in_jit,
						      bool has_source, __u64 *ret_sp)
{
	__u64 link =
		arch_code_address(unwind_register(&capture->state, A64_LR, walk_read, capture));
	__u64 fp = unwind_register(&capture->state, ARCH_FP, walk_read, capture);

	*ret_sp = capture->state.registers[ARCH_SP];
	if (in_jit && v8_is_outside_frame(capture))
		return link;
	/*
	 * A builtin's own frame never holds a function that has source, but for that of the
	 * interpreter, whose return address is then still in both places.
	 */
	if (in_jit || !has_source)
		return 0;
	return arch_code_address(walk_read(capture, fp + 8)) != link ? link : 0;
}
