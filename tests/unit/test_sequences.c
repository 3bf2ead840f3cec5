/* The sort of stacks, against the plain comparison. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/hash.h"
#include "lib/sequences.h"

#define COUNT 3000
#define LONGEST 6

static bool comes_before(const struct sequence *a, const struct sequence *b,
			 struct sequence_order order)
{
	for (uint32_t i = 0; i < a->length && i < b->length; i++) {
		uint32_t x = a->numbers[order.from_end ? a->length - 1 - i : i];
		uint32_t y = b->numbers[order.from_end ? b->length - 1 - i : i];

		if (x != y)
			return order.ranks ? order.ranks[x] < order.ranks[y] : x < y;
	}
	return a->length != b->length ? a->length < b->length : a->id < b->id;
}

/* With three numbers, many sequences are equal, empty or the start of another. */
static void check_sort(struct sequence_order order)
{
	static uint32_t numbers[COUNT + LONGEST];
	static struct sequence items[COUNT];

	for (uint32_t i = 0; i < COUNT; i++) {
		numbers[i] = (uint32_t)(hash_u64(i) % 3);
		items[i] = (struct sequence){ numbers + i, i % (LONGEST + 1), .id = i };
	}
	sequences_sort(items, COUNT, order);
	for (size_t i = 1; i < COUNT; i++)
		assert_true(comes_before(&items[i - 1], &items[i], order));
}

static void sequences_are_sorted_from_either_end_and_by_rank(void **state)
{
	check_sort((struct sequence_order){ .from_end = false });
	check_sort((struct sequence_order){ .from_end = true });
	check_sort((struct sequence_order){ .ranks = (const uint32_t[]){ 2, 0, 1 } });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sequences_are_sorted_from_either_end_and_by_rank),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
