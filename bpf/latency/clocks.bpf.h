/*
 * Divides a call's time into on-CPU, run-queue and blocked time, with no hook on the scheduler.
 *
 * A running task's sum_exec_runtime is up to a tick old. But it always advances together with
 * exec_start, so their difference stands still while the task runs, and grows by just the time
 * that it spends off the CPU.
 */
#pragma once

#include "bpf/common/calls.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___latency {
	__u64 clock, clock_task;
};

struct cfs_rq___latency {
	struct rq___latency *rq;
};

struct sched_entity___latency {
	struct cfs_rq___latency *cfs_rq;
};

#pragma clang attribute pop

static __always_inline __u64 off_cpu_clock(struct task_struct *task)
{
	struct sched_entity___latency *entity = (void *)&task->se;
	__u64 clock = task->se.exec_start - task->se.sum_exec_runtime;

	/* exec_start leaves out its CPU's interrupt and steal time, and the task may change CPU. */
	if (bpf_core_field_exists(entity->cfs_rq)) {
		struct rq___latency *rq = entity->cfs_rq->rq;

		clock += rq->clock - rq->clock_task;
	}
	return clock;
}

static __always_inline __u64 run_queue_clock(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

static __always_inline void clocks_start(struct open_call *call, struct task_struct *task)
{
	call->off_cpu_ns = off_cpu_clock(task);
	call->run_queue_ns = run_queue_clock(task);
	call->sleeps = task->nvcsw;
}

static __always_inline __u64 clamp_ns(__s64 ns, __u64 least, __u64 most)
{
	if (ns < (__s64)least)
		return least;
	return (__u64)ns < most ? (__u64)ns : most;
}

/* Splits `measure->duration_ns`. `asleep_ns` is how long the task has now been off the CPU. */
static __always_inline void clocks_split(const struct open_call *call, struct task_struct *task,
					 __u64 asleep_ns, struct call_measure *measure)
{
	__u64 duration = measure->duration_ns;
	__u64 queued = clamp_ns(run_queue_clock(task) - call->run_queue_ns, 0, duration);
	__u64 off_cpu = queued;

	if ((__u32)task->nvcsw != call->sleeps)
		off_cpu = clamp_ns(off_cpu_clock(task) - call->off_cpu_ns + asleep_ns, queued,
				   duration);
	measure->split = true;
	measure->run_queue_ns = queued;
	measure->on_cpu_ns = duration - off_cpu;
}
