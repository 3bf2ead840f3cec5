/*
 * The table builder and the step logic that BPF runs, against libdw on real binaries. Both sides
 * take one step from every row, with the same made-up registers and memory.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <glob.h>
#include <sys/mman.h>

#include "daemon/collect/stacks/unwind_file.h"
#include "daemon/symbols/unwind/table.h"
#include "bpf/unwind/step_cfi.h"
#include "bpf/unwind/step_signal.h"
#include "bpf/unwind/table.h"
#include "lib/file.h"
#include "lib/hash.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

struct table {
	struct unwind_page *pages;
	uint32_t count;
};

struct tally {
	size_t rows, unsupported, kinds[UNWIND_UNSUPPORTED + 1];
};

static uint64_t made_up(uint64_t seed)
{
	return hash_u64(seed + 1) >> 20 << 3;
}

static __u64 read_memory(void *memory, __u64 address)
{
	return made_up(address);
}

static const struct unwind_page *find_page(void *pages, __u64 key)
{
	const struct table *table = pages;

	return key < table->count ? &table->pages[key] : NULL;
}

static struct table make_table(Elf *elf)
{
	__autoclose int fd = memfd_create("table", 0);
	struct unwind_file file;
	struct table table;

	assert_int_equal(unwind_table_write(elf, NULL, fd), 0);
	assert_int_equal(unwind_file_open(fd, &file), 0);
	table = (struct table){ calloc(file.pages, sizeof(struct unwind_page)), file.pages };
	for (uint32_t i = 0; i < file.pages; i++)
		assert_int_equal(unwind_file_page(&file, i, &table.pages[i]), 0);
	return table;
}

static struct unwind_rule rule_at(struct table *table, uint64_t offset)
{
	struct unwind_rule rule = { 0 };

	assert_true(unwind_find_rule(&(struct unwind_table){ .root = table->count - 1 },
				     (uint32_t)offset, find_page, table, &rule));
	return rule;
}

static uint64_t combine(uint8_t atom, uint64_t a, uint64_t b)
{
	switch (atom) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_ge:
		return a >= b;
	case DW_OP_shl:
		return a << b;
	default:
		fail_msg("the test does not know the operation %#x", atom);
		return 0;
	}
}

static uint64_t evaluate(const Dwarf_Op *ops, size_t count, uint64_t ip, uint64_t cfa)
{
	uint64_t stack[16] = { 0 }, *top = stack;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_breg0 + ARCH_RETURN_ADDRESS)
			*++top = ip + op->number;
		else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg15)
			*++top = made_up(op->atom - DW_OP_breg0) + op->number;
		else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
			*++top = made_up(op->number) + op->number2;
		else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
			*++top = op->atom - DW_OP_lit0;
		else if (op->atom == DW_OP_call_frame_cfa)
			*++top = cfa;
		else if (op->atom == DW_OP_plus_uconst)
			*top += op->number;
		else if (op->atom == DW_OP_deref)
			*top = made_up(*top);
		else
			top--, *top = combine(op->atom, top[0], top[1]);
	}
	return *top;
}

/* The caller's value of a register by libdw, or `otherwise` if the frame does not give one. */
static uint64_t restored(Dwarf_Frame *frame, int number, uint64_t cfa, uint64_t otherwise)
{
	Dwarf_Op space[3], *ops;
	size_t count;
	uint64_t value;

	assert_int_equal(dwarf_frame_register(frame, number, space, &ops, &count), 0);
	if (!count)
		return otherwise;
	value = evaluate(ops, count, 0, cfa);
	return ops[0].atom == DW_OP_regx ? value : made_up(value);
}

static void compare_step(Dwarf_Frame *frame, uint64_t address, const struct unwind_rule *rule,
			 struct tally *tally)
{
	struct unwind_state state = { .ip = address };
	uint64_t cfa, ip;
	enum stack_end end;
	Dwarf_Op *ops;
	size_t count;

