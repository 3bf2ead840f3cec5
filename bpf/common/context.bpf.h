/*
 * Whether a CPU is working for its current task or for an interrupt. Takes no lock.
 *
 * The answer is in a per-CPU variable, which a kernel without data symbols cannot name. But the
 * current task leads to this CPU's run queue, and BTF says how far apart the two lie.
 */
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/common.bpf.h"
#include "bpf/common/peek.bpf.h"

#define SERVING_SOFTIRQ 0x100
#define HARDIRQ_LEVELS 0xf

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq___context {
	void *rq;
};

struct sched_entity___context {
	struct cfs_rq___context *cfs_rq;
};

struct task_struct___context {
	struct sched_entity___context se;
	int softirq_disable_cnt; /* PREEMPT_RT only. */
};

#pragma clang attribute pop

/* The context beneath `own_levels` interrupts. A task's if the kernel gives no way to tell. */
static __always_inline enum context context_beneath(__u32 own_levels)
{
	struct task_struct___context *task = (void *)bpf_get_current_task();
	__u32 preempt_count = 0, hardirq_shift = HOST_FACT(HOST_HARDIRQ_SHIFT);
	struct cfs_rq___context *queue;
	char *variable;

	if (!hardirq_shift || !bpf_core_field_exists(task->se.cfs_rq))
		return CONTEXT_KERNEL;
	queue = PEEK(task, se.cfs_rq);
	variable = (char *)PEEK(queue, rq) + (__s32)HOST_FACT(HOST_PREEMPT_COUNT_DISTANCE);
	bpf_probe_read_kernel(&preempt_count, sizeof(preempt_count),
			      variable + arch_preempt_count_offset());
	if ((preempt_count >> hardirq_shift & HARDIRQ_LEVELS) > own_levels)
		return CONTEXT_HARDIRQ;
	if (bpf_core_field_exists(task->softirq_disable_cnt))
		preempt_count = PEEK(task, softirq_disable_cnt);
	return preempt_count & SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_KERNEL;
}

/* CONTEXT_KERNEL in a task, else CONTEXT_SOFTIRQ or CONTEXT_HARDIRQ, which includes NMI. */
static __always_inline enum context context_current(void)
{
	return context_beneath(0);
}
