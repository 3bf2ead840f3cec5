/* Whether a CPU is working for its current task or for an interrupt. Takes no lock. */
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/common.bpf.h"
#include "bpf/common/peek.bpf.h"

#define SERVING_SOFTIRQ 0x100
#define HARDIRQ_LEVELS 0xf

struct task_struct___context {
	int softirq_disable_cnt; /* PREEMPT_RT only. */
} __attribute__((preserve_access_index));

/* The context beneath `own_levels` interrupts. A task's if the kernel gives no way to tell. */
static __always_inline enum context context_beneath(__u32 own_levels)
{
	struct task_struct___context *task = (void *)bpf_get_current_task();
	__u32 preempt_count, hardirq_shift = HOST_FACT(HOST_HARDIRQ_SHIFT);

	if (!hardirq_shift)
		return CONTEXT_KERNEL;
	preempt_count = arch_preempt_count((__u64)task);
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
