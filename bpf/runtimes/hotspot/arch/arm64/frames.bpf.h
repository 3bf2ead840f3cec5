/*
 * How HotSpot lays out frames on arm64, and how to leave one that is interrupted while it is being
 * built or dropped. Until a frame has its record, the return address is in the link register.
 */
#pragma once

#include "bpf/runtimes/hotspot/walk.bpf.h"
#include "include/isa/arm64.h"

/* Slots of an interpreted frame, in bytes from its frame pointer. */
#define ARCH_HOTSPOT_CALLER_SP (-8)
#define ARCH_HOTSPOT_METHOD (-24)
#define ARCH_HOTSPOT_LOCALS (-64)
#define ARCH_HOTSPOT_BYTECODE(major) (-72)
#define HOTSPOT_FIXED_SLOTS_SIZE 80

#define ARCH_HOTSPOT_BYTECODE_REGISTER 22

/* How far back the instructions that build a frame, drop it, or adapt arguments are sought. */
#define HOTSPOT_PROLOGUE_SIZE 96
#define HOTSPOT_EPILOGUE_SIZE 32
#define HOTSPOT_ADAPTER_SIZE 96

/* It holds the caller's stack pointer from a call until the interpreter has stored that. */
static __always_inline __u32 hotspot_caller_sp_register(struct capture *capture)
{
	return HOTSPOT_LAYOUT(capture)->major >= 20 ? 19 : 13;
}

static __always_inline __u32 hotspot_instruction(struct capture *capture, __u64 address)
{
	return runtime_word(capture, address);
}

/* A callee's frame overlays the unused part of an interpreted caller's, which `saved` is below. */
static __always_inline __u64 arch_hotspot_caller_sp(__u64 saved, __u64 least)
{
	return saved > least ? saved : least;
}

/* Around a call into the JVM, code pushes two words that its frame's size leaves out. */
static __always_inline __u32 arch_hotspot_pushed_for_call(struct capture *capture)
{
	__u32 next = hotspot_instruction(capture, capture->state.ip);

	/* ldp x8, x12, [sp], #16, or add sp, sp, #16 */
	return next == 0xa8c133e8 || next == 0x910043ff ? 16 : 0;
}

static __always_inline bool hotspot_moves_sp(__u32 word)
{
	/* By a constant, or by a register. */
	return (word & 0xbf8003ff) == 0x910003ff || (word & 0xbfe003ff) == 0x8b2003ff;
}

/* A small frame is made and then gets its record. A large one begins with its record. */
static __always_inline enum hotspot_extent arch_hotspot_prologue(struct capture *capture,
								 __u64 entry)
{
	enum hotspot_extent extent = HOTSPOT_RETURN_ADDRESS_ONLY;
	__u64 at = capture->state.ip - HOTSPOT_PROLOGUE_SIZE;

#pragma nounroll
	for (int i = 0; i < HOTSPOT_PROLOGUE_SIZE / A64_SIZE; i++, at += A64_SIZE) {
		__u32 word = at < entry ? 0 : hotspot_instruction(capture, at);

		if (a64_stores_record(word) ||
		    (hotspot_moves_sp(word) && extent == HOTSPOT_SAVED_FP_TOO))
			return HOTSPOT_WHOLE_FRAME;
		if (a64_pushes_record(word))
			extent = HOTSPOT_SAVED_FP_TOO;
		else if (hotspot_moves_sp(word))
			extent = HOTSPOT_FP_NOT_SAVED;
	}
	return extent;
}

/* A method drops its frame in the opposite order, then polls for a safepoint, and returns. */
static __always_inline enum hotspot_extent arch_hotspot_epilogue(struct capture *capture)
{
	__u64 at = capture->state.ip - HOTSPOT_EPILOGUE_SIZE;
	bool has_loaded = false, has_dropped = false;
	__u32 word = hotspot_instruction(capture, at);

#pragma nounroll
	for (int i = 0; i < HOTSPOT_EPILOGUE_SIZE / A64_SIZE; i++) {
		if (a64_pops_record(word) || (has_loaded && hotspot_moves_sp(word)))
			has_dropped = true;
		else if (a64_ends_block(word))
			has_dropped = false;
		has_loaded = a64_loads_record(word);
		at += A64_SIZE;
		word = hotspot_instruction(capture, at);
	}
	if (has_dropped || word == A64_RET)
		return HOTSPOT_RETURN_ADDRESS_ONLY;
	return a64_pops_record(word) ? HOTSPOT_SAVED_FP_TOO : HOTSPOT_WHOLE_FRAME;
}

