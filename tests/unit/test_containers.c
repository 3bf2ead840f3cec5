/* The hash table, the string set and the histogram, against plain arrays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <math.h>

#include "lib/dict.h"
#include "lib/hash.h"
#include "lib/histogram.h"
#include "lib/u64map.h"

static uint64_t next_random(uint64_t *seed)
{
	return hash_u64(++*seed);
}

static void u64map_agrees_with_an_array(void **state)
{
	enum {
		KEYS = 700
	};
	__cleanup(u64map_free) struct u64map map = { 0 };
	uint64_t truth[KEYS] = { 0 }, seed = 1;
	size_t present = 0, walked = 0;

	for (int i = 0; i < 100000; i++) {
		uint64_t key = next_random(&seed) % KEYS, *found = u64map_find(&map, key);

		assert_int_equal(found ? *found : 0, truth[key]);
		present -= truth[key] != 0;
		if (next_random(&seed) % 2) {
			assert_int_equal(u64map_remove(&map, key), truth[key] != 0);
			truth[key] = 0;
		} else {
			truth[key] = next_random(&seed) | 1;
			assert_int_equal(u64map_set(&map, key, truth[key]), 0);
			present++;
		}
		assert_int_equal(map.count, present);
	}
	u64map_foreach(entry, &map) {
		assert_int_equal(entry->value, truth[entry->key]);
		walked++;
	}
	assert_int_equal(walked, present);
}

static void interned_strings_keep_their_id_and_place(void **state)
{
	__cleanup(intern_free) struct intern set = { 0 };
	const void *first;

	assert_int_equal(intern_add(&set, "", 0), 0);
	first = intern_data(&set, 0);
	for (int round = 0; round < 2; round++)
		for (uint32_t i = 1; i < 50000; i++)
			assert_int_equal(intern_add(&set, &i, sizeof(i)), i);
	assert_ptr_equal(intern_data(&set, 0), first);
	assert_int_equal(intern_find(&set, &(uint32_t){ 777 }, 4), 777);
	assert_int_equal(intern_find(&set, "absent", 6), -ENOENT);
}

static void a_truncated_set_is_as_it_was_and_takes_no_more_memory(void **state)
{
	__cleanup(intern_free) struct intern set = { 0 };
	const uint32_t kept = 1000, added = 20000;
	size_t bytes = 0;

	for (uint32_t i = 0; i < kept; i++)
		assert_int_equal(intern_add(&set, &i, sizeof(i)), i);
	for (uint32_t round = 1; round < 20; round++) {
		for (uint32_t i = 0; i < added; i++)
			assert_int_equal(intern_add(&set, &(uint32_t){ round * added + i }, 4),
					 kept + i);
		intern_truncate(&set, kept);
		bytes = bytes ?: intern_bytes(&set);
		assert_int_equal(intern_bytes(&set), bytes);
		assert_int_equal(intern_find(&set, &(uint32_t){ round * added }, 4), -ENOENT);
		for (uint32_t i = 0; i < kept; i++)
			assert_int_equal(intern_find(&set, &i, sizeof(i)), i);
	}
}

static void the_dictionary_holds_only_clean_text(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	static const char *const cases[][2] = {
		{ "a\nb\033[2J", "a\\x0ab\\x1b[2J" },
		{ "\xff\xc3", "\\xff\\xc3" },
		{ "\xc2\x9b", "\\xc2\\x9b" },	       /* An escape in one character. */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" }, /* A surrogate. */
		{ "caf\xc3\xa9 \xe6\x97\xa5", "caf\xc3\xa9 \xe6\x97\xa5" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(dict_string(dict, dict_add_string(dict, cases[i][0])),
				    cases[i][1]);
}

static void buckets_tile_all_durations(void **state)
{
	assert_int_equal(bucket_low(0), 0);
	assert_int_equal(bucket_of(UINT64_MAX), BUCKET_COUNT - 1);
	for (uint32_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
		assert_int_equal(bucket_of(bucket_low(bucket)), bucket);
		assert_int_equal(bucket_of(bucket_high(bucket)), bucket);
	}
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void check_merging(uint64_t seed)
{
	static const int percents[] = { 1, 50, 90, 99, 100 };
	__cleanup(histogram_free) struct histogram whole = { 0 }, merged = { 0 };
	struct histogram parts[5] = { 0 };
	uint64_t values[2000], sum = 0;
	size_t count = 1 + next_random(&seed) % ARRAY_SIZE(values);

	for (size_t i = 0; i < count; i++) {
		uint64_t ns = next_random(&seed) >> 24;
		struct histogram *part = &parts[next_random(&seed) % ARRAY_SIZE(parts)];

		ns >>= next_random(&seed) % 40;
		sum += values[i] = ns;
		assert_int_equal(histogram_add(&whole, bucket_of(ns), 1, ns, ns), 0);
		assert_int_equal(histogram_add(part, bucket_of(ns), 1, ns, ns), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		vec_foreach(it, &parts[i].buckets)
			assert_int_equal(histogram_add(&merged, it->bucket, it->count, it->sum_ns,
						       parts[i].max_ns),
					 0);
		histogram_free(&parts[i]);
	}
	qsort(values, count, sizeof(*values), by_value);
	assert_int_equal(merged.count, count);
	assert_int_equal(merged.sum_ns, sum);
	assert_int_equal(merged.max_ns, values[count - 1]);
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
		size_t rank = (count * (size_t)percents[i] + 99) / 100;
		double truth = (double)values[rank - 1];
		uint64_t estimate = histogram_quantile(&merged, percents[i] / 100.0);

		assert_int_equal(estimate, histogram_quantile(&whole, percents[i] / 100.0));
		assert_true(fabs((double)estimate - truth) <= truth * 0.016);
	}
}

static void merged_histograms_equal_the_whole(void **state)
{
	for (uint64_t seed = 0; seed < 200; seed++)
		check_merging(seed << 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(u64map_agrees_with_an_array),
		cmocka_unit_test(interned_strings_keep_their_id_and_place),
		cmocka_unit_test(a_truncated_set_is_as_it_was_and_takes_no_more_memory),
		cmocka_unit_test(the_dictionary_holds_only_clean_text),
		cmocka_unit_test(buckets_tile_all_durations),
		cmocka_unit_test(merged_histograms_equal_the_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
