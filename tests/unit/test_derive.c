/* Rules for shapes of code that compiled libraries seldom have, and the decoder against capstone.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <fcntl.h>

#include "daemon/symbols/code/derive.h"
#include "daemon/symbols/code/functions.h"
#include "daemon/symbols/parse/list.h"
#include "lib/hash.h"

#define ADDRESS 0x1000

/* Assembles code into NAME, with a label NAME_at where the rule is to be checked. */
#define CODE(name, before, after)                                                                  \
	extern const uint8_t name[], name##_at[], name##_end[];                                    \
	__asm__(".pushsection .rodata\n" #name ": " before "\n" #name "_at: " after "\n" #name     \
		"_end:\n.popsection")

#define RULE_OF(name) derive_rule(name, name##_end - (name), name##_at - (name))

static void derive_all(struct tracer *tracer, const uint8_t *code, size_t size)
{
	assert_int_equal(survey_add(&tracer->survey, (struct elf_bytes){ code, size, ADDRESS }), 0);
	assert_int_equal(derive_rules(tracer, NULL, &(struct symbol_list){ 0 }), 0);
}

static struct unwind_rule derive_rule(const uint8_t *code, size_t size, size_t at)
{
	__cleanup(tracer_free) struct tracer tracer = { 0 };
	const struct unwind_rule *rule;

	derive_all(&tracer, code, size);
	rule = tracer_rule(&tracer, at);
	return rule ? *rule : (struct unwind_rule){ .kind = UNWIND_NO_ROW };
}

static void assert_rule(struct unwind_rule rule, enum unwind_kind kind, int registers, int offset)
{
	assert_int_equal(rule.kind & UNWIND_KIND_MASK, kind);
	assert_int_equal(rule.registers, registers);
	assert_int_equal(kind == UNWIND_LOAD ? rule.load.offset : rule.offset, offset);
}

CODE(probing, "lea -0x8000(%rsp), %r11; 1: sub $0x1000, %rsp",
     "orq $0, (%rsp); cmp %r11, %rsp; jne 1b; add $0x8000, %rsp; ret");

static void a_loop_that_touches_each_page_of_a_frame_counts_from_its_limit(void **unused)
{
	assert_rule(RULE_OF(probing), UNWIND_OFFSET, 11, 0x8008);
}

CODE(realigned,
     "lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp; mov %rsp, %rbp; push %r10;"
     "sub %rdi, %rsp",
     "call *%rax; mov -8(%rbp), %r10; leave; lea -8(%r10), %rsp; ret");

static void a_realigned_frame_of_varying_size_is_found_behind_the_frame_pointer(void **unused)
{
	struct unwind_rule rule = RULE_OF(realigned);

	assert_rule(rule, UNWIND_LOAD, ARCH_FP, -8);
	assert_true(rule.kind & UNWIND_SLOTS_FROM_FP && rule.fp_slot == 0);
}

CODE(forking, "pop %rdx; mov $58, %eax", "syscall; push %rdx; ret");

static void a_popped_return_address_is_found_in_its_register(void **unused)
{
	assert_rule(RULE_OF(forking), UNWIND_IN_REGISTER, ARCH_SP | 1 << 4, 0);
}

CODE(shifting, "pop %rcx; push %rax; push %rcx", "inc %eax; jmp *%rbx");

static void code_that_moves_its_return_address_gets_no_rule(void **unused)
{
	assert_int_equal(RULE_OF(shifting).kind, UNWIND_NO_ROW);
}

CODE(disagreeing, "mov %edi, %ecx; 1: push %rax",
     "dec %ecx; jnz 1b; lea (%rsp, %rdi, 8), %rsp; ret");

static void a_function_whose_paths_disagree_gets_no_rule(void **unused)
{
	assert_int_equal(RULE_OF(disagreeing).kind, UNWIND_NO_ROW);
}

CODE(dying, "call 1f; ret; 1: push %rax; call 2f; push %rbx", "inc %eax; pop %rbx; ret; 2: ud2");

static void what_follows_a_call_that_never_returns_is_another_function(void **unused)
{
	assert_rule(RULE_OF(dying), UNWIND_OFFSET, ARCH_SP, 16);
}

CODE(handling,
     "call 1f; ret; 1: push %r12; call *%rax; pop %r12; jmp 2f;"
     "2: push %r12; sub $16, %rsp; call *%rax; ud2",
     "mov %rax, %rbx; call *%rax; ud2");