	for (int i = 0; i < ARCH_REGISTERS; i++)
		state.registers[i] = made_up((uint64_t)i);
	end = rule->kind == UNWIND_SIGNAL ? step_signal(&state, read_memory, NULL)
					  : step_cfi(&state, rule, read_memory, NULL);
	tally->rows++;
	tally->kinds[rule->kind & UNWIND_KIND_MASK]++;
	if (end == STACK_UNSUPPORTED || dwarf_frame_cfa(frame, &ops, &count) < 0) {
		tally->unsupported++;
		return;
	}
	cfa = evaluate(ops, count, address, 0);
	ip = restored(frame, ARCH_RETURN_ADDRESS, cfa, 0);
	if (end != (ip ? STACK_GOES_ON : STACK_COMPLETE) ||
	    (ip && (state.ip != ip || state.registers[ARCH_SP] != cfa)))
		fail_msg("the step from %#jx differs", (uintmax_t)address);
	for (int i = 0; ip && i < ARCH_REGISTERS; i++) {
		uint64_t ours = unwind_register(&state, (uint64_t)i, read_memory, NULL);
		bool tracked = i == ARCH_FP || i == ARCH_BASE;

		if (ours == UNWIND_UNREADABLE)
			tally->unsupported += i == ARCH_FP;
		else if ((tracked || ARCH_OTHER_SAVED >> i & 1) &&
			 ours != restored(frame, i, cfa, made_up((uint64_t)i)))
			fail_msg("register %d differs at %#jx", i, (uintmax_t)address);
	}
}

static void compare_segment(Dwarf_CFI *cfi, struct table *table, const GElf_Phdr *segment,
			    uint64_t stride, struct tally *tally)
{
	for (uint64_t at = segment->p_vaddr, end; at < segment->p_vaddr + segment->p_filesz;) {
		__autofree Dwarf_Frame *frame = NULL;
		struct unwind_rule rule;

		if (dwarf_cfi_addrframe(cfi, at, &frame) != 0) {
			at++;
			continue;
		}
		dwarf_frame_info(frame, NULL, &end, NULL);
		rule = rule_at(table, at - segment->p_vaddr + segment->p_offset);
		compare_step(frame, at, &rule, tally);
		/* Each row's first and last byte, and every byte of a PLT. */
		at = rule.kind == UNWIND_PLT ? at + 1 : at + 1 < end ? end - 1 : at + stride;
	}
}

static struct tally compare_file(const char *pattern, uint64_t stride)
{
	struct tally tally = { 0 };
	struct table table;
	GElf_Phdr segment;
	Dwarf_CFI *cfi;
	glob_t found;
	Elf *elf;
	int fd;

	if (glob(pattern, 0, NULL, &found) != 0) {
		print_message("no file matches %s\n", pattern);
		skip();
	}
	fd = open(found.gl_pathv[0], O_RDONLY | O_CLOEXEC);
	globfree(&found);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	table = make_table(elf);
	cfi = dwarf_getcfi_elf(elf);
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			compare_segment(cfi, &table, &segment, stride, &tally);
	assert_true(tally.rows > 1000);
	assert_in_range(tally.unsupported, 0, tally.rows / 500);
	assert_int_equal(tally.kinds[UNWIND_NO_ROW], 0);
	dwarf_cfi_end(cfi);
	elf_end(elf);
	close(fd);
	free(table.pages);
	return tally;
}

static void libc_steps_as_in_libdw(void **unused)
{
	struct tally tally = compare_file(LIBRARIES "libc.so.6", 1);

	assert_true(tally.kinds[UNWIND_SIGNAL] && tally.kinds[UNWIND_PLT]);
	assert_true(tally.kinds[UNWIND_OUTERMOST] && tally.kinds[UNWIND_IN_REGISTER]);
}

static void the_loader_steps_as_in_libdw(void **unused)
{
	compare_file(LIBRARIES "ld-linux-x86-64.so.2", 1);
}

