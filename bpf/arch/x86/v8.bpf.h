/* V8's frames on x86-64, and the instructions with which it builds and leaves them. */
#pragma once

#include "bpf/arch/x86/arch.bpf.h"

/* Slots, from the frame pointer. The last is in the frame through which a C++ builtin is called. */
#define ARCH_V8_CONTEXT_OR_MARKER (-8)
#define ARCH_V8_FUNCTION (-16)
#define ARCH_V8_BYTECODE (-32)
#define ARCH_V8_BYTECODE_OFFSET (-40)
#define ARCH_V8_EXIT_FUNCTION 24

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
