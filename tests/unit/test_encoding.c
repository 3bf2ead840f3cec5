/* Varints, and the index that sums rows by key. */
#include <setjmp.h>
#include <stdarg.h>

#include "lib/bytes.h"
#include "lib/row_index.h"

#include <cmocka.h>

static void varints_are_leb128_and_a_cut_one_is_refused(void **state)
{
	__cleanup(bytes_free) struct bytes bytes = { 0 };
	const uint8_t *at;
	uint64_t value;

	bytes_put(&bytes, 624485);
	bytes_put_signed(&bytes, (uint64_t)-2);
	bytes_put(&bytes, UINT64_MAX);
	assert_int_equal(bytes.data.count, 4 + VARINT_MAX_BYTES);
	assert_memory_equal(bytes.data.items, "\xe5\x8e\x26\x03", 4);
	at = bytes.data.items;
	assert_true(varint_get(&at, at + 3, &value) && value == 624485);
	assert_true(varint_get(&at, at + 1, &value) && zigzag_decode(value) == (uint64_t)-2);
	assert_true(varint_get(&at, at + VARINT_MAX_BYTES, &value) && value == UINT64_MAX);
	at -= VARINT_MAX_BYTES;
	assert_false(varint_get(&at, at + VARINT_MAX_BYTES - 1, &value));
}

static void the_index_finds_every_row_as_it_grows(void **state)
{
	static uint32_t rows[1000][4];

	for (size_t key_size = 4; key_size <= 12; key_size += 4) {
		__cleanup(row_index_free) struct row_index index = { 0 };
		const struct row_array array = { rows, sizeof(rows[0]), key_size };
		uint32_t count = 0;

		memset(rows, 0, sizeof(rows));
		for (uint32_t i = 0; i < 3 * ARRAY_SIZE(rows); i++) {
			uint32_t key[3] = { i % ARRAY_SIZE(rows) }, *slot;

			assert_int_equal(row_index_reserve(&index, array, count, 1), 0);
			slot = row_index_slot(&index, array, key);
			if (!*slot) {
				assert_true(count < ARRAY_SIZE(rows));
				memcpy(rows[count], key, sizeof(key));
				*slot = ++count;
			}
			rows[*slot - 1][3]++;
		}
		for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
			assert_int_equal(rows[i][3], 3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(varints_are_leb128_and_a_cut_one_is_refused),
		cmocka_unit_test(the_index_finds_every_row_as_it_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
