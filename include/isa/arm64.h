/*
 * The arm64 instructions that profd recognises, in BPF and out, and on any host. Each is one word
 * of 32 bits.
 */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#define A64_INLINE static inline __attribute__((always_inline))

#define A64_SIZE 4
#define A64_FP 29
#define A64_LR 30
#define A64_SP 31 /* In some operands this number means zero instead. */
#define A64_RET 0xd65f03c0U
#define A64_PAGE_MASK (~0xfffULL) /* For adrp, whatever size the machine's pages have. */

A64_INLINE __u32 a64_bits(__u32 word, int low, int count)
{
	return word >> low & ((1U << count) - 1);
}

A64_INLINE __s64 a64_signed_bits(__u32 word, int low, int count)
{
	return (__s32)(word << (32 - low - count)) >> (32 - count);
}

/* The register that most instructions write, and the first that they read. */
A64_INLINE __u32 a64_destination(__u32 word)
{
	return a64_bits(word, 0, 5);
}

A64_INLINE __u32 a64_source(__u32 word)
{
	return a64_bits(word, 5, 5);
}

A64_INLINE bool a64_is_jump(__u32 word)
{
	return word >> 26 == 0x05;
}

A64_INLINE bool a64_is_call(__u32 word)
{
	return word >> 26 == 0x25;
}

/* b.cond */
A64_INLINE bool a64_branches_on_flags(__u32 word)
{
	return word >> 24 == 0x54;
}

/* cbz and cbnz */
A64_INLINE bool a64_branches_on_zero(__u32 word)
{
	return (word & 0x7e000000) == 0x34000000;
}

/* tbz and tbnz */
A64_INLINE bool a64_branches_on_bit(__u32 word)
{
	return (word & 0x7e000000) == 0x36000000;
}

A64_INLINE bool a64_is_conditional(__u32 word)
{
	return a64_branches_on_flags(word) || a64_branches_on_zero(word) ||
	       a64_branches_on_bit(word);
}

/* br, blr and ret, with pointer authentication or without. */
A64_INLINE bool a64_is_indirect(__u32 word)
{
	return word >> 25 == 0x6b;
}

A64_INLINE bool a64_is_indirect_call(__u32 word)
{
	return a64_is_indirect(word) && a64_bits(word, 21, 3) == 1;
}

/* Whether the next instruction is reached only from elsewhere. */
A64_INLINE bool a64_ends_block(__u32 word)
{
	return a64_is_jump(word) || (a64_is_indirect(word) && !a64_is_indirect_call(word));
}

A64_INLINE bool a64_loads_literal(__u32 word)
{
	return (word & 0x3b000000) == 0x18000000;
}

/* The bits that hold the distance of a direct jump, call, branch or load of a literal. */
A64_INLINE __u32 a64_distance_mask(__u32 word)
{
	if (a64_is_jump(word) || a64_is_call(word))
		return 0x03ffffff;
	return a64_branches_on_bit(word) ? 0x0007ffe0 : 0x00ffffe0;
}

/* That distance, in bytes from the instruction's start. */
A64_INLINE __s64 a64_distance(__u32 word)
{
	if (a64_is_jump(word) || a64_is_call(word))
		return A64_SIZE * a64_signed_bits(word, 0, 26);
	return A64_SIZE * a64_signed_bits(word, 5, a64_branches_on_bit(word) ? 14 : 19);
}

A64_INLINE bool a64_is_adr(__u32 word)
{
	return (word & 0x9f000000) == 0x10000000;
}

A64_INLINE bool a64_is_adrp(__u32 word)
{
	return (word & 0x9f000000) == 0x90000000;
}

#define A64_ADR_MASK 0x60ffffe0

/* What an adr or an adrp at this address computes. */
A64_INLINE __u64 a64_adr_value(__u32 word, __u64 address)
{
	__u64 distance = 4 * a64_signed_bits(word, 5, 19) + a64_bits(word, 29, 2);

	return a64_is_adrp(word) ? (address & A64_PAGE_MASK) + (distance << 12)
				 : address + distance;
}

/* An add or a sub of a constant to a whole register, which includes a mov to or from sp. */
A64_INLINE bool a64_adds_constant(__u32 word)
{
	return (word & 0xbf800000) == 0x91000000;
}

A64_INLINE __s32 a64_constant_added(__u32 word)
{
	__s32 amount = a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);

	return a64_bits(word, 30, 1) ? -amount : amount;
}

/* add x29, sp, #N: it makes the frame record that has just been stored the current one. */
A64_INLINE bool a64_links_frame(__u32 word)
{
	return a64_adds_constant(word) && a64_destination(word) == A64_FP &&
	       a64_source(word) == A64_SP;
}

/* stp x29, x30, [sp, #N], and its form that first moves sp. */
A64_INLINE bool a64_stores_record(__u32 word)
{
	return (word & 0xffc07fff) == 0xa9007bfd;
}

A64_INLINE bool a64_pushes_record(__u32 word)
{
	return (word & 0xffc07fff) == 0xa9807bfd;
}

/* ldp x29, x30, [sp, #N], and its form that then moves sp. */
A64_INLINE bool a64_loads_record(__u32 word)
{
	return (word & 0xffc07fff) == 0xa9407bfd;
}

A64_INLINE bool a64_pops_record(__u32 word)
{
	return (word & 0xffc07fff) == 0xa8c07bfd;
}

/* What a conditional branch tests, as a probe site carries it. */
enum a64_test {
	A64_TEST_FLAGS,
	A64_TEST_WORD_IS_ZERO,
	A64_TEST_IS_ZERO,
	A64_TEST_BIT_IS_ZERO,
};

#define A64_CONDITION(test, negated, bit, number)                                                  \
	((test) << 12 | (negated) << 11 | (bit) << 5 | (number))

A64_INLINE __u16 a64_condition(__u32 word)
{
	__u32 top = word >> 31, negated = a64_bits(word, 24, 1);

	if (a64_branches_on_flags(word)) /* Codes 14 and 15 both mean "always". */
		return A64_CONDITION(A64_TEST_FLAGS, word & 1 && (word & 15) != 15, 0,
				     a64_bits(word, 1, 3));
	if (a64_branches_on_zero(word))
		return A64_CONDITION(A64_TEST_WORD_IS_ZERO + top, negated, 0,
				     a64_destination(word));
	return A64_CONDITION(A64_TEST_BIT_IS_ZERO, negated, top << 5 | a64_bits(word, 19, 5),
			     a64_destination(word));
}

/* The register that a condition is about, unless it is about the flags. */
A64_INLINE __u32 a64_condition_register(__u16 condition)
{
	return a64_bits(condition, 0, 5);
}

A64_INLINE bool a64_condition_holds(__u16 condition, __u64 pstate, __u64 value)
{
	__u32 negative = pstate >> 31 & 1, zero = pstate >> 30 & 1, carry = pstate >> 29 & 1;
	__u32 overflow = pstate >> 28 & 1, not_less = 1 ^ negative ^ overflow;
	__u32 holding = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & ~zero) << 4 |
			not_less << 5 | (not_less & ~zero) << 6 | 1 << 7;
	__u32 test = a64_bits(condition, 12, 2);

	if (test == A64_TEST_FLAGS)
		value = ~holding >> (condition & 7) & 1;
	else if (test == A64_TEST_WORD_IS_ZERO)
		value = (__u32)value;
	else if (test == A64_TEST_BIT_IS_ZERO)
		value = value >> a64_bits(condition, 5, 6) & 1;
	return (value == 0) != a64_bits(condition, 11, 1);
}
