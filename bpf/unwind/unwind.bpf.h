/*
 * The walk over a task's user frames. The current task's memory is read directly, which never
 * waits. Another task's is read from chunks: a step that misses is undone, and tried again once
 * the caller, which may sleep, has fetched what it wanted.
 */
#pragma once

#include "bpf/stacks/mappings.bpf.h"
#include "bpf/unwind/uprobes.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct___unwind {
	unsigned long start_code, start_stack;
};

#pragma clang attribute pop

/* 0 until exec has mapped the program. */
static __always_inline __u64 mm_program_address(__u64 mm)
{
	return PEEK((struct mm_struct___unwind *)mm, start_code);
}

/* Makes a chunk stand for the memory at an address, and returns how much to copy into it. */
static __always_inline __u64 chunk_place(struct chunk *chunk, __u64 address)
{
	const __u64 page = 1 << ARCH_PAGE_SHIFT;
	__u64 size = page - address % page; /* The next page may not be there. */

	if (size < 8)
		size = 8;
	OPAQUE(size);
	if (size > CAPTURE_CHUNK_SIZE)
		size = CAPTURE_CHUNK_SIZE;
	chunk->address = address;
	chunk->size = size;
	return size;
}

static __always_inline bool chunk_read(const struct chunk *chunk, __u64 address, __u64 *ret)
{
	__u64 offset = address - chunk->address;

	OPAQUE(offset);
	if (offset > CAPTURE_CHUNK_SIZE - 8 || offset + 8 > chunk->size)
		return false;
	*ret = *(const __u64 *)(chunk->bytes + offset);
	return true;
}

static __always_inline __u64 chunk_word(struct capture *capture, __u64 address)
{
	__u64 word;

	for (int i = 0; i < CAPTURE_CHUNKS; i++)
		if (chunk_read(&capture->chunks[i], address, &word))
			return word;
	if (!capture->wanted)
		capture->wanted = address;
	return UNWIND_UNREADABLE;
}

static __always_inline __u64 own_word(__u64 address)
{
	__u64 word;

	return bpf_probe_read_user(&word, sizeof(word), (void *)address) ? UNWIND_UNREADABLE : word;
}

/* One copy serves several frames. On older kernels a copy into a map may take a lock. */
static __always_inline __u64 own_stack_word(struct capture *capture, __u64 address)
{
	struct chunk *chunk = &capture->chunks[0];

	if (!bpf_probe_read_user(chunk->bytes, chunk_place(chunk, address), (void *)address))
		return *(const __u64 *)chunk->bytes;
	chunk->size = 0;
	return UNWIND_UNREADABLE;
}

__noinline __u64 walk_stack_word(struct capture *capture, __u64 address)
{
	if (!capture)
		return UNWIND_UNREADABLE;
	if (capture->flags & STACK_OF_OTHER)
		return chunk_word(capture, address);
	return KERNEL_IS_RECENT ? own_stack_word(capture, address) : own_word(address);
}

static __always_inline __u64 walk_read(void *capture, __u64 address)
{
	__u64 word;

	if (KERNEL_IS_RECENT && chunk_read(((struct capture *)capture)->chunks, address, &word))
		return word;
	return walk_stack_word(capture, address);
}

/* Another task's code is never read: that could wait for a dead mount. */
static __always_inline __u64 walk_code_word(struct capture *capture, __u64 address)
{
	if (capture->flags & STACK_OF_OTHER)
		return UNWIND_UNREADABLE;
	return own_word(address);
}

/* Adds a frame in the mapping at hand. */
static __always_inline void walk_push(struct capture *capture, __u64 address)
{
	if (capture->last_code != capture->mapping.code)
		capture_push(capture, capture->mapping.code);
	capture->last_code = capture->mapping.code;
	capture_push(capture, (address - capture->mapping.bias) & ~0ULL >> 1);
	capture->frames++;
}

__noinline int walk_push_address(struct capture *capture, __u64 address)
{
	if (!capture || !mapping_find(capture, address))
		return 0;
	walk_push(capture, address);
	return 1;
}

/* Whether exec has replaced the program that the saved registers belong to. */
static __always_inline bool walk_program_is_gone(struct capture *capture)
{
	if (!mm_program_address(capture->mm))
		return true;
	/* For a moment the new program is mapped, but none of its pages is present. */
	return !(capture->flags & STACK_OF_OTHER) &&
	       walk_code_word(capture, capture->state.ip & ~7ULL) == UNWIND_UNREADABLE;
}

/* A signal or an exec moves the instruction pointer while the call's number is still there. */
static __always_inline bool walk_follows_system_call(struct capture *capture)
{
	if (!arch_in_system_call(&capture->regs))
		return false;
	return capture->flags & STACK_OF_OTHER ||
	       (__u16)walk_code_word(capture, capture->state.ip - ARCH_SYSCALL_SIZE) ==
		       ARCH_SYSCALL_CODE;
}

/* At the end of exec the registers are the new program's, which has not called anything yet. */
static __always_inline bool walk_leaves_exec(struct capture *capture)
{
	struct mm_struct___unwind *mm = (void *)capture->mm;

	return arch_in_system_call(&capture->regs) && !capture->state.in_call &&
	       capture->regs.sp == PEEK(mm, start_stack);
}

