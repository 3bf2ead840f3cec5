/* Freed memory goes back to the system. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/query/pool.h"
#include "lib/heap.h"

#define BLOCK_BYTES (64 * KIB)
#define BLOCKS 256

static void configure_heap(void)
{
	if (!mallinfo2().arena) {
		print_message("a sanitizer has replaced the allocator\n");
		skip();
	}
	heap_configure(64 * MIB);
}

/* As when an interval closes in the middle of a large query. */
static void memory_that_was_in_use_at_one_tidying_goes_back_at_the_next(void **unused)
{
	void *blocks[BLOCKS + 1];
	uint64_t peak;

	configure_heap();
	for (size_t i = 0; i <= BLOCKS; i++) {
		blocks[i] = malloc(BLOCK_BYTES);
		assert_non_null(blocks[i]);
		memset(blocks[i], 1, BLOCK_BYTES);
	}
	heap_tidy();
	peak = heap_resident_bytes();
	/* The last one keeps the heap from shrinking by itself. */
	for (size_t i = 0; i < BLOCKS; i++)
		free(blocks[i]);
	heap_tidy();
	assert_in_range(heap_resident_bytes(), 1, peak - BLOCKS * BLOCK_BYTES / 2);
	free(blocks[BLOCKS]);
}

/* It takes less than the heap would keep for intervals. */
static void a_querys_memory_goes_back_when_it_ends(void **unused)
{
	static const atomic_bool never;
	const size_t bytes = 3 * MIB;
	struct query_limits limits = { 0 };
	struct query_turns turns;
	struct pool *pool;
	uint64_t peak;

	configure_heap();
	heap_trim();
	query_turns_init(&turns, &(struct config){ .query.memory = 64 * MIB });
	assert_int_equal(limits_enter(&limits, &turns, &never, NULL), 0);
	pool = pool_new(&limits);
	for (size_t taken = 0; taken < bytes; taken += BLOCK_BYTES)
		memset(pool_alloc(pool, 1, BLOCK_BYTES), 1, BLOCK_BYTES);
	peak = heap_resident_bytes();
	pool_free(pool);
	limits_leave(&limits);
	assert_in_range(heap_resident_bytes(), 1, peak - bytes / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(memory_that_was_in_use_at_one_tidying_goes_back_at_the_next),
		cmocka_unit_test(a_querys_memory_goes_back_when_it_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
