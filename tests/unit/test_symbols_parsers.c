/* Perf maps, Go's tables, keys and the choice of a function, each on planted input. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/symbols/parse/demangle.h"
#include "daemon/symbols/parse/gopclntab.h"
#include "daemon/symbols/parse/names.h"
#include "daemon/symbols/parse/perfmap.h"
#include "lib/interpreters.h"

static void ask_map(int fd, const uint64_t *addresses, size_t count, struct records *ret)
{
	__cleanup(records_free) struct records questions = { 0 };
	__cleanup(bytes_free) struct bytes answers = { 0 };
	__autoclose int answers_fd = memfd_create("answers", 0);
	const uint64_t shift = 0x123456789;

	for (size_t i = 0; i < count; i++)
		assert_int_equal(vec_push(&questions.list,
					  (struct record){ .offset = addresses[i] + shift }),
				 0);
	assert_int_equal(perf_map_answer(fd, shift, &questions, &answers), 0);
	assert_int_equal(records_write(&answers, answers_fd), 0);
	assert_int_equal(records_read(answers_fd, RECORDS_MAX_BYTES, ret), 0);
}

static void expect(const struct record *answer, uint32_t question, const char *name,
		   uint32_t generation)
{
	assert_int_equal(answer->index, question);
	assert_string_equal(answer->name, name);
	assert_int_equal(answer->number, generation);
}

static void test_the_later_entry_of_a_perf_map_wins(void **state)
{
	static const uint64_t addresses[] = {
		0xfff, 0x1000, 0x1080, 0x1100, 0x20af, 0x3000, 0x4000
	};
	__cleanup(records_free) struct records answers = { 0 };
	int fd = memfd_create("map", 0);

	dprintf(fd, "1000 100 old\n1000 100 old\n1080 10 JS:*new one\n\nrubbish\n3000 10\n");
	dprintf(fd, "0x20A0\t0x10  dotted\r\n11111111111111111 ffff wide\n4000 1 unfinished");
	ask_map(fd, addresses, ARRAY_SIZE(addresses), &answers);
	assert_int_equal(answers.list.count, 4);
	expect(&answers.list.items[0], 1, "old", 0);
	expect(&answers.list.items[1], 2, "JS:*new one", 1);
	expect(&answers.list.items[2], 4, "dotted", 0);
	expect(&answers.list.items[3], 6, "unfinished", 0);
}

static void test_addresses_in_the_names_of_a_perf_map_are_removed(void **state)
{
	__cleanup(records_free) struct records answers = { 0 };
	int fd = memfd_create("map", 0);

	dprintf(fd, "10 1 void Main$$Lambda$1/0x00007f3c58000a08.run(0x10)\n");
	ask_map(fd, &(uint64_t){ 0x10 }, 1, &answers);
	expect(answers.list.items, 0, "void Main$$Lambda$1/0x...a08.run(0x10)", 0);
}

static void test_a_long_perf_map_loses_no_line(void **state)
{
	__cleanup(records_free) struct records answers = { 0 };
	int fd = memfd_create("map", 0);
	static uint64_t addresses[20000];
	char name[32];

	for (uint32_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		addresses[i] = 16 * i + 15;
		dprintf(fd, "%x 10 function%u\n", 16 * i, i);
		if (i == 9000) /* The tail of this line must not be taken for another. */
			dprintf(fd, "ffffff 1 %*s0 10 wrong\n", 2 * 65536 - 9, "");
	}
	ask_map(fd, addresses, ARRAY_SIZE(addresses), &answers);
	assert_int_equal(answers.list.count, ARRAY_SIZE(addresses));
	for (uint32_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		snprintf(name, sizeof(name), "function%u", i);
		expect(&answers.list.items[i], i, name, 0);
	}
}

/* The layout of Go 1.20 and later. The live tests have a real one from the installed Go. */
struct planted_table {
	uint32_t magic;
	uint8_t padding[2], quantum, word;
	uint64_t count, files, text, names_at, unused[3], pairs_at;
	char names[24];
	uint32_t pairs[5], records[4];
} __attribute__((packed));

