/* Follows threads as they start, exec and exit, and lists the calls that are in flight. */
#pragma once

#include "bpf/common/iterator.bpf.h"
#include "bpf/latency/thread.bpf.h"

SEC("tp_btf/sched_process_exit")
int thread_exits(__u64 *ctx)
{
	calls_abandon(~0U);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int thread_execs(__u64 *ctx)
{
	calls_abandon(1U << NEST_USER);
	return 0;
}

/* While a probe that may not allocate is on, these two give each thread its storage early. */

SEC("tp_btf/task_newtask")
int storage_for_new_task(__u64 *ctx)
{
	bpf_task_storage_get(&shared_calls, (struct task_struct *)ctx[0], NULL,
			     BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}

SEC("iter/task")
int storage_for_task(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (task)
		bpf_task_storage_get(&shared_calls, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}

static __always_inline bool task_on_cpu(struct task_struct *task)
{
	/* The field's size varies. */
	return BPF_CORE_READ_BITFIELD((struct task_struct___stack *)task, on_cpu);
}

/* How long a task that is not on a CPU has been off it, as far as its run queue's clock knows. */
static __always_inline __u64 time_asleep(struct task_struct *task)
{
	struct sched_entity___latency *entity = (void *)&task->se;

	if (task_on_cpu(task) || !bpf_core_field_exists(entity->cfs_rq))
		return 0;
	return clamp_ns(entity->cfs_rq->rq->clock_task - task->se.exec_start, 0, ~0ULL >> 1);
}

struct in_flight_walk {
	struct bpf_iter__task *ctx;
	struct thread_calls *calls;
};

static long in_flight_step(__u32 step, void *data)
{
	struct in_flight_walk *walk = data;
	struct task_struct *task = walk->ctx->task;
	struct call_report report = {};
	struct probe_plan *plan;
	struct open_call *call;
	__u64 depth = step;

	asm volatile("" : "+r"(depth));
	if (!task || depth >= CALLS_INLINE || depth >= READ_ONCE(walk->calls->depth))
		return 1;
	call = &walk->calls->call[depth];
	report_fill(&report, call);
	plan = plan_of_call(call);
	if (plan && call->nesting == NEST_USER) {
		if (call->serial == plan->left_serial)
			plan = NULL;
		else if (call_was_left(call, task))
			return 0; /* It may be a coroutine's, and resume. */
		report.frame = (struct user_frame){ call->sp, 0, call->key,
						    .links_frame = call->flags & CALL_LINKS_FRAME };
		if (ARCH_HAS_LINK_REGISTER && !task_on_cpu(task))
			report.frame.innermost_fp =
				arch_innermost_fp((const void *)bpf_task_pt_regs(task), call->key);
	}
	if (!plan || (call->nesting != NEST_USER && call_was_left(call, task))) {
		/* Unless the thread has just ended it, or put a new call in its place. */
		if (report.probe && READ_ONCE(call->start_ns) == report.start_ns &&
		    depth < READ_ONCE(walk->calls->depth) && !READ_ONCE(walk->calls->busy))
			call_abandon(call);
		return 0;
	}
	report.measure.duration_ns = bpf_ktime_get_ns() - report.start_ns;
	clocks_split(call, task, time_asleep(task), &report.measure);
	calls_enclosing(walk->calls, depth, report.measure.during);
	labels_of_task(&report.origin.task, task,
		       call->nesting == NEST_USER ? CONTEXT_USER : CONTEXT_KERNEL);
	report.origin.task.run = run_of_task(task);
	report.origin.tid = task->pid;
	report.sampled = call->sampled;
	bpf_seq_write(walk->ctx->meta->seq, &report, sizeof(report));
	return 0;
}

/* Writes a report for each call of a thread, and voids those whose probe has gone. */
SEC("iter/task")
int list_thread_calls(struct bpf_iter__task *ctx)
{
	struct in_flight_walk walk = { .ctx = ctx };
	struct task_struct *task = ctx->task;

	if (!task)
		return 0;
	walk.calls = bpf_task_storage_get(&shared_calls, task, NULL, 0);
	if (walk.calls)
		bpf_loop(CALLS_INLINE, in_flight_step, &walk, 0);
	return 0;
}

static __always_inline int write_stack(struct bpf_iter__task *ctx, __u32 flags)
{
	struct task_struct *task = ctx->task;
	__u64 stack;

	if (!task)
		return 0;
	stack = task_on_cpu(task) ? 0 : stack_capture_task(task, flags);
	bpf_seq_write(ctx->meta->seq, &stack, sizeof(stack));
	return 0;
}

/* Each is run on one thread. Reading user memory can block; the kernel's stack cannot. */

SEC("iter.s/task")
int whole_stack(struct bpf_iter__task *ctx)
{
	return write_stack(ctx, STACK_KERNEL | STACK_USER);
}

SEC("iter.s/task")
int kernel_stack(struct bpf_iter__task *ctx)
{
	return write_stack(ctx, STACK_KERNEL);
}
