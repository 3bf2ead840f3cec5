/* Which loop an instruction of HotSpot's compiled code is in, for both machines on any host. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <elf.h>

#include "daemon/symbols/code/instruction.h"
#include "daemon/symbols/runtimes/hotspot/loops.h"

/*
 * What C2 of 21 makes of the loop in Cart.tax, in tests/workloads/runtimes/Shapes.java, under the
 * serial collector: the last rounds, the poll, 16 unrolled rounds, and then the caller's own poll.
 */
static const uint32_t unrolled_on_arm64[] = {
	0xaa1003ea, 0xaa0303eb, 0xaa0103ed, 0xd37bea4f, 0xcb1201ef, 0x8b2ec050, 0x8b521def,
	0x110005ce, 0x8b1001f2, 0x6b0c01df, 0x54ffff2b, 0x91000611, 0xaa0a03f0, 0xaa0b03e3,
	0xaa0d03e1, 0xeb00023f, 0x540011ca, 0xaa1103e2, 0x9100062a, 0xaa0a03f1, 0xd37bea4a,
	0xcb12014a, 0x8b521d4a, 0x8b020152, 0xf9422f8a, 0xd2899a0e, 0xf2bf802e, 0xf2c0000e,
	0xd2899a0d, 0xf2bf802d, 0xf2c0000d, 0xd2899a0c, 0xf2bf802c, 0xf2c0000c, 0xd2899a0b,
	0xf2bf802b, 0xf2c0000b, 0xb940015f, 0xeb02001f, 0xcb02000a, 0x9a8ab3ea, 0xd29fffa8,
	0xf2afffe8, 0xeb08015f, 0xd29fffab, 0xf2afffeb, 0x9a8a816a, 0x2a0a03ec, 0x7100059f,
	0x54fffbcd, 0xd37bea4a, 0xcb12014a, 0x8b521d4a, 0x8b02014a, 0x51003d8b, 0x91000552,
	0x7100097f, 0x5400276d, 0x321f03ee, 0xaa1003ea, 0xaa0303ed, 0xaa0103ef, 0xd503201f,
	0xd37bea50, 0xcb120210, 0x8b2ec041, 0x8b521e10, 0x8b010210, 0xd37bea11, 0xcb100231,
	0x8b501e30, 0x8b010210, 0xd37bea11, 0xcb100231, 0x91000610, 0x8b501e30, 0x8b010210,
	0xd37bea11, 0xcb100231, 0x91008610, 0x8b501e30, 0x8b010210, 0xd37bea11, 0xcb100231,
	0x91100a10, 0x8b501e30, 0x8b010210, 0xd28f8851, 0x8b110211, 0xd37bea12, 0xcb100250,
	0x8b511e10, 0x8b010210, 0xd37bea11, 0xd2818072, 0xf2a001f2, 0x8b120212, 0xcb100230,
	0x8b521e10, 0x8b010210, 0xd28e8c71, 0xf2a03a51, 0x8b110211, 0xd37bea12, 0xcb100250,
	0x8b511e10, 0x8b010210, 0xd37bea11, 0x8b140212, 0xcb100230, 0x8b521e10, 0x8b010210,
	0xd37bea11, 0x8b150212, 0xcb100230, 0x8b521e10, 0x8b010210, 0xd37bea11, 0x8b160212,
	0xcb100230, 0x8b521e10, 0x8b010210, 0xd37bea11, 0x8b170212, 0xcb100230, 0x8b521e10,
	0x8b010210, 0xd37bea11, 0x8b180212, 0xcb100230, 0x8b521e10, 0x8b010210, 0xd37bea11,
	0x8b190212, 0xcb100230, 0x8b521e10, 0x8b010210, 0xd37bea11, 0x8b1a0212, 0xcb100230,
	0x8b521e10, 0x8b010210, 0xd37bea11, 0x8b1b0212, 0xcb100230, 0x8b521e10, 0x8b010210,
	0x110041ce, 0x8b1d0212, 0x6b0b01df, 0x54fff52b, 0x91004031, 0xaa0a03f0, 0xaa0d03e3,
	0xaa0f03e1, 0x6b0c01df, 0x54ffec8b, 0x17ffff72, 0xf94007eb, 0xc89ffd72, 0xf9422f8a,
	0xd2899a11, 0xf2bf8031, 0xf2c00011, 0xd2899a0f, 0xf2bf802f, 0xf2c0000f, 0xd2899a0e,
	0xf2bf802e, 0xf2c0000e, 0xd2899a0d, 0xf2bf802d, 0xf2c0000d, 0xd2899a0c, 0xf2bf802c,
	0xf2c0000c, 0xb940015f, 0xf90003f0, 0xa90107e3, 0x100000c9, 0xf901d789
};
static const uint8_t unrolled_on_x86[] =
	"\x4c\x63\xc9\x4c\x03\xca\x4c\x8b\xd8\x49\xc1\xeb\x07\x48\x8b\xf0\x48\xc1\xe6\x05\x48\x2b"
	"\xf0\x49\x03\xf3\x49\x03\xf1\xff\xc1\x41\x3b\xca\x7d\x05\x48\x8b\xc6\xeb\xd7\x49\x83\xc1"
	"\x01\x4c\x3b\xcf\x0f\x8d\x75\x02\x00\x00\x4d\x8d\x51\x01\x49\x8b\xd1\x4d\x8b\xca\x48\x8b"
	"\xce\x4d\x8b\x87\x58\x04\x00\x00\x48\x8b\xc7\x48\x2b\xc2\x45\x33\xdb\x48\x3b\xfa\x49\x0f"
	"\x4c\xc3\x48\x8b\xf1\x48\xc1\xe6\x05\x48\x2b\xf1\x48\x3d\xfd\xff\xff\x7f\x41\xba\xfd\xff"
	"\xff\x7f\x49\x0f\x47\xc2\x48\xc1\xe9\x07\x48\x03\xf1\x48\x03\xf2\x41\x85\x00\x44\x8b\xd0"
	"\x41\x83\xfa\x01\x7e\xa3\x45\x8d\x5a\xf1\x4c\x8b\xc6\x49\xc1\xe0\x05\x4c\x2b\xc6\x48\xc1"
	"\xee\x07\x4c\x03\xc6\x49\x8d\x44\x10\x01\x41\x83\xfb\x02\x0f\x8e\x6d\x05\x00\x00\xb9\x02"
	"\x00\x00\x00\x0f\x1f\x40\x00\x4c\x8b\xc0\x49\xc1\xe8\x07\x48\x8b\xf0\x48\xc1\xe6\x05\x48"
	"\x2b\xf0\x49\x03\xf0\x4c\x63\xc9\x4c\x03\xca\x49\x03\xf1\x4c\x8b\xc6\x49\xc1\xe8\x07\x48"
	"\x8b\xc6\x48\xc1\xe0\x05\x48\x2b\xc6\x49\x03\xc0\x49\x03\xc1\x4c\x8b\xc0\x49\xc1\xe0\x05"
	"\x4c\x2b\xc0\x48\x83\xc0\x01\x48\xc1\xe8\x07\x49\x03\xc0\x49\x03\xc1\x4c\x8b\xc0\x49\xc1"
	"\xe0\x05\x4c\x2b\xc0\x48\x83\xc0\x21\x48\xc1\xe8\x07\x49\x03\xc0\x49\x03\xc1\x4c\x8b\xc0"
	"\x49\xc1\xe0\x05\x4c\x2b\xc0\x48\x05\x02\x04\x00\x00\x48\xc1\xe8\x07\x49\x03\xc0\x49\x03"
	"\xc1\x4c\x8d\x80\x42\x7c\x00\x00\x48\x8b\xf0\x48\xc1\xe6\x05\x48\x2b\xf0\x49\xc1\xe8\x07"
	"\x49\x03\xf0\x49\x03\xf1\x4c\x8b\xc6\x49\xc1\xe0\x05\x4c\x2b\xc6\x48\x81\xc6\x03\x0c\x0f"
	"\x00\x48\xc1\xee\x07\x49\x03\xf0\x49\x03\xf1\x4c\x8d\x86\x63\x74\xd2\x01\x48\x8b\xc6\x48"
	"\xc1\xe0\x05\x48\x2b\xc6\x49\xc1\xe8\x07\x49\x03\xc0\x49\x03\xc1\x4c\x8b\xc0\x49\xc1\xe0"
	"\x05\x4c\x2b\xc0\x48\x05\x04\x18\x7c\x38\x48\xc1\xe8\x07\x49\x03\xc0\x49\x03\xc1\x48\x8b"
	"\xf0\x49\xb8\x84\xe8\x06\xd7\x06\x00\x00\x00\x49\x03\xf0\x4c\x8b\xc0\x49\xc1\xe0\x05\x4c"
	"\x2b\xc0\x48\xc1\xee\x07\x49\x03\xf0\x49\x03\xf1\x48\x8b\xc6\x49\xb8\x05\x28\xd6\x09\xd4"
	"\x00\x00\x00\x49\x03\xc0\x4c\x8b\xc6\x49\xc1\xe0\x05\x4c\x2b\xc6\x48\xc1\xe8\x07\x49\x03"
	"\xc0\x49\x03\xc1\x48\x8b\xf0\x49\xb8\xa5\xd8\xee\x30\xad\x19\x00\x00\x49\x03\xf0\x4c\x8b"
	"\xc0\x49\xc1\xe0\x05\x4c\x2b\xc0\x48\xc1\xee\x07\x49\x03\xf0\x49\x03\xf1\x48\x8b\xc6\x49"
	"\xb8\x06\x3c\xec\xec\xf8\x1b\x03\x00\x49\x03\xc0\x4c\x8b\xc6\x49\xc1\xe0\x05\x4c\x2b\xc6"
	"\x48\xc1\xe8\x07\x49\x03\xc0\x49\x03\xc1\x48\x8b\xf0\x49\xb8\xc6\x44\x9b\xb0\x24\x63\x60"
	"\x00\x49\x03\xf0\x4c\x8b\xc0\x49\xc1\xe0\x05\x4c\x2b\xc0\x48\xc1\xee\x07\x49\x03\xf0\x49"
	"\x03\xf1\x4c\x8d\x04\x1e\x48\x8b\xc6\x48\xc1\xe0\x05\x48\x2b\xc6\x49\xc1\xe8\x07\x4c\x03"
	"\xc0\x4d\x03\xc1\x49\x8d\x04\x28\x49\x8b\xf0\x48\xc1\xe6\x05\x49\x2b\xf0\x48\xc1\xe8\x07"
	"\x48\x03\xc6\x49\x03\xc1\x49\x03\xc5\x83\xc1\x10\x41\x3b\xcb\x0f\x8c\x24\xfe\xff\xff\x49"
	"\x83\xc1\x10\x41\x3b\xca\x0f\x8c\x60\xfd\xff\xff\x48\x8b\xf0\xe9\x85\xfd\xff\xff\x48\x8b"
	"\xf1\x49\xba\xe8\x4c\x01\xfc\x00\x00\x00\x00\x49\x89\x72\x78\xf0\x83\x44\x24\xc0\x00\x4d"
	"\x8b\x97\x58\x04\x00\x00\x41\x85\x02\x49\xba\x90\x91\x0b\xb5\x31\x7f\x00\x00";