static void openssl_steps_as_in_libdw(void **unused)
{
	struct tally tally = compare_file(LIBRARIES "libcrypto.so.3", 1);

	assert_true(tally.kinds[UNWIND_LOAD] && tally.kinds[UNWIND_LOAD_INDEX]);
}

static void the_cpp_library_steps_as_in_libdw(void **unused)
{
	compare_file(LIBRARIES "libstdc++.so.6", 1);
}

/* Its table is large enough for three levels. */
static void the_compiler_steps_as_in_libdw(void **unused)
{
	compare_file("/usr/lib*/gcc/x86_64-linux-gnu/*/cc1", 200);
}

static int table_of_bytes(char *bytes, size_t size, uint64_t *ret_digest)
{
	__autoclose int fd = memfd_create("table", 0);
	Elf *elf = elf_memory(bytes, size);
	int r = unwind_table_write(elf, NULL, fd);
	struct unwind_file file;

	elf_end(elf);
	if (r == 0) {
		assert_int_equal(unwind_file_open(fd, &file), 0);
		assert_int_equal(unwind_file_digest(&file, ret_digest), 0);
	}
	return r;
}

static void a_file_without_section_headers_has_a_table(void **unused)
{
	__autofree char *bytes = NULL;
	uint64_t digest;
	Elf64_Ehdr *header;
	size_t size;

	assert_int_equal(file_read(LIBRARIES "libz.so.1", GIB, &bytes, &size), 0);
	header = (Elf64_Ehdr *)bytes;
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	assert_int_equal(table_of_bytes(bytes, size, &digest), 0);
	header->e_machine = EM_AARCH64;
	assert_int_equal(table_of_bytes(bytes, size, &digest), -ENODATA);
}

static void a_damaged_file_gives_a_sound_table_or_none(void **unused)
{
	__autofree char *bytes = NULL;
	uint64_t first = 0, digest = 0, seed = 1;
	size_t size;

	assert_int_equal(file_read(LIBRARIES "libz.so.1", GIB, &bytes, &size), 0);
	assert_int_equal(table_of_bytes(bytes, size, &first), 0);
	for (int round = 0; round < 300; round++) {
		int r;

		for (int i = 0; i < 20; i++, seed++)
			bytes[size - 1 - hash_u64(seed) % (size / 4)] = (char)hash_u64(~seed);
		r = table_of_bytes(bytes, size, &digest);
		assert_true(r == 0 || r == -ENODATA);
	}
	assert_int_not_equal(digest, first);
}

static void the_loader_refuses_pages_that_point_outside(void **unused)
{
	__autoclose int fd = memfd_create("table", 0);
	struct unwind_page page = { .count = 1, .level = 1 };
	struct unwind_file file;
	uint64_t digest;

	assert_int_equal(fd_write_all(fd, UNWIND_FILE_MAGIC, UNWIND_FILE_MAGIC_SIZE), 0);
	assert_int_equal(unwind_file_open(fd, &file), -EBADMSG);
	assert_int_equal(fd_write_all(fd, &page, sizeof(page)), 0);
	digest = unwind_digest_add(0, &page);
	assert_int_equal(fd_write_all(fd, &digest, sizeof(digest)), 0);
	assert_int_equal(unwind_file_open(fd, &file), 0);
	assert_int_equal(unwind_file_digest(&file, &digest), -EBADMSG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_steps_as_in_libdw),
		cmocka_unit_test(the_loader_steps_as_in_libdw),
		cmocka_unit_test(openssl_steps_as_in_libdw),
		cmocka_unit_test(the_cpp_library_steps_as_in_libdw),
		cmocka_unit_test(the_compiler_steps_as_in_libdw),
		cmocka_unit_test(a_file_without_section_headers_has_a_table),
		cmocka_unit_test(a_damaged_file_gives_a_sound_table_or_none),
		cmocka_unit_test(the_loader_refuses_pages_that_point_outside),
	};

	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
