/* How HotSpot lays out frames on x86-64, and the instructions with which it builds and drops them.
 */
#pragma once

#include "bpf/unwind/registers.h"

/* Slots of an interpreted frame, in bytes from its frame pointer. 8 has one slot fewer. */
#define ARCH_HOTSPOT_CALLER_SP (-8)
#define ARCH_HOTSPOT_METHOD (-24)
#define ARCH_HOTSPOT_LOCALS (-56)
#define ARCH_HOTSPOT_BYTECODE(major) ((major) == 8 ? -56 : -64)

/* r13: the interpreter's bytecode pointer. During a call it is the caller's stack pointer. */
#define ARCH_HOTSPOT_BYTECODE_REGISTER 13
/* rax: holds the return address while arguments are moved. */
#define ARCH_HOTSPOT_RETURN_REGISTER 0
/* rbx: the caller's stack pointer while the interpreter returns. */
#define ARCH_HOTSPOT_RETURN_SP_REGISTER 3

/* How much of a compiled method's frame is on the stack. */
enum hotspot_extent {
	HOTSPOT_RETURN_ADDRESS_ONLY,
	HOTSPOT_SAVED_FP_TOO,
	HOTSPOT_FP_NOT_SAVED, /* It has its full size. */
	HOTSPOT_WHOLE_FRAME,
};

/* `before` and `at` are the 8 bytes on each side of an instruction's start, after the entry. */
static __always_inline enum hotspot_extent arch_hotspot_prologue(__u64 before, __u64 at)
{
	__u32 opcode = at & 0xffffff;

	/* push rbp, or the store that probes the stack. */
	if ((__u8)at == 0x55 || opcode == 0x248489)
		return HOTSPOT_RETURN_ADDRESS_ONLY;
	/* mov rbp, rsp */
	if (opcode == 0xec8b48 || opcode == 0xe58948)
		return HOTSPOT_SAVED_FP_TOO;
	/* sub rsp, after either of those or as the first instruction. */
	if (opcode == 0xec8348 || opcode == 0xec8148)
		return before >> 56 == 0x55 || (before >> 32 & 0xffff) == 0x4855
			       ? HOTSPOT_SAVED_FP_TOO
			       : HOTSPOT_RETURN_ADDRESS_ONLY;
	/* mov [rsp + N], rbp */
	return (__u32)at == 0x246c8948 || (__u32)at == 0x24ac8948 ? HOTSPOT_FP_NOT_SAVED
								  : HOTSPOT_WHOLE_FRAME;
}

/* A method ends with add rsp and pop rbp, or with leave; then a poll for a safepoint, and ret. */
static __always_inline enum hotspot_extent arch_hotspot_epilogue(__u64 before, __u64 at)
{
	bool after_add =
		(before >> 32 & 0xffffff) == 0xc48348 || (before >> 8 & 0xffffff) == 0xc48148;
	bool after_pop = before >> 56 == 0x5d &&
			 ((before >> 24 & 0xffffff) == 0xc48348 || (before & 0xffffff) == 0xc48148);
	bool after_leave = before >> 56 == 0xc9 && (at & 0xfffffdff) == 0x087f8149;
	bool jump_then_ret = (at & 0xff00000000f0ff) == 0xc300000000800f;
	bool test_then_ret = (__u32)at == 0xc3028541 || (at & 0xff00000000ffff) == 0xc3000000000585;
	bool compares_sp = (at & 0x3fffff) == 0x273b49;

	if ((__u8)at == 0x5d && after_add)
		return HOTSPOT_SAVED_FP_TOO;
	return (__u8)at == 0xc3 || after_pop || after_leave || jump_then_ret || test_then_ret ||
			       compares_sp
		       ? HOTSPOT_RETURN_ADDRESS_ONLY
		       : HOTSPOT_WHOLE_FRAME;
}