#define POLL 0xb940015f /* ldr wzr, [x10] */
#define WORK 0x8b010210 /* add x16, x16, x1 */
#define CALL 0xd63f0100 /* blr x8 */
#define RETURN 0xd65f03c0
/* Distances are in instructions. */
#define BRANCH(distance) (0x5400000b | ((distance)&0x7ffff) << 5) /* b.lt */
#define JUMP(distance) (0x14000000 | ((distance)&0x3ffffff))

#define ARM64_CODE(before, next, ...)                                                              \
	(&(struct loop_code){ EM_AARCH64, (const uint8_t *)(const uint32_t[]){ __VA_ARGS__ },      \
			      sizeof((const uint32_t[]){ __VA_ARGS__ }), 4 * (before),             \
			      4 * (next) })

/* Checks every instruction between the two records. */
static void assert_loop_ends_at(const struct loop_code *code, size_t end)
{
	struct machine_instruction it;

	for (size_t at = code->before; at < code->next; at += it.size) {
		assert_true(instruction_decode(NULL, code->machine, code->bytes + at,
					       code->size - at, at, &it));
		if (loop_has_record_before(code, at) != (at < end))
			fail_msg("wrong at offset %#zx", at);
		assert_false(at < end && loop_has_next_record(code, at));
	}
}