static void test_go_tables_are_read_or_refused(void **state)
{
	struct planted_table table = {
		.magic = 0xfffffff1,
		.quantum = 1,
		.word = 8,
		.count = 2,
		.text = 0x401000,
		.names_at = offsetof(struct planted_table, names),
		.pairs_at = offsetof(struct planted_table, pairs),
		.names = "main.main\0main.(*T).f",
		.pairs = { 0, 20, 0x40, 28, 0x60 },
		.records = { 0, 0, 0x40, 10 },
	};
	struct elf_bytes bytes = { .start = (const uint8_t *)&table };
	struct go_function function;
	struct go_table parsed;

	for (; bytes.size < sizeof(table); bytes.size++)
		assert_false(go_table_parse(bytes, &parsed));
	assert_true(go_table_parse(bytes, &parsed));
	assert_false(go_table_function(&parsed, 2, &function));
	assert_true(go_table_function(&parsed, 1, &function));
	assert_string_equal(function.name, "main.(*T).f");
	assert_int_equal(function.address, 0x401040);
	assert_int_equal(function.size, 0x20);
}

/* Names that differ only far past the limit, whether mangled, nested deeply or plain. */
static void test_long_names_stay_apart(void **state)
{
	static const char *const shapes[][3] = {
		{ "_ZN1EI", "8Argument", "E3runEv" },
		{ "_ZN1EI", "P", "E3runEv" },
		{ "", "plain", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		char raw[32 * KIB], names[2][SYMBOL_NAME_MAX], *end = stpcpy(raw, shapes[i][0]);

		while (end < raw + (i ? sizeof(raw) - 32 : 4 * KIB))
			end = stpcpy(end, shapes[i][1]);
		for (int last = 0; last < 2; last++) {
			sprintf(end, "%c%s", "il"[last], shapes[i][2]);
			symbol_display_name(raw, names[last]);
		}
		assert_string_not_equal(names[0], names[1]);
		assert_true(i || (skip_prefix(names[0], "E<Argument, ") &&
				  has_suffix(names[0], ">::run")));
	}
}

static void test_names_are_shown_plainly(void **state)
{
	static const char *const cases[][2] = {
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "_ZN3app6Engine4spinEi@@APP_1", "app::Engine::spin" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_Znot mangled", "_Znot mangled" },
		{ "example.com/mod@v1.F", "example.com/mod@v1.F" },
	};
	char name[SYMBOL_NAME_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		symbol_display_name(cases[i][0], name);
		assert_string_equal(name, cases[i][1]);
	}
}

int main(void);

static void test_a_function_is_found_at_its_bytes(void **state)
{
	__autoclose int fd = open("/proc/self/exe", O_RDONLY);
	__cleanup(elf_endp) Elf *elf = elf_from_fd(fd);
	struct function_extent extent;
	uint8_t bytes[16];
	uint64_t offset;

	assert_int_equal(names_find_function(elf, NULL, "no_such_function", &offset), -ENOENT);
	assert_int_equal(names_find_function(elf, NULL, "main", &offset), 0);
	assert_int_equal(pread(fd, bytes, sizeof(bytes), (off_t)offset), sizeof(bytes));
	assert_memory_equal(bytes, (const void *)main, sizeof(bytes));
	assert_int_equal(names_function_at(elf, NULL, offset + 5, &extent), 0);
	assert_int_equal(extent.offset, offset);
}

static void test_a_key_from_a_store_cannot_name_another_path(void **state)
{
	struct file_key key;

	assert_true(file_key_of_object("file:ab12-0123456789abcdef01234567--400000:/bin/x", &key));
	assert_string_equal(file_key_format(&key).text, "ab12-0123456789abcdef01234567--400000");
	assert_false(file_key_of_object("file:../x-0123456789abcdef01234567--0:/bin/x", &key));
	assert_false(file_key_of_object("file:ab12-0123456789abcdef01234567--0/..:/bin/x", &key));
	assert_false(file_key_of_object("file:ab12---:/etc/passwd", &key));
}

static void test_interpreters_are_recognised(void **state)
{
	assert_non_null(
		strstr(interpreter_hint("node", "Builtins_AddSmiHandler"), "--perf-basic-prof"));
	assert_non_null(strstr(interpreter_hint("[jit]", "Interpreter"), "Java"));
	assert_null(interpreter_hint("server", "process_main"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_later_entry_of_a_perf_map_wins),
		cmocka_unit_test(test_addresses_in_the_names_of_a_perf_map_are_removed),
		cmocka_unit_test(test_a_long_perf_map_loses_no_line),
		cmocka_unit_test(test_go_tables_are_read_or_refused),
		cmocka_unit_test(test_long_names_stay_apart),
		cmocka_unit_test(test_names_are_shown_plainly),
		cmocka_unit_test(test_a_function_is_found_at_its_bytes),
		cmocka_unit_test(test_a_key_from_a_store_cannot_name_another_path),
		cmocka_unit_test(test_interpreters_are_recognised),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
