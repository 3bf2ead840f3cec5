/* The registers and the few kernel structures that differ on arm64. */
#pragma once

#include "bpf/common/peek.bpf.h"
#include "include/arch.h"

/* The start of the kernel's struct pt_regs. */
struct arch_regs {
	__u64 regs[31], sp, ip, flags;
	__u64 orig_x0;
	__s32 syscallno; /* -1 outside a system call. */
};

#define ARCH_UPROBE_SLOT_SIZE ARCH_INSTRUCTION_ALIGNMENT

#define ARCH_PSTATE_LEVEL 0xf /* 0 in user mode. */
#define ARCH_PSTATE_32_BIT 0x10
#define ARCH_TIF_32BIT 22
#define ARCH_PPOLL 73

/* The C library's struct of a thread lies just below its thread-local storage. */
#define ARCH_GLIBC_ROBUST_LIST 0xe0
#define ARCH_MUSL_THREAD_SIZE 200

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	void *vdso;
} mm_context_t___arch;

struct mm_struct___arch {
	mm_context_t___arch context;
};

struct thread_struct___arch {
	struct {
		unsigned long tp_value;
	} uw;
};

struct thread_info___arch {
	unsigned long flags;
	__u64 preempt_count;
};

struct task_struct___arch {
	struct thread_info___arch thread_info;
	struct thread_struct___arch thread;
	void *robust_list;
};

#pragma clang attribute pop

static __always_inline bool arch_in_user_mode(const struct arch_regs *regs)
{
	return !(regs->flags & ARCH_PSTATE_LEVEL);
}

/* Reads two of the saved registers at a kernel address. True if they are of user mode. */
static __always_inline bool arch_glance(const struct arch_regs *regs, __u64 *ret_ip, __u64 *ret_sp)
{
	*ret_ip = PEEK_AT(&regs->ip);
	*ret_sp = PEEK_AT(&regs->sp);
	return !(PEEK_AT(&regs->flags) & ARCH_PSTATE_LEVEL);
}

static __always_inline bool arch_is_32_bit(const struct arch_regs *regs)
{
	return regs->flags & ARCH_PSTATE_32_BIT;
}

static __always_inline bool arch_in_system_call(const struct arch_regs *regs)
{
	return regs->syscallno >= 0;
}

static __always_inline __u64 arch_system_call_number(const struct arch_regs *regs)
{
	return (__u32)regs->syscallno;
}

/* The result takes the place of the first, so the kernel keeps a copy of that. */
static __always_inline __u64 arch_system_call_argument(const struct arch_regs *regs, int index)
{
	return index ? regs->regs[index] : regs->orig_x0;
}

/* There is no such call, so the C library polls no descriptors with no timeout. */
static __always_inline bool arch_is_pause(const struct arch_regs *regs)
{
	return regs->syscallno == ARCH_PPOLL && !(regs->regs[1] | regs->regs[2]);
}

/* The registers with which a task, a BTF pointer, last entered the kernel. */
static __always_inline bool arch_read_regs(struct task_struct *task, struct arch_regs *ret)
{
	return !bpf_probe_read_kernel(ret, sizeof(*ret), (void *)bpf_task_pt_regs(task));
}

/* The top byte of a user's pointer may hold a tag. */
static __always_inline bool arch_is_kernel_address(__u64 address)
{
	return address >> 55 & 1;
}

/* Puts the registers in the order of their DWARF numbers. */
static __always_inline void arch_number_registers(const struct arch_regs *regs, __u64 *to)
{
	__builtin_memcpy(to, regs, ARCH_REGISTERS * sizeof(*to));
	if (arch_is_32_bit(regs))
		to[ARCH_FP] = 0; /* Compilers of 32-bit code agree on no chain of frames. */
}

static __always_inline __u64 arch_vdso_address(__u64 mm)
{
	return (__u64)BPF_CORE_READ((struct mm_struct___arch *)mm, context.vdso);
}

/* Pointer authentication keeps a return address's signature in the bits above the address. */
static __always_inline __u64 arch_code_address(__u64 address)
{
	return address & ((1ULL << HOST_FACT(HOST_ADDRESS_BITS)) - 1);
}

/*
 * The base of a task's thread-local storage. A program sets that itself, and the kernel notes it
 * only when the task leaves its CPU, so it is 0 for a new program's first milliseconds.
 */
static __always_inline __u64 arch_thread_pointer(__u64 task)
{
	return PEEK((struct task_struct___arch *)task, thread.uw.tp_value);
}

/* The size of glibc's struct changes, but not the place in it that the kernel is told of. */
static __always_inline __u64 arch_pthread_self(__u64 task)
{
	__u64 storage = arch_thread_pointer(task);
	__u64 list = (__u64)PEEK((struct task_struct___arch *)task, robust_list);

	/* Just after an exec, `storage` is still the old program's. */
	if (list && storage - list >= ARCH_MUSL_THREAD_SIZE)
		return list - ARCH_GLIBC_ROBUST_LIST;
	return storage ? storage - ARCH_MUSL_THREAD_SIZE : 0;
}

/* Where glibc keeps the values of the first thread-specific keys, from that. */
#define ARCH_THREAD_KEYS 0x110

/* The upper half of the word says whether the task is to give way. */
static __always_inline __u32 arch_preempt_count(__u64 current)
{
	return PEEK((struct task_struct___arch *)current, thread_info.preempt_count);
}

/* Whether a task's system call is numbered as on the 32-bit architecture. */
static __always_inline bool arch_syscall_is_32_bit(struct task_struct *task)
{
	return ((struct task_struct___arch *)task)->thread_info.flags >> ARCH_TIF_32BIT & 1;
}

static __always_inline __u64 arch_return_value(const struct arch_regs *regs)
{
	return regs->regs[0];
}

static __always_inline const __u64 *arch_stack_pointer_in(const struct arch_regs *regs)
{
	return &regs->sp;
}

/* Of the registers that a task entered the kernel with, a mix of those that stay as they were. */
static __always_inline __u64 arch_entry_signature(const struct arch_regs *regs)
{
	/* A wrapper in libc may have no frame, and then only the link register tells its callers
	 * apart. */
	return regs->ip ^ regs->sp << 16 ^ regs->regs[ARCH_RETURN_ADDRESS] << 28 ^
	       (__u64)(__u32)regs->syscallno << 40;
}
