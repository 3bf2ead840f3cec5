/* The step for native code, by a rule from its file's unwind table. */
#pragma once

#include "bpf/unwind/registers.h"

#define UNWIND_LARGEST_FRAME (1 << 20)

ARCH_INLINE void unwind_note_slot(struct unwind_state *state, __u32 number, __u64 from, __s64 slot)
{
	if (slot == UNWIND_SLOT_LOST)
		state->lost |= 1U << number;
	else if (slot != UNWIND_SLOT_SAME)
		unwind_note_saved(state, number, from + (__u64)slot * 8);
}

ARCH_INLINE enum stack_end unwind_find_cfa(const struct unwind_state *state,
					   const struct unwind_rule *rule, unwind_read_fn read,
					   void *memory, __u64 *ret)
{
	__u32 kind = rule->kind & UNWIND_KIND_MASK;
	__u64 cfa = unwind_register(state, rule->registers, read, memory);

	if (cfa == UNWIND_UNREADABLE)
		return STACK_UNSUPPORTED;
	if (kind == UNWIND_LOAD_INDEX)
		cfa += 8 *
		       unwind_register(state, rule->registers >> ARCH_REGISTER_BITS, read, memory);
	if (kind == UNWIND_LOAD || kind == UNWIND_LOAD_INDEX) {
		cfa = read(memory, cfa + (__u64)rule->load.offset);
		if (cfa == UNWIND_UNREADABLE)
			return STACK_UNREADABLE;
		*ret = cfa + (__u64)rule->load.addend;
	} else if (kind == UNWIND_PLT) {
		*ret = cfa + (state->ip % ARCH_PLT_ENTRY_SIZE >= (__u64)rule->offset ? 16 : 8);
	} else {
		*ret = cfa + (__u64)rule->offset;
	}
	return STACK_GOES_ON;
}

/*
 * Where there is a link register, a frame pointer may lead anywhere into its frame. So a step along
 * one gives only a lower bound for the caller's stack pointer. But the caller's own frame pointer
 * leads to the pair of registers that it saved, and its rule says where in its frame those are.
 */
ARCH_INLINE void unwind_correct_sp(struct unwind_state *state, const struct unwind_rule *rule,
				   unwind_read_fn read, void *memory)
{
	__u64 sp = unwind_register(state, ARCH_FP, read, memory) - (__u64)rule->fp_slot * 8;

	if (!(rule->kind & UNWIND_SLOTS_FROM_REG))
		sp -= (__u64)rule->offset;
	if (rule->base_slot == rule->fp_slot + 1 &&
	    sp - state->registers[ARCH_SP] < UNWIND_LARGEST_FRAME)
		state->registers[ARCH_SP] = sp;
	state->by_derived = true; /* The caller may keep no frame pointer, so check the result. */
}

ARCH_INLINE enum stack_end step_cfi(struct unwind_state *state, const struct unwind_rule *rule,
				    unwind_read_fn read, void *memory)
{
	__u32 kind = rule->kind & UNWIND_KIND_MASK;
	__u64 cfa = 0, slots, ip = 0;
	enum stack_end end;

	if (kind == UNWIND_OUTERMOST || (kind == UNWIND_CLONE && !state->registers[ARCH_RESULT]))
		return STACK_COMPLETE;
	if (kind >= UNWIND_UNSUPPORTED)
		return STACK_UNSUPPORTED;
	if (ARCH_HAS_LINK_REGISTER && state->by_fp && rule->registers == ARCH_SP)
		unwind_correct_sp(state, rule, read, memory);
	end = unwind_find_cfa(state, rule, read, memory, &cfa);
	if (end != STACK_GOES_ON)
		return end;
	state->return_slot = cfa - ARCH_CALL_PUSHES;
	if (kind == UNWIND_IN_REGISTER)
		ip = unwind_register(state, rule->registers >> ARCH_REGISTER_BITS, read, memory);
	else if (!ARCH_HAS_LINK_REGISTER)
		ip = read(memory, cfa - 8);
	slots = rule->kind & UNWIND_SLOTS_FROM_FP ? unwind_register(state, ARCH_FP, read, memory)
						  : cfa;
	if (ARCH_HAS_LINK_REGISTER && rule->kind & UNWIND_SLOTS_FROM_REG)
		slots -= (__u64)rule->offset;
	unwind_note_slot(state, ARCH_FP, slots, rule->fp_slot);
	unwind_note_slot(state, ARCH_BASE, slots, rule->base_slot);
	if (ARCH_HAS_LINK_REGISTER) {
		ip = unwind_register(state, ARCH_BASE, read, memory);
		state->lost |= 1U << ARCH_BASE; /* The call overwrote the caller's own. */
	}
	if (rule->kind & UNWIND_SAVES_OTHERS)
		state->lost |= ARCH_OTHER_SAVED;
	state->in_call = true;
	state->by_fp = false;
	return unwind_arrive(state, cfa, ip);
}
