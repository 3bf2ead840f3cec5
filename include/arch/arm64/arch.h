/* What the unwinder knows of arm64. include/arch/x86/arch.h says more of what each name means. */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#include "include/isa/arm64.h"

#define ARCH_ELF_MACHINE 183	     /* EM_AARCH64 */
#define ARCH_AUDIT_32_BIT 0x40000028 /* AUDIT_ARCH_ARM */
/* The kernel is built for pages of 4, 16 or 64 KB, so this is no constant to the compiler. */
#ifdef __bpf__
#include "include/bpf/host.h"
#define ARCH_PAGE_SHIFT HOST_FACT(HOST_PAGE_SHIFT)
#else
#include <unistd.h>
#define ARCH_PAGE_SHIFT __builtin_ctz((unsigned int)getpagesize())
#endif
#define ARCH_ADDRESS_BITS 48		 /* At most, unless a program asks for more. */
#define ARCH_HUGE_PAGE_SIZE (1ULL << 21) /* Each size of page has this one. */

/* Numbers of system calls. */
#define ARCH_EXECVE 221
#define ARCH_EXECVE_32_BIT 11
#define ARCH_EXECVEAT 281

/* Registers, by their DWARF numbers. */
#define ARCH_REGISTER_BITS 5
#define ARCH_REGISTERS (1 << ARCH_REGISTER_BITS)
#define ARCH_RESULT 0
#define ARCH_FP 29
#define ARCH_RETURN_ADDRESS 30 /* The link register. */
#define ARCH_BASE ARCH_RETURN_ADDRESS
#define ARCH_SP 31
#define ARCH_IP 32
#define ARCH_OTHER_SAVED 0x1ff80000 /* x19 to x28 */
#define ARCH_SAVED (1U << ARCH_FP | ARCH_OTHER_SAVED)
#define ARCH_STACK_ALIGNMENT 16
#define ARCH_HAS_LINK_REGISTER true
#define ARCH_CALL_PUSHES 0

#define ARCH_PREEMPT_COUNT_IN_TASK true

#define ARCH_GO_G 28
#define ARCH_GO_G_M 48
#define ARCH_GO_G_SAVED_SP 56
#define ARCH_GO_G_SAVED_IP 64
#define ARCH_GO_G_SAVED_LINK 96 /* This and the next are a word less from Go 1.25. */
#define ARCH_GO_M_GOROUTINE 192

#define ARCH_RELOCATION_TLS_MODULE 1028 /* R_AARCH64_TLS_DTPMOD */
#define ARCH_TLS_TABLE 0

#define ARCH_INSTRUCTION_ALIGNMENT A64_SIZE
#define ARCH_PLT_ENTRY_SIZE 16
#define ARCH_SYSCALL_SIZE ARCH_INSTRUCTION_ALIGNMENT
#define ARCH_SYSCALL_CODE 0xd4000001 /* svc #0 */
#define ARCH_SIGRETURN_SIZE 8
#define ARCH_SIGRETURN_CODE 0xd4000001d2801168ULL /* mov x8, #139; svc #0 */

/* Where a signal frame keeps a register: after a siginfo, the start of a ucontext and a word. */
ARCH_INLINE __u64 arch_signal_slot(__u32 number)
{
	return 128 + 176 + 8 + 8 * (__u64)number;
}

ARCH_INLINE bool arch_is_sigreturn(__u64 code)
{
	return code == ARCH_SIGRETURN_CODE;
}

/* 0 if 8 bytes of code start with a return, or by pushing x29 and x30. Otherwise -1. */
ARCH_INLINE int arch_words_pushed(__u64 code)
{
	return (__u32)code == A64_RET || a64_pushes_record((__u32)code) ? 0 : -1;
}

/* 32-bit code is not unwound here. */
ARCH_INLINE int arch_words_pushed_32_bit(__u64 code)
{
	return -1;
}

/* Where the direct call goes that 8 bytes of code end with, from their end. 0 if there is none. */
ARCH_INLINE __s64 arch_call_distance(__u64 code)
{
	return a64_is_call(code >> 32) ? a64_distance(code >> 32) - A64_SIZE : 0;
}

/* Whether 8 bytes of code end with bl, or with blr in any of its forms. */
ARCH_INLINE bool arch_ends_with_call(__u64 code)
{
	return a64_is_call(code >> 32) || a64_is_indirect_call(code >> 32);
}

/* Go's assembler writes its NOP as mov x0, x0. */
ARCH_INLINE bool arch_ends_with_go_nop(__u64 code)
{
	return code >> 32 == 0xaa0003e0;
}

/* How far from its start the jump at the start of 8 bytes of code goes, or 0 if none is. */
ARCH_INLINE __s64 arch_jump_distance(__u64 code, bool conditional)
{
	__u32 word = (__u32)code;

	return (conditional ? a64_is_conditional(word) : a64_is_jump(word)) ? a64_distance(word)
									    : 0;
}
