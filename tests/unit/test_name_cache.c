/* The cache of the names of managed frames. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/symbols/runtimes/confined/runtime.h"
#include "daemon/symbols/runtimes/name_cache.h"

static void turn_generation(struct name_cache *cache)
{
	cache->newer_since_ns -= NS_PER_HOUR;
	name_cache_age(cache);
}

static void a_name_that_was_just_seen_outlives_its_generation(void **state)
{
	__cleanup(name_cache_free) struct name_cache cache = { .limit = MIB };
	static struct reader_answer answer = { .found = true };
	struct source_frame frames[INLINED_MAX];

	answer_add(&answer, "Cart.total", "cart.py", 7);
	name_cache_add(&cache, 1, &answer);
	name_cache_add(&cache, 2, &answer);
	turn_generation(&cache);
	assert_true(name_cache_has(&cache, 1));
	turn_generation(&cache);

	assert_int_equal(name_cache_get(&cache, 2, frames), -ENOENT);
	assert_int_equal(name_cache_get(&cache, 1, frames), 1);
	assert_string_equal(frames[0].name, "Cart.total");
	assert_int_equal(frames[0].line, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_that_was_just_seen_outlives_its_generation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
