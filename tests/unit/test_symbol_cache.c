/* The tables on disk. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/symbols/cache.h"
#include "daemon/symbols/table.h"

static const struct file_key key = { .build_id = "ab", .digest = "0123456789abcdef01234567" };
static const struct {
	struct name_header header;
	char strings[1];
} __attribute__((packed)) table = { .header = { NAME_TABLE_COMPLETE, .string_bytes = 1 } };

static void a_half_written_table_is_not_taken_for_a_stored_one(void **unused)
{
	const char *state_dir = getenv("TMPDIR");

	assert_true(cache_put(state_dir, &key, CACHE_NAMES, &table, sizeof(table) / 2) > 0);
	assert_int_equal(cache_put(state_dir, &key, CACHE_NAMES, &table, sizeof(table)), -EEXIST);
	assert_true(cache_put(state_dir, &key, CACHE_NAMES, &table, sizeof(table)) > 0);
	assert_true(cache_has(state_dir, &key, CACHE_NAMES));
	assert_int_equal(cache_put(state_dir, &key, CACHE_NAMES, &table, sizeof(table)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_half_written_table_is_not_taken_for_a_stored_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
