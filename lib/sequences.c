/* Bentley and Sedgewick's multikey quicksort. */
#include "lib/sequences.h"

#include "lib/hash.h"

/* A sequence that has ended comes before all that go on. */
static void load_keys(struct sequence *items, size_t count, uint32_t position,
		      const struct sequence_order *order)
{
	for (struct sequence *it = items; it < items + count; it++) {
		uint32_t number;

		it->key = it->id;
		if (position >= it->length)
			continue;
		number = it->numbers[order->from_end ? it->length - 1 - position : position];
		it->key = UINT64_C(1) << 32 | (order->ranks ? order->ranks[number] : number);
	}
}

static void swap(struct sequence *a, struct sequence *b)
{
	struct sequence first = *a;

	*a = *b;
	*b = first;
}

/*
 * The items are equal before `position`, and have the keys for it. The pivot is as good as random,
 * so the depth of the recursion grows only with the logarithm of the count.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort_from(struct sequence *items, size_t count, uint32_t position,
		      const struct sequence_order *order)
{
	while (count > 1) {
		uint64_t pivot = items[hash_u64(count + items->id) % count].key;
		size_t below = 0, above = count;

		for (size_t i = 0; i < above;) {
			if (items[i].key < pivot)
				swap(&items[i++], &items[below++]);
			else if (items[i].key > pivot)
				swap(&items[i], &items[--above]);
			else
				i++;
		}
		sort_from(items, below, position, order);
		sort_from(items + above, count - above, position, order);
		items += below;
		count = above - below;
		load_keys(items, count, ++position, order);
	}
}

void sequences_sort(struct sequence *items, size_t count, struct sequence_order order)
{
	load_keys(items, count, 0, &order);
	sort_from(items, count, 0, &order);
}