static void a_handler_has_the_frame_of_a_function_that_only_a_tail_call_enters(void **unused)
{
	assert_rule(RULE_OF(handling), UNWIND_OFFSET, ARCH_SP, 32);
}

/* Label 1 is an empty cold part of two functions, and so also the start of a third. */
CODE(unreachable,
     "1: xor %eax, %eax; ret; .fill 40000, 1, 0xcc; call 2f; call 3f; ret; 2: cmp $4, %edi; ja 1b;"
     "ret; 3: push %rbx; test %esi, %esi; je .+2000; cmp $4, %edi",
     "ja 1b; jmp *%rax; .fill 1989, 1, 0xcc; pop %rbx; ret");

static void a_jump_to_unreachable_code_does_not_split_a_function(void **unused)
{
	assert_rule(RULE_OF(unreachable), UNWIND_OFFSET, ARCH_SP, 16);
}

/* The second is called, the third only jumped to from the fourth, and that only pointed to. */
CODE(four, "call 1f; ret; nop; 1: jmp 3f; 2: dec %edi; 3: jnz 2b; ret; 4: inc %eax; ret",
     "inc %edi; jmp 4b");

static void code_is_divided_into_its_functions_however_each_is_reached(void **unused)
{
	static const uint64_t expected[][2] = { { 0, 6 }, { 7, 7 }, { 14, 3 }, { 17, 4 } };
	__cleanup(symbol_list_free) struct symbol_list functions = { 0 };
	__cleanup(tracer_free) struct tracer tracer = { 0 };

	derive_all(&tracer, four, four_end - four);
	assert_int_equal(list_derived_functions(&tracer, &functions), 0);
	assert_int_equal(functions.symbols.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_int_equal(functions.symbols.items[i].address, ADDRESS + expected[i][0]);
		assert_int_equal(functions.symbols.items[i].size, expected[i][1]);
	}
}

static void random_bytes_get_only_rules_that_can_be_used(void **unused)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t words[512];

		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = hash_u64(seed << 16 | i);
		assert_true((derive_rule((uint8_t *)words, sizeof(words), seed).kind &
			     UNWIND_KIND_MASK) < UNWIND_UNSUPPORTED);
	}
}

static void instructions_are_as_long_without_capstone_as_with_it(void **unused)
{
	__autoclose int fd = open("/usr/lib/x86_64-linux-gnu/libc.so.6", O_RDONLY | O_CLOEXEC);
	__cleanup(elf_endp) Elf *elf = elf_from_fd(fd);
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	struct elf_bytes code = elf_section_bytes(elf, ".text");
	struct machine_instruction own, vouched;
	size_t compared = 0;

	assert_int_equal(decoder_new(EM_X86_64, &decoder, &(struct error){ 0 }), 0);
	for (size_t at = 0; at < code.size; at += MAX(own.size, 1)) {
		bool known = instruction_decode(NULL, EM_X86_64, code.start + at, code.size - at,
						at, &own);

		if (!instruction_decode(decoder, EM_X86_64, code.start + at, code.size - at, at,
					&vouched))
			continue;
		if (!known || own.size != vouched.size || own.flow != vouched.flow ||
		    own.reference != vouched.reference)
			fail_msg("they differ at %#jx", (uintmax_t)(code.address + at));
		compared++;
	}
	assert_true(compared > 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_that_touches_each_page_of_a_frame_counts_from_its_limit),
		cmocka_unit_test(
			a_realigned_frame_of_varying_size_is_found_behind_the_frame_pointer),
		cmocka_unit_test(a_popped_return_address_is_found_in_its_register),
		cmocka_unit_test(code_that_moves_its_return_address_gets_no_rule),
		cmocka_unit_test(a_function_whose_paths_disagree_gets_no_rule),
		cmocka_unit_test(what_follows_a_call_that_never_returns_is_another_function),
		cmocka_unit_test(
			a_handler_has_the_frame_of_a_function_that_only_a_tail_call_enters),
		cmocka_unit_test(a_jump_to_unreachable_code_does_not_split_a_function),
		cmocka_unit_test(code_is_divided_into_its_functions_however_each_is_reached),
		cmocka_unit_test(random_bytes_get_only_rules_that_can_be_used),
		cmocka_unit_test(instructions_are_as_long_without_capstone_as_with_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
