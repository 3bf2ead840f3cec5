/* Tells any program which watched calls a thread is inside, from the latency programs' record. */
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/common.bpf.h"
#include "include/bpf/latency.h"

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_calls);
} shared_calls SEC(".maps");

/* Tells one system call or fault of a task from the next, by where it came from. Never 0. */
static __always_inline __u16 kernel_entry_tag(struct task_struct *task)
{
	const struct arch_regs *regs = (const void *)bpf_task_pt_regs(task);

	return arch_entry_signature(regs) * 0x9e3779b97f4a7c15ULL >> 48 | 1;
}

/* Whether the current task has reused the stack that its call of a user function was on. */
static __always_inline bool frame_is_overwritten(const struct open_call *call)
{
	return arch_call_is_overwritten(call->sp, call->key, call->flags & CALL_LINKS_FRAME);
}

/*
 * Whether a task is no longer inside a call whose end was not seen. A kernel function may return
 * without its exit tracepoint. A user function is left by an exception, a longjmp or a switch to
 * another coroutine.
 */
static __always_inline bool call_was_left(const struct open_call *call, struct task_struct *task)
{
	const struct arch_regs *regs = (const void *)bpf_task_pt_regs(task);

	if (call->nesting != NEST_USER)
		return call->entry_tag && call->entry_tag != kernel_entry_tag(task);
	return *arch_stack_pointer_in(regs) > call->sp ||
	       (task->pid == (__s32)bpf_get_current_pid_tgid() && frame_is_overwritten(call));
}

/*
 * Fills `mark` with the outermost calls of a task, which must be a BTF pointer, and asks for their
 * durations to be reported. Allocates nothing, but reading task storage can take a spinlock.
 */
static __always_inline void call_mark_of(struct task_struct *task, struct call_mark *mark)
{
	struct thread_calls *calls =
		task->bpf_storage ? bpf_task_storage_get(&shared_calls, task, NULL, 0) : NULL;

	__builtin_memset(mark, 0, sizeof(*mark));
	if (!calls)
		return;
#pragma unroll
	for (__u32 i = 0; i < CALL_MARK_DEPTH; i++) {
		if (i >= READ_ONCE(calls->depth) || call_was_left(&calls->call[i], task))
			return;
		calls->call[i].sampled = 1;
		mark->probe[i] = calls->call[i].probe;
		mark->serial[i] = calls->call[i].serial;
	}
}
