/* What a program needs when a perf event overflows, which may be in an interrupt or an NMI. */
#pragma once

#include "bpf/common/context.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer___perf {
	__s64 _softexpires;
};

struct hw_perf_event___perf {
	struct hrtimer___perf hrtimer;
	__u64 sample_period;
};

struct perf_event___perf {
	struct hw_perf_event___perf hw;
};

struct perf_sample_data___perf {
	__u64 period;
};

/* What the context of such a program really is. */
struct bpf_perf_event_data_kern___perf {
	void *regs;
	struct perf_sample_data___perf *data;
	struct perf_event___perf *event;
};

struct task_struct___perf {
	void *stack;
};

#pragma clang attribute pop

/* An NMI can land in the kernel's entry code, before the user's registers have all been saved. */
static __always_inline bool user_registers_are_saved(struct task_struct *task, __u64 kernel_sp)
{
	__u64 bottom = (__u64)BPF_CORE_READ((struct task_struct___perf *)task, stack);
	__u64 top = bpf_task_pt_regs(task);

	OPAQUE(top);
	return kernel_sp >= bottom && kernel_sp <= top;
}