static void an_unrolled_body_after_the_poll_is_in_its_loop_on_arm64(void **unused)
{
	struct loop_code code = { EM_AARCH64, (const uint8_t *)unrolled_on_arm64,
				  sizeof(unrolled_on_arm64), .before = 0x94, .next = 0x2c0 };

	assert_loop_ends_at(&code, 0x278);
}

static void an_unrolled_body_after_the_poll_is_in_its_loop_on_x86(void **unused)
{
	struct loop_code code = { EM_X86_64, unrolled_on_x86, sizeof(unrolled_on_x86) - 1,
				  .before = 0x7e, .next = 0x2c6 };

	assert_loop_ends_at(&code, 0x2a8);
}

static void a_loop_may_end_with_a_plain_jump(void **unused)
{
	assert_loop_ends_at(ARM64_CODE(1, 6, WORK, POLL, BRANCH(3), WORK, JUMP(-4), WORK, POLL),
			    4 * 5);
}

static void a_jump_back_to_an_earlier_record_is_not_of_this_loop(void **unused)
{
	assert_loop_ends_at(
		ARM64_CODE(2, 7, POLL, WORK, POLL, BRANCH(-2), WORK, BRANCH(-5), CALL, WORK),
		4 * 4);
	assert_loop_ends_at(
		ARM64_CODE(2, 7, CALL, WORK, POLL, BRANCH(-2), WORK, BRANCH(-5), CALL, WORK),
		4 * 4);
}

