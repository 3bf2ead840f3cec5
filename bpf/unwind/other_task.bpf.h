/*
 * The walk over the frames of a task that is not running, from a program that may sleep. A step
 * that reads memory which has not been copied yet is undone, and taken again after the copy.
 */
#pragma once

#include "bpf/unwind/walk.bpf.h"

#define RWSEM_WRITER_OR_WAITERS 0x3
/* Each frame may take a few fetches. */
#define OTHER_TASK_MAX_ROUNDS (4 * WALK_MAX_STEPS)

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
	int on_cpu;
};

#pragma clang attribute pop

/* The verifier knows what `task` is only while it stays on the stack. */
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
	__u64 index = capture->chunk_count++ % CAPTURE_CHUNKS, size;
	struct chunk *chunk;

	OPAQUE(index); /* Older verifiers know no bounds for a remainder. */
	if (index >= CAPTURE_CHUNKS || mm_is_locked(capture->mm))
		return STACK_TASK_BUSY;
	chunk = &capture->chunks[index];
	size = chunk_begin(chunk, capture->wanted);
	if (bpf_copy_from_user_task(chunk->bytes, size, (void *)chunk->address, task, 0)) {
		*(__u64 *)chunk->bytes = UNWIND_UNREADABLE; /* The step decides what that means. */
		chunk->size = 8;
	}
	return STACK_GOES_ON;
}

/* Takes a step and adds the frame that it reaches, unless the step sets `wanted`. */
__noinline int other_try_step(struct capture *capture)
{
	int end;

	if (!capture)
		return STACK_BAD_ADDRESS;
	capture->before_step.state = capture->state;
	if (RUNTIMES_SEEN)
		capture->before_step.progress = capture->progress;
	capture->before_step.words = capture->record.words;
	capture->wanted = 0;
	end = walk_step(capture);
	if (capture->wanted) {
		capture->state = capture->before_step.state;
		if (RUNTIMES_SEEN)
			capture->progress = capture->before_step.progress;
		capture->record.words = capture->before_step.words;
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

static __always_inline void walk_other(struct capture *capture, struct task_struct *task)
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
