/* Reading arm64 code, on any host. tests/cli/test_exits.py compares whole libraries with objdump.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <elf.h>

#include "daemon/symbols/code/instruction.h"
#include "include/isa/arm64.h"

#define ADDRESS 0xffff800080123000ULL

static struct machine_instruction decode(uint32_t word)
{
	struct machine_instruction instruction;

	assert_true(instruction_decode(NULL, EM_AARCH64, (const uint8_t *)&word, sizeof(word),
				       0x1000, &instruction));
	return instruction;
}

static struct instruction list(const uint32_t *words, size_t count)
{
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	struct instruction instruction;

	assert_int_equal(decoder_new(EM_AARCH64, &decoder, &(struct error){ 0 }), 0);
	decoder_next(decoder, (const uint8_t *)words, count * sizeof(*words), ADDRESS,
		     &instruction);
	return instruction;
}

static void each_way_to_move_the_stack_pointer_is_counted(void **unused)
{
	assert_int_equal(decode(0xa9be7bfd).pushed, 32);	     /* stp x29, x30, [sp, #-32]! */
	assert_int_equal(decode(0xd14007ff).pushed, 4096);	     /* sub sp, sp, #1, lsl #12 */
	assert_int_equal(decode(0x3c9f0fe0).pushed, 16);	     /* str q0, [sp, #-16]! */
	assert_int_equal(decode(0x6dbf27e8).pushed, 16);	     /* stp d8, d9, [sp, #-16]! */
	assert_int_equal(decode(0xacc107e0).pushed, -32);	     /* ldp q0, q1, [sp], #32 */
	assert_int_equal(decode(0x910003bf).pushed, PUSHED_UNKNOWN); /* mov sp, x29 */
	assert_true(decode(0x910003fd).links_frame);		     /* mov x29, sp */
}

static void what_the_kernel_refuses_gets_no_probe(void **unused)
{
	assert_true(decode(A64_RET).can_probe);
	assert_int_equal(decode(0xd65f0bff).flow, FLOW_RETURN); /* retaa */
	assert_false(decode(0xd65f0bff).can_probe);
	assert_true(decode(0x885ffc01).loads_exclusive); /* ldaxr w1, [x0] */
	assert_false(decode(0x885ffc01).can_probe);
	assert_false(decode(0x58000040).can_probe); /* ldr x0, .+8 */
	assert_false(decode(0xd4000001).can_probe); /* svc #0 */
}

static void what_may_sign_with_its_own_address_gets_no_probe(void **unused)
{
	assert_false(decode(0xd50324ff).can_probe); /* pacm */
	assert_false(decode(0xd503233f).can_probe); /* paciasp */
	assert_false(decode(0xdac1a3fe).can_probe); /* paciasppc */
}

static uint64_t reference_of(const uint32_t words[static 4])
{
	struct machine_instruction instruction;

	assert_true(instruction_decode(NULL, EM_AARCH64, (const uint8_t *)words, 4 * A64_SIZE,
				       0x1000, &instruction));
	return instruction.reference;
}

static void the_table_of_a_switch_is_data_but_its_first_case_is_not(void **unused)
{
	/* adr x5, .+16; ldrsw x4, [x5 or x6, x4, lsl #2]; add x5, x5, x4; br x5 */
	const uint32_t to_table[] = { 0x10000085, 0xb8a478a4, 0x8b0400a5, 0xd61f00a0 };
	const uint32_t to_case[] = { 0x10000085, 0xb8a478c4, 0x8b0400a5, 0xd61f00a0 };

	assert_int_equal(reference_of(to_table), 0x1010);
	assert_int_equal(reference_of(to_case), 0);
}

static void a_condition_holds_when_the_processor_would_branch(void **unused)
{
	for (uint32_t flags = 0; flags < 16; flags++) {
		bool n = flags & 8, z = flags & 4, c = flags & 2, v = flags & 1;
		const bool taken[] = {
			z,	 !z,	 c,	 !c,	       n,	    !n,	  v,   !v, c && !z,
			!c || z, n == v, n != v, !z && n == v, z || n != v, true, true
		};

		for (uint32_t code = 0; code < 16; code++)
			assert_int_equal(a64_condition_holds(decode(0x54000040 | code).condition,
							     flags << 28, 1),
					 taken[code]);
	}
	/* cbnz w1, cbz x1, and tbnz x3, #40 */
	assert_false(a64_condition_holds(decode(0x35000041).condition, 0, 1ULL << 32));
	assert_false(a64_condition_holds(decode(0xb4000041).condition, 0, 1ULL << 32));
	assert_true(a64_condition_holds(decode(0xb4000041).condition, 0, 0));
	assert_true(a64_condition_holds(decode(0xb7400043).condition, 0, 1ULL << 40));
	assert_false(a64_condition_holds(decode(0xb7400043).condition, 0, ~(1ULL << 40)));
	assert_int_equal(a64_condition_register(decode(0xb7400043).condition), 3);
}

static void atomics_and_guards_are_listed_by_name(void **unused)
{
	struct instruction cas = list(&(uint32_t){ 0x88e1fc02 }, 1);
	struct instruction add = list(&(uint32_t){ 0xf8e103e2 }, 1);

	assert_string_equal(cas.mnemonic, "casal");
	assert_string_equal(cas.operands, "w1, w2, [x0]");
	assert_string_equal(add.mnemonic, "ldaddal");
	assert_string_equal(add.operands, "x1, x2, [sp]");
	assert_string_equal(list(&(uint32_t){ 0xd503233f }, 1).mnemonic, "paciasp");
}

static void each_form_of_a_kernel_address_is_found_and_can_be_cleared(void **unused)
{
	uint32_t page[] = { 0xb0000000, 0xf9400c00 }; /* adrp x0, .+0x1000; ldr x0, [x0, #24] */
	uint32_t moves[] = { 0xd2824681, 0xf2aacf01, 0xf2d00001, 0xf2ffffe1 };
	uint32_t call = 0x97ffffff, data[] = { A64_RET, 0xffff8000 };
	struct instruction it = list(page, 2);

	assert_int_equal(it.displacement.value, ADDRESS + 0x1018);
	instruction_field_clear(&it.displacement, (uint8_t *)page);
	assert_int_equal(page[0], 0x90000000);
	assert_true(list(page, 1).displacement.is_partial);
	assert_int_equal(list(moves, 4).immediate.value, 0xffff800056781234);
	it = list(moves + 1, 3);
	assert_true(it.immediate.is_partial && it.immediate.value >> 48 == 0xffff);
	instruction_field_clear(&it.immediate, (uint8_t *)(moves + 1));
	assert_int_equal(moves[1], 0xf2a00001);
	it = list(&call, 1);
	assert_true(it.kind == INSTRUCTION_CALL && it.immediate.value == ADDRESS - 4);
	it = list(data, 2);
	instruction_field_clear(&it.immediate, (uint8_t *)data);
	assert_true(it.size == 8 && !data[0] && !data[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_way_to_move_the_stack_pointer_is_counted),
		cmocka_unit_test(what_the_kernel_refuses_gets_no_probe),
		cmocka_unit_test(what_may_sign_with_its_own_address_gets_no_probe),
		cmocka_unit_test(the_table_of_a_switch_is_data_but_its_first_case_is_not),
		cmocka_unit_test(a_condition_holds_when_the_processor_would_branch),
		cmocka_unit_test(atomics_and_guards_are_listed_by_name),
		cmocka_unit_test(each_form_of_a_kernel_address_is_found_and_can_be_cleared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
