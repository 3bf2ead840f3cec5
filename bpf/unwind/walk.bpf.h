/*
 * The walk over a task's user frames. At each frame it finds the kind of code, and takes the step
 * for that kind. A step is a global function whose only argument is the capture, which lies in a
 * map: so the verifier checks each step once, and no step uses BPF stack while another runs.
 */
#pragma once

#include "bpf/runtimes/dispatch.bpf.h"
#include "bpf/unwind/step_cfi.h"
#include "bpf/unwind/step_signal.h"
#include "bpf/unwind/uprobes.bpf.h"

#ifdef __TARGET_ARCH_x86
#include "bpf/unwind/arch/x86/go.h"
#else
#include "bpf/unwind/arch/arm64/go.h"
#endif

#define WALK_MAX_STEPS (RUNTIMES_SEEN ? STACK_WORDS : STACK_USER_DEPTH)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___unwind {
	unsigned int in_execve : 1;
};

#pragma clang attribute pop

static __always_inline __u32 task_in_exec(struct task_struct *task)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a size always matches. */
	return BPF_CORE_READ_BITFIELD((struct task_struct___unwind *)task, in_execve);
}

/* 0 until exec has mapped the program. */
static __always_inline __u64 mm_program_address(__u64 mm)
{
	return PEEK((struct mm_struct___unwind *)mm, start_code);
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
	const __u64 mask = (1ULL << 8 * ARCH_SYSCALL_SIZE) - 1;

	if (!arch_in_system_call(&capture->regs))
		return false;
	return capture->flags & STACK_OF_OTHER ||
	       (walk_code_word(capture, capture->state.ip - ARCH_SYSCALL_SIZE) & mask) ==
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
	state->by_fp = state->by_derived = state->may_skip = false;
	state->is_32_bit = arch_is_32_bit(&capture->regs);
	if (!state->ip || (in_exec && walk_program_is_gone(capture)))
		return STACK_COMPLETE; /* No user code is running: an io_uring worker, say. */
	if (!arch_in_user_mode(&capture->regs))
		return STACK_NO_REGISTERS;
	state->in_call = walk_follows_system_call(capture);
	if (walk_leaves_exec(capture))
		return STACK_COMPLETE;
	return uprobe_restore(capture) ? STACK_GOES_ON : STACK_NO_REGISTERS;
}

/*
 * A register that is taken for a frame pointer may hold anything, and a derived rule may be wrong,
 * so what they lead to must follow a call. Go's outermost frame does not, and is known by the end
 * of the chain.
 */
static __always_inline bool walk_is_return_address(struct capture *capture)
{
	__u64 code = walk_code_word(capture, capture->state.ip - 8);

	return code == UNWIND_UNREADABLE || arch_ends_with_call(code) ||
	       capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON ||
	       (arch_ends_with_go_nop(code) &&
		!unwind_register(&capture->state, ARCH_FP, walk_read, capture));
}

static __always_inline bool walk_in_runtime(const struct capture *capture)
{
	return RUNTIMES_SEEN && capture->mapping.runtime;
}

static __always_inline bool walk_has_no_row(const struct capture *capture)
{
	return (capture->rule.kind & UNWIND_KIND_MASK) == UNWIND_NO_ROW;
}

/* Some steps read code, or more places than the chunks can hold. Another task gets a lesser one. */
static __always_inline void walk_limit_rule(struct capture *capture)
{
	if (capture->rule.kind == UNWIND_GO_SWITCH && !GO_SWITCH_READS_LITTLE)
		capture->rule.kind = UNWIND_SWITCH;
	else if (capture->rule.kind == UNWIND_GO_MORESTACK)
		capture->rule.kind = UNWIND_OUTERMOST;
}

/* Finds the rule of the frame that the walk is at, and adds the frame unless a runtime will. */
__noinline int walk_frame(struct capture *capture)
{
	struct unwind_state *state;
	bool has_rule;
	__u64 pc;

	if (!capture)
		return STACK_BAD_ADDRESS;
	if (RUNTIMES_SEEN && capture->progress.unfinished)
		return STACK_GOES_ON;
	state = &capture->state;
	pc = unwind_pc(state);
	if (!state->ip && !state->by_fp)
		return STACK_COMPLETE;
	if (!mapping_holds(&capture->mapping, pc) && !mapping_find(capture, pc))
		return state->by_fp ? STACK_NO_FRAME_POINTER : STACK_BAD_ADDRESS;
	/* An interpreter may take several native frames for one of its own, so it gets more. */
	if ((capture->progress.frames >= STACK_USER_DEPTH &&
	     !(RUNTIMES_SEEN && capture->progress.managed)) ||
	    capture->record.words > STACK_WORDS - 2)
		return STACK_TOO_DEEP;
	has_rule = mapping_find_rule(capture, pc);
	if (capture->flags & STACK_NO_FRAME && !capture->progress.frames) {
		capture->rule = unwind_entry_rule();
		has_rule = true;
	}
	if (capture->rule.kind == UNWIND_FIBER_END && state->in_call)
		return STACK_COMPLETE;
	if (capture->flags & STACK_OF_OTHER)
		walk_limit_rule(capture);
	if (walk_has_no_row(capture) && !state->is_32_bit &&
	    arch_is_sigreturn(walk_code_word(capture, state->ip)))
		capture->rule.kind = UNWIND_SIGNAL;
	if (capture->rule.kind == UNWIND_SIGNAL)
		pc = state->ip; /* No call came before it. */
	else if ((state->by_fp || state->by_derived) && !walk_is_return_address(capture))
		return state->by_fp ? STACK_NO_FRAME_POINTER : STACK_BAD_ADDRESS;
	state->by_derived = false;
	capture->progress.pushed = false;
	if (!has_rule || !walk_in_runtime(capture) || capture->rule.kind == UNWIND_SIGNAL)
		walk_push(capture, pc);
	return has_rule ? STACK_GOES_ON : STACK_TABLE_PENDING;
}

