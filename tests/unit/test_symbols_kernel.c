/* The map of the kernel's code, built from a planted /proc. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/symbols/kernel/map.h"

#define TEXT UINT64_C(0xffffffff81000000)
#define MODULES UINT64_C(0xffffffffc0000000)

static const char core[] = "0000000000000000 A fixed_percpu_data\n"
			   "ffffffff81000000 T _stext\n"
			   "ffffffff81000000 T startup_64\n"
			   "ffffffff81000000 T _text\n"
			   "ffffffff81000100 T __cfi_memcpy\n"
			   "ffffffff81000100 T __pfx_memcpy\n"
			   "ffffffff81000110 T __memcpy\n"
			   "ffffffff81000110 T memcpy\n"
			   "ffffffff81000110 T __pi_memcpy\n"
			   "ffffffff81000200 t __do_sys_getpid\n"
			   "ffffffff81000200 T __ia32_sys_getpid\n"
			   "ffffffff81000200 T __x64_sys_getpid\n"
			   "ffffffff81000300 T __sched_text_start\n"
			   "ffffffff81000300 t __schedule\n"
			   "ffffffff81000400 T __sched_text_end\n"
			   "ffffffff81000400 T _etext\n"
			   "ffffffff82000000 D __start_data\n"
			   "ffffffff82000040 D tasklist_lock\n"
			   "ffffffff82000080 B _end\n";

static void plant(const struct kernel_map *map, const char *name, const char *a, const char *b)
{
	__cleanup(fclosep) FILE *file = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/proc", map->root);
	mkdir(path, 0700);
	snprintf(path, sizeof(path), "%s/proc/%s", map->root, name);
	file = fopen(path, "we");
	assert_non_null(file);
	fprintf(file, "%s%s", a, b);
}

static void load(struct kernel_map *map, const char *modules, const char *symbols, int64_t now_ns)
{
	map->root = getenv("TMPDIR") ?: "/tmp";
	plant(map, "modules", modules, "");
	plant(map, "kallsyms", core, symbols);
	kernel_map_list_modules(map, now_ns);
	assert_int_equal(kernel_map_read(map, false, now_ns), 0);
}

/* `expected` is "OWNER NAME", or "" for code that must stay unknown. */
static void check(const struct kernel_map *map, uint64_t address, int64_t since_ns,
		  int64_t until_ns, const char *expected)
{
	const struct region *region = kernel_map_region(map, address, since_ns, until_ns);
	char found[2 * KSYM_NAME_SIZE] = "";
	struct ksym symbol;
	uint64_t end;

	if (region && region_function(region, address, &symbol, &end))
		snprintf(found, sizeof(found), "%s %s", region->owner, symbol.name);
	assert_string_equal(found, expected);
}

static void test_functions_get_their_ordinary_names(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { 0 };

	load(&map, "", "", 0);
	check(&map, TEXT + 0xff, 0, 1, "kernel startup_64");
	check(&map, TEXT + 0x100, 0, 1, "kernel memcpy");
	check(&map, TEXT + 0x110, 0, 1, "kernel memcpy");
	check(&map, TEXT + 0x200, 0, 1, "kernel __x64_sys_getpid");
	check(&map, TEXT + 0x3ff, 0, 1, "kernel __schedule");
	check(&map, TEXT + 0x400, 0, 1, "");
	check(&map, TEXT - 1, 0, 1, "");
}

static void test_variables_are_named_but_not_by_markers(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { 0 };
	struct ksym symbol;

	load(&map, "nfs 8192 0 - Live 0xffffffffc0000000\n",
	     "ffffffffc0300000 b nfs_lock\t[nfs]\nffffffffc0000000 t nfs_read\t[nfs]\n", 0);
	assert_true(kernel_map_symbol(&map, 0xffffffff82000048, &symbol));
	assert_string_equal(symbol.name, "tasklist_lock");
	assert_true(kernel_map_symbol(&map, MODULES + 0x300008, &symbol));
	assert_string_equal(symbol.name, "nfs_lock");
	assert_false(kernel_map_symbol(&map, 0xffffffff82000008, &symbol));
	assert_false(kernel_map_symbol(&map, MODULES + 0x400000, &symbol));
	assert_false(kernel_map_symbol(&map, 0xffff888000001000, &symbol));
}

static void test_an_address_is_named_by_the_module_that_had_it_then(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { 0 };

	load(&map, "one 4096 0 - Live 0xffffffffc0000000 (O)\n",
	     "ffffffffc0000080 t one_b\t[one]\nffffffffc0000000 t one_a\t[one]\n", 10);
	assert_false(kernel_map_list_modules(&map, 15));
	load(&map, "two 4096 0 - Live 0xffffffffc0000000 (O)\n",
	     "ffffffffc0000000 t two_a\t[two]\n", 20);
	check(&map, MODULES + 0x90, 0, 21, "one one_b");
	check(&map, MODULES + 0x90, 19, 30, "two two_a");
	check(&map, MODULES + 0x1000, 19, 30, "");
	kernel_map_expire(&map, 21);
	assert_int_equal(map.regions.count, 1);
}

static void test_a_module_that_is_still_listed_after_its_removal_keeps_its_names(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { 0 };

	load(&map, "one 4096 0 - Live 0xffffffffc0000000 (O)\n",
	     "ffffffffc0000000 t one_a\t[one]\n", 10);
	kernel_map_unload_module(&map, "one", 20);
	load(&map, "one 4096 -1 - Unloading 0xffffffffc0000000 (O-)\n", "", 20);
	check(&map, MODULES + 0x10, 0, 40, "one one_a");
}

