/* Freed memory goes back to the system. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/heap.h"

#define BLOCK_BYTES (64 * KIB)
#define BLOCKS 256

/* As when an interval closes in the middle of a large query. */
static void memory_that_was_in_use_at_one_tidying_goes_back_at_the_next(void **unused)
{
	void *blocks[BLOCKS + 1];
	uint64_t peak;

	if (!mallinfo2().arena) {
		print_message("a sanitizer has replaced the allocator\n");
		skip();
	}
	heap_configure(64 * MIB);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(memory_that_was_in_use_at_one_tidying_goes_back_at_the_next),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