/* Starts from `capture->regs`. */
__noinline int walk_start(struct capture *capture, __u32 in_exec)
{
	struct unwind_state *state;

	if (!capture)
		return STACK_NO_REGISTERS;
	state = &capture->state;
	arch_number_registers(&capture->regs, state->registers);
	state->ip = capture->regs.ip;
	state->indirect = state->lost = state->descents = 0;
	state->by_fp = false;
	state->is_32_bit = arch_is_32_bit(&capture->regs);
	if (!state->ip || (in_exec && walk_program_is_gone(capture)))
		return STACK_COMPLETE; /* No user code is running: an io_uring worker, say. */
	if (!arch_in_user_mode(&capture->regs))
		return STACK_NO_REGISTERS;
	state->in_call = capture->flags & STACK_AT_RETURN || walk_follows_system_call(capture);
	if (walk_leaves_exec(capture))
		return STACK_COMPLETE;
	if (capture->flags & STACK_AT_RETURN)
		walk_push_address(capture, uprobe_returned_function(capture));
	return uprobe_restore(capture) ? STACK_GOES_ON : STACK_NO_REGISTERS;
}

/*
 * A register that is taken for a frame pointer may hold anything, so what it leads to must follow
 * a call. Go's outermost frame does not, and is known by the end of the chain.
 */
static __always_inline bool walk_is_return_address(struct capture *capture)
{
	__u64 code = walk_code_word(capture, capture->state.ip - 8);

	return code == UNWIND_UNREADABLE || arch_ends_with_call(code) ||
	       capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON ||
	       (code >> 56 == ARCH_NOP_CODE &&
		!unwind_register(&capture->state, ARCH_FP, walk_read, capture));
}

/* Adds the frame that the walk is at, and finds its rule. */
__noinline int walk_frame(struct capture *capture)
{
	struct unwind_state *state;
	bool has_rule;
	__u64 pc;

	if (!capture)
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	pc = unwind_pc(state);
	if (!state->ip && !state->by_fp)
		return STACK_COMPLETE;
	if (!mapping_holds(&capture->mapping, pc) && !mapping_find(capture, pc))
		return state->by_fp ? STACK_NO_FRAME_POINTER : STACK_BAD_ADDRESS;
	if (capture->frames >= STACK_USER_DEPTH)
		return STACK_TOO_DEEP;
	has_rule = mapping_find_rule(capture, pc);
	if (capture->flags & STACK_AT_ENTRY && !capture->frames) {
		capture->rule = unwind_entry_rule();
		has_rule = true;
	}
	/* That step reads in more places than the chunks can hold at once. */
	if (capture->rule.kind == UNWIND_GO_SWITCH && capture->flags & STACK_OF_OTHER)
		capture->rule.kind = UNWIND_SWITCH;
	/* Not every C library describes the code that a handler returns to. */
	if (capture->rule.kind == UNWIND_NO_ROW && !state->is_32_bit &&
	    arch_is_sigreturn(walk_code_word(capture, state->ip)))
		capture->rule.kind = UNWIND_SIGNAL;
	if (capture->rule.kind == UNWIND_SIGNAL)
		pc = state->ip; /* No call came before it. */
	else if (state->by_fp && !walk_is_return_address(capture))
		return STACK_NO_FRAME_POINTER;
	walk_push(capture, pc);
	return has_rule ? STACK_GOES_ON : STACK_TABLE_PENDING;
}

/* Steps to the caller, by the rule that walk_frame() found. */
__noinline int walk_step(struct capture *capture)
{
	struct unwind_state *state;
	enum stack_end end;

	if (!capture)
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	end = unwind_step(state, &capture->rule, walk_read, capture);
	if (end != STACK_GOES_ON || !capture->trampoline || state->ip != capture->trampoline)
		return end;
	state->ip = uprobe_return_address(capture, state->return_slot);
	return state->ip ? STACK_GOES_ON : STACK_BAD_ADDRESS;
}

/* Records why the walk ended. */
__noinline int walk_finish(struct capture *capture, __u32 end)
{
	if (!capture)
		return 0;
	if (end == STACK_NO_FRAME_POINTER && capture->mapping.table.status == UNWIND_NO_ROOM)
		end = STACK_NO_ROOM;
	/* Ask for the program's own table now, or the next walk would stop there. */
	if (end == STACK_TABLE_PENDING)
		mapping_find(capture, mm_program_address(capture->mm));
	capture->record.end = end == STACK_GOES_ON ? STACK_TOO_DEEP : end;
	return 0;
}

/* The whole walk, for the current task. */
__noinline int walk_current(struct capture *capture, __u32 in_exec)
{
	int end = walk_start(capture, in_exec);

#pragma nounroll
	for (int i = 0; i <= STACK_USER_DEPTH && end == STACK_GOES_ON; i++) {
		end = walk_frame(capture);
		if (end == STACK_GOES_ON)
			end = walk_step(capture);
	}
	return walk_finish(capture, end);
}