/*
 * For an interrupted method that has no whole frame, because it is being entered or left: goes on
 * to its caller, which gets the time. RUNTIME_AGAIN if the frame pointer leads to a whole frame,
 * which is the caller's if that is interpreted too.
 */
__noinline int hotspot_skip_partial_frame(struct capture *capture)
{
	__u64 sp, fp, link, held, code;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	sp = capture->state.registers[ARCH_SP];
	fp = hotspot_register(capture, ARCH_FP);
	link = hotspot_register(capture, A64_LR);
	held = hotspot_register(capture, hotspot_caller_sp_register(capture));
	code = runtime_word(capture, capture->state.ip - A64_SIZE);
	if (!hotspot_heap(capture, link))
		return RUNTIME_AGAIN;
	if (a64_links_frame(code)) /* The next instruction stores `held`. */
		return hotspot_return(capture, arch_hotspot_caller_sp(held, fp + 16), link, fp);
	if (hotspot_in_interpreter(capture, link))
		return RUNTIME_AGAIN;
	if (code >> 32 == A64_RET)
		return hotspot_return(capture, sp, link, 0);
	if (a64_pops_record(code)) /* The next instruction sets sp from a register. */
		return hotspot_return(capture,
				      hotspot_register(capture, a64_source(code >> 32)) & ~15ULL,
				      link, 0);
	/* Until its first call a method has its return address in both places. */
	if (walk_read(capture, fp + 8) == link && (held <= sp || held >= fp))
		return RUNTIME_AGAIN;
	return held - sp < HOTSPOT_LOCALS_SIZE ? hotspot_return(capture, held, link, 0)
					       : STACK_BAD_ADDRESS;
}

/* An adapter from compiled to interpreted code notes the stack pointer, and then lowers it. */
static __always_inline __u64 hotspot_sp_before_adapter(struct capture *capture, __u64 sp)
{
	const __u32 number = hotspot_caller_sp_register(capture), notes_sp = 0x910003e0 | number;
	__u64 at = capture->state.ip - HOTSPOT_ADAPTER_SIZE;
	bool has_noted = false;

#pragma nounroll
	for (int i = 0; i < HOTSPOT_ADAPTER_SIZE / A64_SIZE; i++, at += A64_SIZE) {
		__u32 word = hotspot_instruction(capture, at);

		has_noted = word == notes_sp || (has_noted && !a64_ends_block(word));
	}
	return has_noted ? hotspot_register(capture, number) : sp;
}

/* Leaves an interrupted stub that has no frame. RUNTIME_AGAIN if it seems to have one. */
static __always_inline int hotspot_leave_frameless(struct capture *capture, __u64 sp)
{
	const struct hotspot_walk *walk = HOTSPOT_WALK(capture);
	__u64 link = hotspot_register(capture, A64_LR), fp = hotspot_register(capture, ARCH_FP);
	/* Interpreted methods share return addresses, but their frames are never small. */
	__u64 reach = hotspot_in_interpreter(capture, link) ? HOTSPOT_FIXED_SLOTS_SIZE
							    : HOTSPOT_STUB_FRAME_SIZE;

	if (fp - sp < reach && walk_read(capture, fp + 8) == link)
		return hotspot_return_by_fp(capture, fp);
	/* A stub that has called another has a frame. The one that calls Java passes on no link. */
	if (link - walk->blob < walk->stub_size || !hotspot_is_return_address(capture, link))
		return RUNTIME_AGAIN;
	return hotspot_return(capture, hotspot_sp_before_adapter(capture, sp), link, 0);
}