static void test_bpf_programs_are_bounded(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { 0 };

	load(&map, "",
	     "ffffffffc0000400 t bpf_prog_b\t[bpf]\nffffffffc0000000 t bpf_prog_a\t[bpf]\n", 0);
	check(&map, MODULES + 0x3ff, 0, 5, "bpf bpf_prog_a");
	check(&map, MODULES + 0x400, 0, 5, "bpf bpf_prog_b");
	check(&map, MODULES + 0x10000, 0, 5, "");
	assert_int_equal(kernel_map_set_stub(&map, "bpf", "bpf_prog_c", MODULES + 0x200, 16, 10),
			 0);
	assert_int_equal(kernel_map_set_stub(&map, "bpf", "bpf_prog_c", MODULES + 0x200, 0, 12), 0);
	assert_int_equal(kernel_map_set_stub(&map, "bpf", "bpf_prog_b", MODULES + 0x400, 0, 12), 0);
	check(&map, MODULES + 0x20f, 5, 20, "bpf bpf_prog_c");
	/* The guessed end of a program that has gone reaches over the next one, which is brief. */
	assert_int_equal(kernel_map_set_stub(&map, "bpf", "bpf_prog_d", MODULES + 0x800, 16, 13),
			 0);
	assert_int_equal(kernel_map_set_stub(&map, "bpf", "bpf_prog_d", MODULES + 0x800, 0, 14), 0);
	check(&map, MODULES + 0x800, 5, 20, "bpf bpf_prog_d");
	kernel_map_expire(&map, 20);
	check(&map, MODULES + 0x400, 20, 30, "");
}

/* The least CPU time, in three tries, to read a list of so many BPF programs twice. */
static int64_t time_to_read_programs(size_t count)
{
	__autofree char *symbols = malloc(64 * count);
	char *end = symbols;
	int64_t least_ns = INT64_MAX;

	for (size_t i = 0; i < count; i++)
		end += sprintf(end, "%" PRIx64 " t bpf_prog_%zu\t[bpf]\n", MODULES + 0x100 * i, i);
	for (int try = 0; try < 3; try++) {
		__cleanup(kernel_map_free) struct kernel_map map = { 0 };
		int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), taken_ns;

		load(&map, "", symbols, 0);
		assert_int_equal(kernel_map_read(&map, true, 1), 0);
		taken_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		least_ns = MIN(least_ns, taken_ns);
		assert_int_equal(map.regions.count, count);
		check(&map, MODULES + 0x100 * 99 + 0xff, 0, 5, "bpf bpf_prog_99");
	}
	return least_ns;
}

/* With 32 times as many, quadratic work takes up to 1,024 times as long. */
static void test_the_time_to_read_bpf_programs_grows_with_their_number(void **state)
{
	assert_in_range(time_to_read_programs(8000) / time_to_read_programs(250), 0, 128);
}

static void test_hidden_addresses_are_noticed_and_may_come_back(void **state)
{
	__cleanup(kernel_map_free) struct kernel_map map = { .root = getenv("TMPDIR") ?: "/tmp" };

	plant(&map, "kallsyms", "0000000000000000 T _stext\n", "0000000000000000 T _etext\n");
	assert_int_equal(kernel_map_read(&map, false, 0), -EACCES);
	assert_true(map.hidden);
	check(&map, TEXT, 0, 1, "");
	load(&map, "", "", 0);
	assert_false(map.hidden);
	check(&map, TEXT, 0, 1, "kernel startup_64");
}

static void test_packed_symbols_read_back(void **state)
{
	__cleanup(ksyms_free) struct ksyms table = { 0 };
	__cleanup(vec_free) VEC(struct ksym) symbols = { 0 };
	struct ksyms_writer writer = { .table = &table };
	struct ksym symbol = { TEXT, 't', "f" };
	unsigned int seed = 11;

	for (int i = 0; i < 3000; i++) {
		size_t length = 1 + rand_r(&seed) % strlen(symbol.name);

		symbol.address += 1 + rand_r(&seed) % (1 << rand_r(&seed) % 20);
		for (int more = rand_r(&seed) % 200; more && length < KSYM_NAME_SIZE - 1; more--)
			symbol.name[length++] = (char)('a' + rand_r(&seed) % 26);
		symbol.name[length] = '\0';
		assert_int_equal(vec_push(&symbols, symbol), 0);
		assert_int_equal(ksyms_add(&writer, &symbol), 0);
	}
	assert_int_equal(ksyms_finish(&writer), 0);
	for (size_t i = 0; i < symbols.count; i++) {
		uint64_t end = i + 1 < symbols.count ? symbols.items[i + 1].address : UINT64_MAX;
		uint64_t next;

		assert_true(ksyms_find(&table, i % 3 ? symbols.items[i].address : end - 1, &symbol,
				       &next));
		assert_string_equal(symbol.name, symbols.items[i].name);
		assert_int_equal(symbol.address, symbols.items[i].address);
		assert_int_equal(next, end);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_functions_get_their_ordinary_names),
		cmocka_unit_test(test_variables_are_named_but_not_by_markers),
		cmocka_unit_test(test_an_address_is_named_by_the_module_that_had_it_then),
		cmocka_unit_test(
			test_a_module_that_is_still_listed_after_its_removal_keeps_its_names),
		cmocka_unit_test(test_bpf_programs_are_bounded),
		cmocka_unit_test(test_the_time_to_read_bpf_programs_grows_with_their_number),
		cmocka_unit_test(test_hidden_addresses_are_noticed_and_may_come_back),
		cmocka_unit_test(test_packed_symbols_read_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
