/* Works out, at a uprobe, what an arm64 jump is about to do, and which call it is in. */
#pragma once

#include "bpf/arch/arm64/arch.bpf.h"
#include "include/bpf/frame_chain.h"
#include "include/bpf/probe_sites.h"
#include "include/isa/arm64.h"

/* The verifier allows no variable index into a program's context. Number 31 reads as zero. */
static __always_inline __u64 current_register(__u32 number)
{
	const struct arch_regs *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 value = 0;

	if (number < A64_SP)
		bpf_probe_read_kernel(&value, sizeof(value), &regs->regs[number]);
	return value;
}

static __always_inline bool arch_condition_holds(const struct arch_regs *regs, __u16 condition)
{
	return a64_condition_holds(condition, regs->flags,
				   current_register(a64_condition_register(condition)));
}

/* How far the current thread is about to jump. False if that cannot be told. */
static __always_inline bool arch_indirect_distance(const struct indirect_jump *jump, __u64 *ret)
{
	const struct arch_regs *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	*ret = current_register(jump->base) - regs->ip;
	return true;
}

/* In Go code. */
static __always_inline __u64 arch_goroutine(const struct arch_regs *regs)
{
	return regs->regs[ARCH_GO_G];
}

/* At a function's entry or exit. The low half is enough to tell calls apart, and is not signed. */
static __always_inline __u32 arch_return_address(const struct arch_regs *regs)
{
	return regs->regs[A64_LR];
}

/* Where to look for a call's record, or 0 if the call may have none at the moment. */
static __always_inline __u64 arch_innermost_fp(const struct arch_regs *regs, __u32 return_address)
{
	return arch_return_address(regs) == return_address ? 0 : regs->regs[A64_FP];
}

static __always_inline bool read_own_record(const void *unused, __u64 fp, struct frame_record *ret)
{
	return !bpf_probe_read_user(ret, sizeof(*ret), (void *)fp);
}

/* Whether the current task has reused the stack on which it began a call. */
__noinline int arch_call_is_overwritten(__u64 sp, __u32 return_address, __u32 links_frame)
{
	const struct arch_regs *regs = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	/* A higher stack pointer may be on another coroutine's stack. */
	return links_frame && regs->sp <= sp &&
	       frame_chain_omits(arch_innermost_fp(regs, return_address), sp, return_address,
				 read_own_record, NULL);
}