#define DEFINE_STEP(name, ...)                                                                     \
	__noinline int walk_##name(struct capture *capture)                                        \
	{                                                                                          \
		if (!capture)                                                                      \
			return STACK_BAD_ADDRESS;                                                  \
		return name(&capture->state, ##__VA_ARGS__, walk_read, capture);                   \
	}

DEFINE_STEP(step_cfi, &capture->rule)
DEFINE_STEP(step_frame_pointer, (capture->rule.kind & UNWIND_KIND_MASK) == UNWIND_SWITCH)
DEFINE_STEP(step_signal)
DEFINE_STEP(step_go)
DEFINE_STEP(step_go_morestack)

/*
 * Sets the rule of generated code that is known by its instructions, and returns 1 if it is.
 * Private memory of another task cannot wait for a mount, so it is read as the stack is.
 */
__noinline int walk_find_rule_by_code(struct capture *capture)
{
	int words;

	if (!capture || capture->mapping.code >> CODE_KIND_SHIFT != CODE_ANON)
		return 0;
	words = arch_words_pushed(capture->flags & STACK_OF_OTHER && !capture->mapping.is_shared
					  ? chunk_word(capture, capture->state.ip)
					  : walk_code_word(capture, capture->state.ip));
	if (words < 0)
		return 0;
	capture->rule = unwind_entry_rule();
	capture->rule.offset += 8 * words;
	return 1;
}

/* 32-bit code has no tables, so the ends of its innermost function are known by their code. */
__noinline int walk_step_32_bit(struct capture *capture)
{
	int words = -1;

	if (!capture)
		return STACK_BAD_ADDRESS;
	if (!capture->state.in_call)
		words = arch_words_pushed_32_bit(walk_code_word(capture, capture->state.ip));
	if (words < 0)
		return step_frame_pointer(&capture->state, false, walk_read, capture);
	return step_frameless_32_bit(&capture->state, words, walk_read, capture);
}

/* Whether a file's code should have had a row. Generated code and old Go keep frame pointers. */
static __always_inline bool walk_lacks_row(const struct capture *capture)
{
	return capture->rule.kind & UNWIND_DERIVED ||
	       (capture->mapping.table.status != UNWIND_LOADED && capture->control.use_tables &&
		capture->mapping.code >> CODE_KIND_SHIFT == CODE_FILE);
}

static __always_inline int walk_step_by_kind(struct capture *capture)
{
	if (walk_in_runtime(capture) && capture->rule.kind != UNWIND_SIGNAL) {
		int result = runtime_step(capture);

		capture->progress.unfinished = result == RUNTIME_AGAIN;
		if (result != RUNTIME_NATIVE)
			return result == RUNTIME_AGAIN ? STACK_GOES_ON : result;
		runtime_push_native(capture);
	}
	if (walk_has_no_row(capture) && capture->state.is_32_bit)
		return walk_step_32_bit(capture);
	if (walk_has_no_row(capture) && !walk_find_rule_by_code(capture)) {
		capture->state.may_skip |= walk_lacks_row(capture);
		return walk_step_frame_pointer(capture);
	}
	switch (capture->rule.kind & UNWIND_KIND_MASK) {
	case UNWIND_SWITCH:
		return walk_step_frame_pointer(capture);
	case UNWIND_SIGNAL:
		return walk_step_signal(capture);
	case UNWIND_GO_SWITCH:
		return walk_step_go(capture);
	case UNWIND_GO_MORESTACK:
		return walk_step_go_morestack(capture);
	default:
		capture->state.by_derived = capture->rule.kind & UNWIND_DERIVED;
		return walk_step_cfi(capture);
	}
}

/* Steps to the caller, by the rule that walk_frame() found. */
__noinline int walk_step(struct capture *capture)
{
	struct unwind_state *state;
	enum stack_end end;

	if (!capture)
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	end = walk_step_by_kind(capture);
	state->ip = arch_code_address(state->ip);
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
	if (end == STACK_COMPLETE && capture->state.may_skip)
		end = STACK_NO_FRAME_POINTER;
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
	for (int i = 0; i <= WALK_MAX_STEPS && end == STACK_GOES_ON; i++) {
		end = walk_frame(capture);
		if (end == STACK_GOES_ON)
			end = walk_step(capture);
	}
	return walk_finish(capture, end);
}
