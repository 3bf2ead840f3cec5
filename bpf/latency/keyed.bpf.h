/* Calls that may end on any thread or in an interrupt. */
#pragma once

#include "bpf/latency/thread.bpf.h"

/* Whether such a call will be slow is not known at its start, so only a few get a stack. */
#define START_STACKS_PER_SECOND 5

static __always_inline __u32 stack_flags_in(enum context context)
{
	return is_interrupt(context) ? STACK_KERNEL : STACK_KERNEL | STACK_USER;
}

/* Fills in all but the stack. */
__noinline int origin_of_current(struct call_origin *origin)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum context context = context_current();
	struct thread_calls *calls = NULL;

	if (!origin)
		return 0;
	__builtin_memset(origin, 0, sizeof(*origin));
	labels_of_current(&origin->task, context);
	if (context == CONTEXT_KERNEL) {
		origin->tid = task->pid;
		calls = calls_of(task, false);
	}
	if (calls)
		calls_enclosing(calls, calls->depth, origin->during);
	return 0;
}

/* Opens a call in the name of the current task. The caller sets its values, then its start. */
static __always_inline struct pending_call *keyed_prepare(void *ctx, struct probe_plan *plan,
							  const struct pending_key *key)
{
	struct pending_call *begun;

	if (!task_in_scope(bpf_get_current_task_btf()) || collection_paused() ||
	    leave_untimed(plan, key->probe))
		return NULL;
	begun = pending_open(plan, key);
	if (!begun)
		return NULL;
	origin_of_current(&begun->origin);
	if (stack_allowed(plan, bpf_ktime_get_ns(), START_STACKS_PER_SECOND))
		begun->origin.stack =
			stack_capture(ctx, stack_flags_in(begun->origin.task.context));
	return begun;
}

/* An end may come in any task, so under --only-cgroup it may be another cgroup's. */
static __always_inline void count_lone_keyed_end(struct probe_plan *plan)
{
	struct control *control = control_get();

	if (control && !control->only_cgroup)
		count_lone_end(plan);
}

static __always_inline void keyed_finish(const struct pending_key *key, struct pending_call *begun,
					 struct call_measure *measure)
{
	if (begun->call.start_ns && plan_of_call(&begun->call)) {
		measure->duration_ns = bpf_ktime_get_ns() - begun->call.start_ns;
		record_foreign_call(&begun->call, measure, &begun->origin);
	}
	bpf_map_delete_elem(&pending, key);
}
