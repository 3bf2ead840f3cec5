/* Queries can be called from C, one after another, and their memory is counted and given back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/query/diff.h"
#include "daemon/query/latency/latency.h"
#include "daemon/query/timeline.h"
#include "tests/unit/support/stores.h"

static struct query_turns turns = { .memory = 8 * MIB };
static atomic_bool cancelled;
static struct query_limits limits = { &turns, &cancelled, INT64_MAX, .large = true };

static void a_change_that_diff_finds_can_be_followed_into_other_queries(void **state)
{
	json_auto_t *planted = json_loads(
		"[{\"start\": -200, \"repeat\": 10,"
		"  \"timings\": [{\"probe\": \"fsync\", \"ns\": 1000000, \"count\": 50}]},"
		" {\"repeat\": 10,"
		"  \"timings\": [{\"probe\": \"fsync\", \"ns\": 80000000, \"count\": 50}]}]",
		0, NULL);
	struct config config = stores_config(getenv("TMPDIR"));
	int64_t now = clock_ns(CLOCK_REALTIME);
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct history_reader history = { 0 };
	struct query query = { .since_ns = now - 100 * NS_PER_SEC,
			       .until_ns = now,
			       .dict = dict,
			       .history = &history,
			       .limits = &limits,
			       .pool = pool_new(&limits) };
	struct timeline timeline;
	struct latency latency;
	struct query before;
	struct store *store;
	struct error error;
	struct diff diff;
	const char *call;

	assert_int_equal(store_open(&config, &store, &error), 0);
	assert_int_equal(stores_plant(store, planted, now, &error), 0);
	assert_int_equal(history_open(&history, store, NULL, &error), 0);
	assert_int_equal(query_derive(&query, &before), 0);
	before.until_ns = query.since_ns;
	before.since_ns = query.since_ns - NS_PER_HOUR;

	assert_int_equal(query_diff(&query, &before, &(struct diff_request){ .overview = true },
				    &diff, &error),
			 0);
	assert_int_equal(diff.changes.count, 1);
	call = dict_string(dict, diff.changes.items[0].name);
	assert_int_equal(
		query_latency(&before, &(struct latency_request){ .name = call }, &latency, &error),
		0);
	assert_int_equal(latency_probe(&latency)->stats.histogram.sum_ns, 500 * NS_PER_MS);
	assert_int_equal(query_timeline(&query, &(struct timeline_request){ .call = call },
					&timeline, &error),
			 0);
	assert_int_equal(timeline.total.value, 40 * NS_PER_SEC);
	assert_int_equal(query.seen.observed_ns, 100 * NS_PER_SEC);

	query_done(&before);
	query_done(&query);
	assert_int_equal(limits.charged, 0);
	history_close(&history);
	store_close(store);
}

static void a_table_finds_its_rows_until_the_limit_stops_it(void **state)
{
	struct query_limits own = { &turns, .large = true };
	struct pool *pool = pool_new(&own);
	struct tallies tallies = { 0 };
	uint32_t count = 0;

	while (tallies_add(pool, &tallies, count, 7, count) == 0)
		count++;
	assert_int_equal(own.refusal, -E2BIG);
	assert_in_range(count * sizeof(struct tally), 2 * MIB, 8 * MIB);
	for (uint32_t name = 0; name < count; name += 97)
		assert_int_equal(table_get(&tallies.list, (struct tally_key){ name, 7 })->value,
				 name);
	assert_null(table_get(&tallies.list, (struct tally_key){ 1, 8 }));
	pool_free(pool);
	assert_int_equal(own.charged, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_change_that_diff_finds_can_be_followed_into_other_queries),
		cmocka_unit_test(a_table_finds_its_rows_until_the_limit_stops_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
