/*
 * How HotSpot lays out frames on x86-64, and how to leave one that is interrupted while it is being
 * built or dropped.
 */
#pragma once

#include "bpf/runtimes/hotspot/walk.bpf.h"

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

static __always_inline __u64 arch_hotspot_caller_sp(__u64 saved, __u64 least)
{
	return saved;
}

static __always_inline __u32 arch_hotspot_pushed_for_call(struct capture *capture)
{
	return 0;
}

/* The 8 bytes on each side of the instruction's start tell. */
static __always_inline enum hotspot_extent arch_hotspot_prologue(struct capture *capture,
								 __u64 entry)
{
	__u64 before = runtime_word(capture, capture->state.ip - 8);
	__u64 at = runtime_word(capture, capture->state.ip);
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
static __always_inline enum hotspot_extent arch_hotspot_epilogue(struct capture *capture)
{
	__u64 before = runtime_word(capture, capture->state.ip - 8);
	__u64 at = runtime_word(capture, capture->state.ip);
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

/*
 * For an interrupted method that has no whole frame, because it is being entered or left: goes on
 * to its caller, which gets the time. RUNTIME_AGAIN if the frame is whole.
 */
__noinline int hotspot_skip_partial_frame(struct capture *capture)
{
	__u64 sp, fp, held, ip;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	sp = capture->state.registers[ARCH_SP];
	fp = hotspot_register(capture, ARCH_FP);
	held = hotspot_register(capture, ARCH_HOTSPOT_BYTECODE_REGISTER);
	if (fp - sp < (__u64)-ARCH_HOTSPOT_BYTECODE(HOTSPOT_LAYOUT(capture)->major))
		return hotspot_return(
			capture, fp == sp ? held : walk_read(capture, fp + ARCH_HOTSPOT_CALLER_SP),
			walk_read(capture, fp + 8), fp);
	if (hotspot_heap(capture, held) && !hotspot_in_interpreter(capture, held))
		return hotspot_return(capture,
				      hotspot_register(capture, ARCH_HOTSPOT_RETURN_SP_REGISTER),
				      held, 0);
	if (held - sp > HOTSPOT_LOCALS_SIZE)
		return RUNTIME_AGAIN;
	ip = hotspot_register(capture, ARCH_HOTSPOT_RETURN_REGISTER);
	if (!hotspot_is_return_address(capture, ip))
		ip = walk_read(capture, sp);
	return hotspot_heap(capture, ip) ? hotspot_return(capture, held, ip, 0) : STACK_BAD_ADDRESS;
}

/* Leaves an interrupted stub that has no frame. RUNTIME_AGAIN if it seems to have one. */
static __always_inline int hotspot_leave_frameless(struct capture *capture, __u64 sp)
{
	__u64 held = hotspot_register(capture, ARCH_HOTSPOT_RETURN_REGISTER);
	__u64 caller_sp = hotspot_register(capture, ARCH_HOTSPOT_BYTECODE_REGISTER);
	__u64 ip = walk_read(capture, sp);

	/* The adapters between compiled and interpreted code move the stack pointer. */
	if (hotspot_is_return_address(capture, held)) {
		if (hotspot_in_interpreter(capture, held) ||
		    held == HOTSPOT_LAYOUT(capture)->call_stub_return)
			return hotspot_return(capture, sp, held, 0);
		if (caller_sp - sp < HOTSPOT_STUB_FRAME_SIZE)
			return hotspot_return(capture, caller_sp, held, 0);
	}
	if (hotspot_is_return_address(capture, ip))
		return hotspot_return(capture, sp + 8, ip, 0);
	/* It has just saved the frame pointer. */
	if (ip == hotspot_register(capture, ARCH_FP) &&
	    hotspot_is_return_address(capture, walk_read(capture, sp + 8)))
		return hotspot_return_by_fp(capture, sp);
	return RUNTIME_AGAIN;
}
