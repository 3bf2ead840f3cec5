/* How the table of sampled pages makes room, and when memory counts as growing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/collect/memory/table.h"
#include "include/bpf/growth.h"

#define SIZE 1024

static _Atomic uint64_t slots[SIZE];
static struct page_sample samples[SIZE];
static const struct page_table table = { slots, samples, SIZE };

/* Sample i has the stack i % stacks, and is the newer the higher i is. */
static void fill(size_t count, uint64_t stacks)
{
	for (size_t i = 0; i < count; i++) {
		slots[i] = PAGE_SLOT(i, 7, PAGE_HELD) | PAGE_COUNTED;
		samples[i] = (struct page_sample){
			.labels.pid = 7, .stack = i % stacks, .bytes = MIB << i % 5, .taken_ns = i
		};
	}
}

static uint64_t bytes_of(uint64_t stack)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < SIZE; i++)
		bytes += slots[i] && samples[i].stack == stack ? samples[i].bytes : 0;
	return bytes;
}

static size_t slots_taken(void)
{
	size_t count = 0;

	for (size_t i = 0; i < SIZE; i++)
		count += slots[i] != 0;
	return count;
}

static void joining_samples_keeps_the_total_of_each_stack(void **state)
{
	uint64_t random_state = 1, before[3];

	fill(SIZE, ARRAY_SIZE(before));
	for (size_t stack = 0; stack < ARRAY_SIZE(before); stack++)
		before[stack] = bytes_of(stack);
	assert_int_equal(page_table_thin(&table, &random_state), 0);
	assert_in_range(slots_taken(), SIZE / 16, SIZE / 4);
	for (size_t stack = 0; stack < ARRAY_SIZE(before); stack++)
		assert_int_equal(bytes_of(stack), before[stack]);
}

static void the_oldest_are_forgotten_if_no_two_have_one_stack(void **state)
{
	uint64_t random_state = 1;

	fill(SIZE, SIZE);
	slots[0] &= ~PAGE_COUNTED; /* Its gain would never be stored. */
	assert_int_equal(page_table_thin(&table, &random_state), SIZE * 5 / 8 - 1);
	assert_true(slots[0] && !slots[1] && slots[SIZE - 1]);
}

static void a_steady_leak_is_always_expected_to_go_on(void **state)
{
	for (uint64_t bytes_a_second = 8 * KIB; bytes_a_second <= 512 * MIB; bytes_a_second *= 4) {
		struct growth_mark mark = { 0 };
		uint64_t until_ns = 0;

		for (uint64_t bytes = 0; bytes < 100 * MIB; bytes += 256 * KIB) {
			uint64_t now = bytes * NS_PER_SEC / bytes_a_second;
			uint64_t expected_ns = growth_note(&mark, bytes, now);

			assert_true(bytes <= MIB || now < until_ns);
			until_ns = MAX(until_ns, now + expected_ns);
		}
	}
}

static void memory_that_is_freed_and_used_again_is_growth_only_after_a_while(void **state)
{
	struct growth_mark mark = { .bytes = 100 * MIB };
	uint64_t second = 0;

	for (; second < 300; second++)
		assert_false(growth_note(&mark, second % 11 * 10 * MIB, second * NS_PER_SEC));
	for (; second < 365; second++)
		assert_false(growth_note(&mark, 10 * MIB, second * NS_PER_SEC));
	assert_true(growth_note(&mark, 12 * MIB, second * NS_PER_SEC));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(joining_samples_keeps_the_total_of_each_stack),
		cmocka_unit_test(the_oldest_are_forgotten_if_no_two_have_one_stack),
		cmocka_unit_test(a_steady_leak_is_always_expected_to_go_on),
		cmocka_unit_test(memory_that_is_freed_and_used_again_is_growth_only_after_a_while),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
