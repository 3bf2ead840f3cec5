/*
 * Stack capture, for every program. A capture gives a 64-bit id, which stacks_resolve() turns into
 * frames during a drain.
 *
 * A capture writes to a ring buffer, which takes a lock: never make one on spinlock contention. It
 * uses up to 128 bytes of the BPF stack and four levels of calls.
 */
#pragma once

#include "bpf/unwind/other_task.bpf.h"

__noinline int capture_reset(struct capture *capture)
{
	struct stack_control *control;
	__u32 zero = 0;

	control = bpf_map_lookup_elem(&shared_stack_control, &zero);
	if (!capture || !control)
		return 0;
	capture->control = *control;
	if (RUNTIMES_SEEN)
		__builtin_memset(&capture->progress, 0, sizeof(capture->progress));
	capture->progress.frames = 0;
	capture->progress.last_code = 0;
	capture->state.is_32_bit = false;
	for (int i = 0; i < CAPTURE_MAPPINGS; i++)
		capture->recent[i].end = 0;
	capture->mapping.end = 0;
	capture->chunks[0].size = 0;
	capture->wanted = 0;
	capture->record.type = RECORD_STACK;
	capture->record.end = STACK_COMPLETE;
	capture->record.kernel_words = capture->record.words = 0;
	return 0;
}

static __always_inline void capture_open(struct capture *capture, struct task_struct *task,
					 __u32 flags)
{
	capture->task = (__u64)task; /* A global function takes no kernel pointer. */
	capture->flags = flags;
	/* A kernel thread may borrow a process's memory, but never runs its code. */
	capture->mm = task->flags & PF_KTHREAD ? 0 : (__u64)task->mm;
	capture_reset(capture);
}

static __always_inline struct capture *capture_begin(struct task_struct *task, __u32 flags)
{
	struct capture *capture = capture_take(CAPTURE_SAMPLER_SLOT + 1);

	if (capture)
		capture_open(capture, task, flags);
	return capture;
}

static __always_inline __u64 capture_end(struct capture *capture)
{
	__u64 id = capture_send(capture);

	capture_release(capture);
	return id;
}

/* Takes the result of a helper that wrote kernel addresses to the record. */
static __always_inline void capture_note_kernel(struct capture *capture, long size)
{
	struct stack_record *record = &capture->record;

	record->kernel_words = record->words = size > 0 ? (__u64)size / 8 : 0;
	if (size < 0)
		record->end = STACK_UNREADABLE;
	else if (record->words >= capture->control.kernel_depth)
		record->end = STACK_TOO_DEEP;
}

static __always_inline void capture_kernel(struct capture *capture, void *ctx)
{
	capture_note_kernel(capture,
			    bpf_get_stack(ctx, capture->record.word, 8 * STACK_KERNEL_DEPTH, 0));
}

/* Whether a user part is to follow. If so, its registers have been read. */
static __always_inline bool capture_wants_user(struct capture *capture, struct task_struct *task)
{
	return capture->flags & STACK_USER && capture->mm &&
	       capture->record.end == STACK_COMPLETE && arch_read_regs(task, &capture->regs);
}

/* The current task's stack, from any kind of tracing program. 0 if it has no frames. */
static __always_inline __u64 stack_capture(void *ctx, __u32 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct capture *capture = capture_begin(task, flags);

	if (!capture)
		return STACK_ID_LOST;
	if (flags & STACK_KERNEL)
		capture_kernel(capture, ctx);
	if (flags & STACK_USER && capture_wants_user(capture, task))
		walk_current(capture, task_in_exec(task));
	return capture_end(capture);
}

/* Whether capturing the same stack again, a little later, may find more of it. */
static __always_inline bool stack_is_provisional(__u64 id)
{
	return id & STACK_ID_PROVISIONAL;
}

/* The stack of a task that is not on a CPU, from a sleepable iterator. Needs no gate. */
static __always_inline __u64 stack_capture_task(struct task_struct *task, __u32 flags)
{
	struct capture *capture = capture_begin(task, flags | STACK_OF_OTHER);

	if (!capture)
		return STACK_ID_LOST;
	if (flags & STACK_KERNEL)
		capture_note_kernel(capture, bpf_get_task_stack(task, capture->record.word,
								8 * STACK_KERNEL_DEPTH, 0));
	if (flags & STACK_USER && capture_wants_user(capture, task))
		walk_other(capture, task);
	return capture_end(capture);
}

/* Announces the file behind any VMA of a task, and gives its code id. 0 if that cannot be done. */
static __always_inline __u64 code_of_vma(struct task_struct *task, __u64 vma)
{
	struct capture *capture = capture_begin(task, 0);
	__u64 code;

	if (!capture)
		return 0;
	mapping_enter(capture, vma);
	code = capture->mapping.code;
	capture_release(capture);
	return code;
}