static void code_that_returns_is_in_no_loop(void **unused)
{
	assert_loop_ends_at(ARM64_CODE(0, 5, POLL, BRANCH(-1), WORK, RETURN, RETURN, JUMP(-5)),
			    4 * 2);
}

static void a_record_that_is_no_poll_gets_nothing_after_it(void **unused)
{
	static const uint8_t x86[] = { 0x85, 0xc0, 0x75, 0xfc, 0x90 }; /* test %eax, %eax; jne */

	assert_false(loop_has_record_before(ARM64_CODE(0, 3, WORK, WORK, BRANCH(-2), POLL), 4));
	assert_false(loop_has_record_before(
		&(struct loop_code){ EM_X86_64, x86, sizeof(x86), 0, 4 }, 2));
}

static void an_inner_loop_that_leaves_to_the_outer_poll_has_both_records(void **unused)
{
	const struct loop_code *code = ARM64_CODE(0, 3, POLL, WORK, BRANCH(-2), POLL, JUMP(-3));

	assert_true(loop_has_record_before(code, 4) && loop_has_next_record(code, 4));
	assert_false(loop_has_next_record(code, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unrolled_body_after_the_poll_is_in_its_loop_on_arm64),
		cmocka_unit_test(an_unrolled_body_after_the_poll_is_in_its_loop_on_x86),
		cmocka_unit_test(a_loop_may_end_with_a_plain_jump),
		cmocka_unit_test(a_jump_back_to_an_earlier_record_is_not_of_this_loop),
		cmocka_unit_test(code_that_returns_is_in_no_loop),
		cmocka_unit_test(a_record_that_is_no_poll_gets_nothing_after_it),
		cmocka_unit_test(an_inner_loop_that_leaves_to_the_outer_poll_has_both_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
