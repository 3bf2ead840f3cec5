/*
 * Undoes, for the unwinder, what uprobes do to a task's registers and stack. profd sets no return
 * probes, but other tools do.
 */
#pragma once

#include "bpf/stacks/capture.bpf.h"

#define URETPROBE_MAX_DEPTH 64 /* The kernel's limit. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance___uprobes {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance___uprobes *next;
};

struct uprobe_task___uprobes {
	struct return_instance___uprobes *return_instances;
	unsigned long vaddr;
};

struct task_struct___uprobes {
	struct uprobe_task___uprobes *utask;
};

struct xol_area___uprobes {
	unsigned long vaddr;
};

struct uprobes_state___uprobes {
	struct xol_area___uprobes *xol_area;
};

struct mm_struct___uprobes {
	struct uprobes_state___uprobes uprobes_state;
};

#pragma clang attribute pop

static __always_inline struct uprobe_task___uprobes *uprobe_task(const struct capture *capture)
{
	struct task_struct___uprobes *task = (void *)capture->task;

	return bpf_core_field_exists(task->utask) ? PEEK(task, utask) : NULL;
}

/* The return address that a uretprobe took from the stack at or below `slot`, or 0. */
__noinline __u64 uprobe_return_address(struct capture *capture, __u64 slot)
{
	struct return_instance___uprobes *instance;
	struct uprobe_task___uprobes *utask;

	if (!capture)
		return 0;
	utask = uprobe_task(capture);
	if (!utask)
		return 0;
	instance = BPF_CORE_READ(utask, return_instances);
#pragma nounroll
	for (int i = 0; i < URETPROBE_MAX_DEPTH && instance; i++) {
		if (BPF_CORE_READ(instance, stack) == slot)
			return BPF_CORE_READ(instance, orig_ret_vaddr);
		instance = BPF_CORE_READ(instance, next);
	}
	return 0;
}

/*
 * Sets `trampoline`, and moves the innermost frame out of the kernel's page of copied
 * instructions, whose first slot is the trampoline. False if its real place is not known.
 */
static __always_inline bool uprobe_restore(struct capture *capture)
{
	struct uprobe_task___uprobes *utask = uprobe_task(capture);
	struct mm_struct___uprobes *mm = (void *)capture->mm;
	struct unwind_state *state = &capture->state;
	struct return_instance___uprobes *instance;
	__u64 offset, sp;

	capture->trampoline = 0;
	if (!utask)
		return true;
	capture->trampoline = BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr);
	offset = state->ip - capture->trampoline;
	if (!capture->trampoline || offset >> ARCH_PAGE_SHIFT)
		return true;
	if (offset >= ARCH_UPROBE_SLOT_SIZE) {
		state->ip = BPF_CORE_READ(utask, vaddr) + offset % ARCH_UPROBE_SLOT_SIZE;
		return true;
	}
	instance = BPF_CORE_READ(utask, return_instances);
	sp = BPF_CORE_READ(instance, stack) + ARCH_CALL_PUSHES;
	if (sp - state->registers[ARCH_SP] > 3 * 8) /* The trampoline pushes three words at most. */
		return false;
	state->registers[ARCH_SP] = sp;
	state->ip = BPF_CORE_READ(instance, orig_ret_vaddr);
	state->in_call = true;
	return true;
}
