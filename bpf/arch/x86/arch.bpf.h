/* The registers and the few kernel structures that differ on x86-64. */
#pragma once

#include "bpf/common/peek.bpf.h"
#include "include/arch.h"

/* The kernel's struct pt_regs, whose layout is fixed by ptrace. */
struct arch_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

#define ARCH_UPROBE_SLOT_SIZE 128

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	void *vdso;
} mm_context_t___arch;

struct mm_struct___arch {
	mm_context_t___arch context;
};

struct thread_struct___arch {
	unsigned long fsbase;
};

struct cfs_rq___arch {
	void *rq;
};

struct sched_entity___arch {
	struct cfs_rq___arch *cfs_rq;
};

struct task_struct___arch {
	struct thread_struct___arch thread;
	struct sched_entity___arch se;
};

struct pcpu_hot___arch {
	int preempt_count;
};

#pragma clang attribute pop

static __always_inline bool arch_in_user_mode(const struct arch_regs *regs)
{
	return regs->cs & 3;
}

/* Reads two of the saved registers at a kernel address. True if they are of user mode. */
static __always_inline bool arch_glance(const struct arch_regs *regs, __u64 *ret_ip, __u64 *ret_sp)
{
	*ret_ip = PEEK_AT(&regs->ip);
	*ret_sp = PEEK_AT(&regs->sp);
	return PEEK_AT(&regs->cs) & 3;
}

static __always_inline bool arch_is_32_bit(const struct arch_regs *regs)
{
	return (__u16)regs->cs == 0x23;
}

static __always_inline bool arch_in_system_call(const struct arch_regs *regs)
{
	return (__s64)regs->orig_ax >= 0;
}

static __always_inline __u64 arch_system_call_number(const struct arch_regs *regs)
{
	return regs->orig_ax;
}

/* One of the first three, of a 64-bit call. */
static __always_inline __u64 arch_system_call_argument(const struct arch_regs *regs, int index)
{
	const __u64 arguments[] = { regs->di, regs->si, regs->dx, regs->r10 };

	return arguments[index];
}

/* Whether another system call stands in for pause(). */
static __always_inline bool arch_is_pause(const struct arch_regs *regs)
{
	return false;
}

/* The registers with which a task, a BTF pointer, last entered the kernel. */
static __always_inline bool arch_read_regs(struct task_struct *task, struct arch_regs *ret)
{
	return !bpf_probe_read_kernel(ret, sizeof(*ret), (void *)bpf_task_pt_regs(task));
}

static __always_inline bool arch_is_kernel_address(__u64 address)
{
	return (__s64)address < 0;
}

/* Puts the registers in the order of their DWARF numbers. */
static __always_inline void arch_number_registers(const struct arch_regs *regs, __u64 *to)
{
	to[0] = regs->ax;
	to[1] = regs->dx;
	to[2] = regs->cx;
	to[3] = regs->bx;
	to[4] = regs->si;
	to[5] = regs->di;
	to[6] = regs->bp;
	to[7] = regs->sp;
	to[8] = regs->r8;
	to[9] = regs->r9;
	to[10] = regs->r10;
	to[11] = regs->r11;
	to[12] = regs->r12;
	to[13] = regs->r13;
	to[14] = regs->r14;
	to[15] = regs->r15;
}

static __always_inline __u64 arch_vdso_address(__u64 mm)
{
	return (__u64)BPF_CORE_READ((struct mm_struct___arch *)mm, context.vdso);
}

/* A return address as it was saved, without what is no part of the address. */
static __always_inline __u64 arch_code_address(__u64 address)
{
	return address;
}

/* The base of a task's thread-local storage. */
static __always_inline __u64 arch_thread_pointer(__u64 task)
{
	return PEEK((struct task_struct___arch *)task, thread.fsbase);
}

/* What pthread_self() gives a task. */
static __always_inline __u64 arch_pthread_self(__u64 task)
{
	return arch_thread_pointer(task);
}

/* Where glibc keeps the values of the first thread-specific keys, from that. */
#define ARCH_THREAD_KEYS 0x310

/*
 * The count is in a per-CPU variable, which a kernel without data symbols cannot name. But the
 * current task leads to this CPU's run queue, and BTF says how far apart the two lie.
 */
static __always_inline __u32 arch_preempt_count(__u64 current)
{
	struct task_struct___arch *task = (void *)current;
	struct pcpu_hot___arch *hot = NULL;
	struct cfs_rq___arch *queue;
	__u32 count = 0;
	char *variable;

	if (!bpf_core_field_exists(task->se.cfs_rq))
		return 0;
	queue = PEEK(task, se.cfs_rq);
	variable = (char *)PEEK(queue, rq) + (__s32)HOST_FACT(HOST_PREEMPT_COUNT_DISTANCE);
	if (bpf_core_field_exists(hot->preempt_count))
		variable += bpf_core_field_offset(hot->preempt_count);
	bpf_probe_read_kernel(&count, sizeof(count), variable);
	return count;
}

#define ARCH_TS_COMPAT 0x2

struct thread_info___arch {
	__u32 status;
} __attribute__((preserve_access_index));

struct task_struct___syscall {
	struct thread_info___arch thread_info;
} __attribute__((preserve_access_index));

/* Whether a task's system call is numbered as on the 32-bit architecture. */
static __always_inline bool arch_syscall_is_32_bit(struct task_struct *task)
{
	return ((struct task_struct___syscall *)task)->thread_info.status & ARCH_TS_COMPAT;
}

static __always_inline __u64 arch_return_value(const struct arch_regs *regs)
{
	return regs->ax;
}

static __always_inline const __u64 *arch_stack_pointer_in(const struct arch_regs *regs)
{
	return &regs->sp;
}

/* Of the registers that a task entered the kernel with, a mix of those that stay as they were. */
static __always_inline __u64 arch_entry_signature(const struct arch_regs *regs)
{
	return regs->ip ^ regs->sp << 16 ^ regs->orig_ax << 40;
}
