/* V8's frames on x86-64, and the instructions with which it builds and leaves them. */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"

/* Slots, from the frame pointer. The last is in the frame through which a C++ builtin is called. */
#define ARCH_V8_CONTEXT_OR_MARKER (-8)
#define ARCH_V8_FUNCTION (-16)
#define ARCH_V8_BYTECODE (-32)
#define ARCH_V8_BYTECODE_OFFSET (-40)
#define ARCH_V8_EXIT_FUNCTION 24
#define ARCH_V8_OLD_REGEX_SUBJECT ARCH_V8_CONTEXT_OR_MARKER

/* The interpreter's registers, r12 and r9. */
#define ARCH_V8_BYTECODE_REGISTER 12
#define ARCH_V8_BYTECODE_OFFSET_REGISTER 9

/* Compiled code checks that it is still valid, in up to this many bytes, before it has a frame. */
#define ARCH_V8_ENTRY_CHECK_SIZE 32

/* push %rbp; mov %rsp, %rbp */
static __always_inline bool arch_v8_enters_frame(__u32 code)
{
	return code == 0xe5894855;
}

/* Whether 8 bytes end with "mov %rbp, %rsp; pop %rbp", or with the compare or jump after that. */
static __always_inline bool arch_v8_has_left_frame(__u64 code)
{
	return code >> 32 == 0x5de58b48 || (__u32)code == 0x5de58b48 ||
	       ((__u16)code == 0x5de5 && (__u8)(code >> 48) == 0x7f);
}

/* Where the innermost code has its return address if it seems to have no frame. Otherwise 0. */
static __always_inline __u64 v8_frameless_return_slot(struct capture *capture, bool in_jit,
						      bool has_source)
{
	__u64 sp = capture->state.registers[ARCH_SP];

	if (!runtime_copy(capture, capture->state.ip - 8, ARCH_V8_ENTRY_CHECK_SIZE + 16))
		return 0;
	if (arch_v8_enters_frame(runtime_field(capture, 7)))
		return sp + 8;
	/* A builtin's own frame never holds a function that has source. */
	if (!in_jit)
		return has_source ? sp : 0;
#pragma nounroll
	for (__u64 i = 0; i < ARCH_V8_ENTRY_CHECK_SIZE; i++)
		if (arch_v8_enters_frame(runtime_field(capture, 8 + i)))
			return sp;
	return arch_v8_has_left_frame(runtime_field(capture, 0)) ? sp : 0;
}

/* The return address and stack pointer of that code's caller. The first is 0 if it has a frame. */
static __always_inline __u64 arch_v8_frameless_return(struct capture *capture, bool in_jit,
						      bool has_source, __u64 *ret_sp)
{
	__u64 slot = v8_frameless_return_slot(capture, in_jit, has_source);

	*ret_sp = slot + 8;
	return slot ? walk_read(capture, slot) : 0;
}
