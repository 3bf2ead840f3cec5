/*
 * The registers of the frame that a walk has reached. Each step_*.h moves them to the caller's
 * frame and returns STACK_GOES_ON, or says why the stack ends. These files are both BPF and
 * ordinary C, so that tests can compare them with libdw.
 */
#pragma once

#include "include/bpf/stack.h"
#include "include/bpf/unwind.h"

#define UNWIND_UNREADABLE (~0ULL)
/* A caller's frame lies above its callee's, but for this many changes of stack. */
#define UNWIND_MAX_DESCENTS 4

/* The word at an address, or UNWIND_UNREADABLE. It must be a constant, so that it is inlined. */
typedef __u64 (*unwind_read_fn)(void *memory, __u64 address);

struct unwind_state {
	__u64 ip;
	__u64 registers[ARCH_REGISTERS];
	__u64 return_slot; /* The stack pointer on entry to the function that returns to `ip`. */
	/* A bit for each register. Few are ever needed, so a saved one is read only then. */
	__u32 indirect, lost;
	__u32 descents;
	bool in_call;	 /* `ip` is a return address. */
	bool by_fp;	 /* The last step followed the frame pointer. */
	bool by_derived; /* The last step took a rule that was derived from instructions. */
	bool may_skip;	/* Some step has followed a frame pointer that its function may not keep. */
	bool is_32_bit; /* Such code has no tables. */
};

/* An address inside the instruction that the frame is at. */
ARCH_INLINE __u64 unwind_pc(const struct unwind_state *state)
{
	return state->ip - state->in_call;
}

ARCH_INLINE __u64 unwind_register(const struct unwind_state *state, __u64 number,
				  unwind_read_fn read, void *memory)
{
	__u64 value;

	OPAQUE(number);
	number &= ARCH_REGISTERS - 1;
	value = state->registers[number];
	if (state->lost >> number & 1)
		return UNWIND_UNREADABLE;
	return state->indirect >> number & 1 ? read(memory, value) : value;
}

ARCH_INLINE void unwind_note_saved(struct unwind_state *state, __u32 number, __u64 address)
{
	state->registers[number] = address;
	state->indirect |= 1U << number;
	state->lost &= ~(1U << number);
}

/* Enters the caller's frame. */
ARCH_INLINE enum stack_end unwind_arrive(struct unwind_state *state, __u64 sp, __u64 ip)
{
	if (ip == UNWIND_UNREADABLE || sp == UNWIND_UNREADABLE)
		return STACK_UNREADABLE;
	/* A leaf that returns through a link register may have no frame at all. */
	if (sp + ARCH_HAS_LINK_REGISTER <= state->registers[ARCH_SP] &&
	    ++state->descents > UNWIND_MAX_DESCENTS)
		return STACK_BAD_ADDRESS;
	state->registers[ARCH_SP] = sp;
	state->ip = ip;
	return STACK_GOES_ON;
}
