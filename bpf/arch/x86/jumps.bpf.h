/* Works out, at a uprobe, what an x86 jump is about to do, and which call it is in. */
#pragma once

#include "bpf/arch/x86/arch.bpf.h"
#include "include/bpf/probe_sites.h"

/* `condition` is the low four bits of the jump's opcode. An odd one negates the one before it. */
static __always_inline bool arch_condition_holds(const struct arch_regs *regs, __u8 condition)
{
	__u32 flags = regs->flags;
	__u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	__u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u32 holding = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
			parity << 5 | less << 6 | (less | zero) << 7;

	return (holding >> (condition >> 1 & 7) ^ condition) & 1;
}

/* How far the current thread is about to jump. False if that cannot be told. */
static __always_inline bool arch_indirect_distance(const struct indirect_jump *jump, __u64 *ret)
{
	__u64 registers[ARCH_REGISTERS], target = jump->displacement, loaded = 0;
	struct arch_regs regs;

	if (!arch_read_regs(bpf_get_current_task_btf(), &regs))
		return false;
	arch_number_registers(&regs, registers);
	if (jump->base != REGISTER_NONE)
		target += registers[jump->base % ARCH_REGISTERS];
	if (jump->index != REGISTER_NONE)
		target += registers[jump->index % ARCH_REGISTERS] << jump->scale;
	if (arch_is_32_bit(&regs))
		target = (__u32)target;
	if (jump->load_size) {
		bpf_probe_read_user(&loaded, jump->load_size == 8 ? 8 : 4, (void *)target);
		target = loaded;
	}
	*ret = target - regs.ip;
	return true;
}

/* In Go code. */
static __always_inline __u64 arch_goroutine(const struct arch_regs *regs)
{
	return regs->r14;
}

/* The low half is enough to tell calls apart, and is all that a 32-bit process has. */
static __always_inline __u32 return_address_at(__u64 sp)
{
	__u32 address = 0;

	bpf_probe_read_user(&address, sizeof(address), (void *)sp);
	return address;
}

/* At a function's entry or exit. */
static __always_inline __u32 arch_return_address(const struct arch_regs *regs)
{
	return return_address_at(regs->sp);
}

/* A call is known by its return address on the stack, not by a chain of frames. */
static __always_inline __u64 arch_innermost_fp(const struct arch_regs *regs, __u32 return_address)
{
	return 0;
}

/* Whether the current task has reused the stack on which it began a call. */
static __always_inline bool arch_call_is_overwritten(__u64 sp, __u32 return_address,
						     __u32 links_frame)
{
	__u32 address = return_address_at(sp);

	return address && address != return_address;
}
