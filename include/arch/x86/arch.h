/*
 * What the unwinder knows of the architecture, in the kernel and out: the registers, the layout
 * of a signal frame, and the few instructions that it recognises.
 */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#define ARCH_ELF_MACHINE 62	     /* EM_X86_64 */
#define ARCH_AUDIT_32_BIT 0x40000003 /* AUDIT_ARCH_I386: whose system calls it also takes. */
#define ARCH_PAGE_SHIFT 12
#define ARCH_ADDRESS_BITS 47 /* Of a user's address, unless a program asks for more. */
#define ARCH_HUGE_PAGE_SIZE (1ULL << 21)

/* Numbers of system calls. */
#define ARCH_EXECVE 59
#define ARCH_EXECVE_32_BIT 11
#define ARCH_EXECVEAT 322

/* Registers, by their DWARF numbers. */
#define ARCH_REGISTER_BITS 4
#define ARCH_REGISTERS (1 << ARCH_REGISTER_BITS)
#define ARCH_RESULT 0 /* rax: what a system call returned. */
#define ARCH_BASE 3   /* rbx: the dynamic loader's resolver finds its frame through it. */
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_IP 16
#define ARCH_RETURN_ADDRESS ARCH_IP
#define ARCH_OTHER_SAVED 0xf000 /* r12 to r15: the rest of those that a callee must preserve. */
#define ARCH_SAVED (1U << ARCH_BASE | 1U << ARCH_FP | ARCH_OTHER_SAVED)
#define ARCH_STACK_ALIGNMENT 16 /* At a call. */
#define ARCH_HAS_LINK_REGISTER false
#define ARCH_CALL_PUSHES 8 /* Bytes. */

#define ARCH_PREEMPT_COUNT_IN_TASK false

/* From Go 1.18: the register that holds its `g`, and offsets in that and in its thread, `m`. */
#define ARCH_GO_G 14
#define ARCH_GO_G_M 48
#define ARCH_GO_G_SAVED_SP 56
#define ARCH_GO_G_SAVED_IP 64
#define ARCH_GO_G_SAVED_FP 104	/* Needed only until Go 1.20. */
#define ARCH_GO_M_GOROUTINE 192 /* A word less from Go 1.25. */

#define ARCH_RELOCATION_TLS_MODULE 16 /* R_X86_64_DTPMOD64 */
#define ARCH_TLS_TABLE 8 /* From a thread's pointer: the address of its table of TLS blocks. */

#define ARCH_INSTRUCTION_ALIGNMENT 1
#define ARCH_PLT_ENTRY_SIZE 16
#define ARCH_SYSCALL_SIZE 2
#define ARCH_SYSCALL_CODE 0x050f
#define ARCH_SIGRETURN_SIZE 7 /* At least. */

/* Where a signal frame keeps a register, from the stack pointer that its handler returns with. */
ARCH_INLINE __u64 arch_signal_slot(__u32 number)
{
	const __u64 context = 40, order = 0x76543210fa89becdULL; /* A nibble for each register. */

	return context + 8 * (number == ARCH_IP ? 16 : order >> 4 * number & 0xf);
}

/* Whether the 8 bytes at an address start the code that signal handlers return to. */
ARCH_INLINE bool arch_is_sigreturn(__u64 code)
{
	return code == 0x0f0000000fc0c748ULL || (code << 8) == 0x050f0000000fb800ULL;
}

/*
 * The words that have been pushed at the start of 8 bytes of code, or -1. It knows a return, and
 * the trampolines of `python3.12 -X perf`: sub $8, %rsp; call *%rcx; add $8, %rsp; ret.
 */
ARCH_INLINE int arch_words_pushed(__u64 code)
{
	if ((code & 0xffffffffffULL) == 0xc308c48348ULL || code << 8 == 0xc308c48348d1ff00ULL)
		return 1;
	return (__u8)code == 0xc3 || code == 0x8348d1ff08ec8348ULL ? 0 : -1;
}

/*
 * The same for 32-bit code whose frame pointer is its caller's: at endbr32, at either instruction
 * of push %ebp; mov %esp, %ebp, and at a return.
 */
ARCH_INLINE int arch_words_pushed_32_bit(__u64 code)
{
	if ((__u16)code == 0xe589)
		return 1;
	if ((__u32)code == 0xfb1e0ff3 || (code & 0xffffff) == 0xe58955)
		return 0;
	return (__u8)code == 0xc3 || (__u8)code == 0xc2 ? 0 : -1;
}

/* Where the direct call goes that 8 bytes of code end with, from their end. 0 if there is none. */
ARCH_INLINE __s64 arch_call_distance(__u64 code)
{
	return (code >> 24 & 0xff) == 0xe8 ? (__s32)(code >> 32) : 0;
}

/* Whether 8 bytes of code could end with a call. */
ARCH_INLINE bool arch_ends_with_call(__u64 code)
{
	/* An indirect call is ff /2, and takes 2, 3, 4, 6 or 7 bytes. */
	const __u64 mask = 0x38ff, indirect = 0x10ff;

	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & mask) == indirect ||
	       (code >> 40 & mask) == indirect || (code >> 32 & mask) == indirect ||
	       (code >> 16 & mask) == indirect || (code >> 8 & mask) == indirect;
}

/* Whether they could end with the NOP that a goroutine's first function returns behind. */
ARCH_INLINE bool arch_ends_with_go_nop(__u64 code)
{
	return code >> 56 == 0x90;
}

/* How far from its start the long jump at the start of 8 bytes of code goes, or 0 if none is. */
ARCH_INLINE __s64 arch_jump_distance(__u64 code, bool conditional)
{
	if (conditional)
		return (code & 0xf0ff) == 0x800f ? 6LL + (__s32)(code >> 16) : 0;
	return (__u8)code == 0xe9 ? 5LL + (__s32)(code >> 8) : 0;
}
