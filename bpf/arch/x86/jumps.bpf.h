/* Works out, at a uprobe, what an x86 jump is about to do. */
#pragma once

#include "bpf/arch/x86/arch.bpf.h"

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

/* In Go code. */
static __always_inline __u64 arch_goroutine(const struct arch_regs *regs)
{
	return regs->r14;
}
