/*
 * Stack capture, for every program. A capture gives a 64-bit id, which stacks_resolve() turns into
 * frames during a drain.
 *
 * A capture writes to a ring buffer, which takes a lock: never make one on spinlock contention. It
 * uses up to 320 bytes of the BPF stack and five levels of calls.
 */
#pragma once

#include "bpf/unwind/unwind.bpf.h"

#define RWSEM_WRITER_OR_WAITERS 0x3
/* Each frame may take a few fetches. */
#define OTHER_TASK_MAX_ROUNDS (4 * STACK_USER_DEPTH)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__s64 counter;
} atomic64_t___stack;

struct rw_semaphore___stack {
	atomic64_t___stack count;
};

struct mm_struct___stack {
	struct rw_semaphore___stack mmap_lock;
};

struct task_struct___stack {
	unsigned int in_execve : 1;
	int on_cpu;
};

#pragma clang attribute pop

__noinline int capture_reset(struct capture *capture)
{
	struct stack_control *control;
	__u32 zero = 0;

	control = bpf_map_lookup_elem(&shared_stack_control, &zero);
	if (!capture || !control)
		return 0;
	capture->control = *control;
	capture->frames = 0;
	capture->last_code = 0;
	capture->state.is_32_bit = false;
	for (int i = 0; i < CAPTURE_MAPPINGS; i++)
		capture->recent[i].end = 0;
	capture->mapping.end = 0;
	capture->chunks[0].size = 0;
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
	struct capture *capture = NULL;

	for (__u32 slot = CAPTURE_SAMPLER_SLOT + 1; slot < CAPTURE_SLOTS && !capture; slot++)
		capture = capture_take(slot);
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

static __always_inline __u32 task_in_exec(struct task_struct *task)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a size always matches. */
	return BPF_CORE_READ_BITFIELD((struct task_struct___stack *)task, in_execve);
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

/* A walk over another task. The verifier knows what `task` is only while it stays on the stack. */
struct other_walk {
	struct capture *capture;
	struct task_struct *task;
};

/* Reading would wait, for as long as the writer takes. */
static __always_inline bool mm_is_locked(__u64 address)
{
	struct mm_struct___stack *mm = (void *)address;

	return bpf_core_field_exists(mm->mmap_lock.count) &&
	       BPF_CORE_READ(mm, mmap_lock.count.counter) & RWSEM_WRITER_OR_WAITERS;
}

static __always_inline enum stack_end other_fetch(struct capture *capture, struct task_struct *task)
{
	struct chunk *chunk = &capture->chunks[capture->chunk_count++ % CAPTURE_CHUNKS];
	__u64 size;

	if (mm_is_locked(capture->mm))
		return STACK_TASK_BUSY;
	size = chunk_place(chunk, capture->wanted);
	if (!bpf_copy_from_user_task(chunk->bytes, size, (void *)chunk->address, task, 0))
		return STACK_GOES_ON;
	return capture->rule.kind == UNWIND_NO_ROW ? STACK_NO_FRAME_POINTER : STACK_UNREADABLE;
}

/* Takes a step and adds the frame that it reaches, unless the step sets `wanted`. */
__noinline int other_try_step(struct capture *capture)
{
	int end;

	if (!capture)
		return STACK_BAD_ADDRESS;
	capture->before_step = capture->state;
	capture->wanted = 0;
	end = walk_step(capture);
	if (capture->wanted) {
		capture->state = capture->before_step;
		return STACK_GOES_ON;
	}
	return end == STACK_GOES_ON ? walk_frame(capture) : end;
}

static long other_round(__u64 round, struct other_walk *walk)
{
	struct capture *capture = walk->capture;
	int end = other_try_step(capture);

	if (end == STACK_GOES_ON && capture->wanted)
		end = other_fetch(capture, walk->task);
	capture->record.end = end;
	return end != STACK_GOES_ON;
}

static __always_inline void other_walk(struct capture *capture, struct task_struct *task)
{
	struct other_walk walk = { capture, task };
	__u64 switches = task->nvcsw + task->nivcsw;

	for (int i = 0; i < CAPTURE_CHUNKS; i++)
		capture->chunks[i].size = 0;
	capture->record.end = walk_start(capture, task_in_exec(task));
	if (capture->record.end == STACK_GOES_ON)
		capture->record.end = walk_frame(capture);
	if (capture->record.end == STACK_GOES_ON)
		bpf_loop(OTHER_TASK_MAX_ROUNDS, other_round, &walk, 0);
	walk_finish(capture, capture->record.end);
	/* A task that has run meanwhile has overwritten what was being read. */
	if (BPF_CORE_READ_BITFIELD((struct task_struct___stack *)task, on_cpu) ||
	    switches != READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw)) {
		capture->record.words = capture->record.kernel_words;
		capture->record.end = STACK_TASK_BUSY;
	}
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
		other_walk(capture, task);
	return capture_end(capture);
}

/* Announces the file behind any VMA of a task, and gives its code id. 0 if that cannot be done. */
static __always_inline __u64 code_of_vma(struct task_struct *task, __u64 vma)
{
	struct capture *capture = capture_begin(task, 0);
	__u64 code;

	if (!capture)
		return 0;
	mapping_read(capture, vma);
	code = capture->mapping.code;
	capture_release(capture);
	return code;
}
