/* A scan stops at the next interval once its query is cancelled or past a limit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/query/scan.h"
#include "tests/unit/support/stores.h"

#define INTERVALS 20
#define TROUBLE_AT 3

struct trial {
	struct query query;
	struct query_turns turns;
	struct query_limits limits;
	atomic_bool cancelled;
	void (*trouble)(struct trial *trial);
	int seen;
	struct error error;
};

static int count_interval(void *data, const struct interval *interval)
{
	struct trial *trial = data;

	if (++trial->seen == TROUBLE_AT && trial->trouble)
		trial->trouble(trial);
	return 0;
}

static int scan_with(struct trial *trial)
{
	struct config config = stores_config(getenv("TMPDIR"));
	json_auto_t *planted = json_pack("[{si si s[{ss}]}]", "start", -600, "repeat", INTERVALS,
					 "cpu", "stack", "main");
	struct scan scan = { .parts = PART_SAMPLES(SIGNAL_CPU),
			     .each = count_interval,
			     .data = trial };
	__cleanup(dict_freep) struct dict *dict = dict_new();
	int64_t now = clock_ns(CLOCK_REALTIME);
	struct query *query = &trial->query;
	struct store *store;
	int r;

	config.query.memory = 8 * MIB;
	config.query.timeout = NS_PER_HOUR;
	query_turns_init(&trial->turns, &config);
	assert_int_equal(
		limits_enter(&trial->limits, &trial->turns, &trial->cancelled, &trial->error), 0);
	*query = (struct query){ .until_ns = now, .dict = dict, .limits = &trial->limits };
	assert_int_equal(store_open(&config, &store, &trial->error), 0);
	assert_int_equal(stores_plant(store, planted, now, &trial->error), 0);
	query->history = &(struct history_reader){ 0 };
	assert_int_equal(history_open(query->history, store, NULL, &trial->error), 0);
	query->pool = pool_new(&trial->limits);
	r = query_scan(query, &scan, &trial->error);
	query_done(query);
	history_close(query->history);
	store_close(store);
	return r;
}

static void expect_stop(void (*trouble)(struct trial *), int code, const char *words)
{
	struct trial trial = { .trouble = trouble };

	assert_int_equal(scan_with(&trial), code);
	assert_int_equal(trial.seen, TROUBLE_AT);
	assert_non_null(strstr(trial.error.message, words));
}

static void an_untroubled_scan_reads_all(void **state)
{
	struct trial trial = { 0 };

	assert_int_equal(scan_with(&trial), 0);
	assert_int_equal(trial.seen, INTERVALS);
}

static void cancel(struct trial *trial)
{
	trial->cancelled = true;
}

static void a_cancelled_scan_stops(void **state)
{
	expect_stop(cancel, -ECANCELED, "cancelled");
}

static void run_late(struct trial *trial)
{
	trial->limits.deadline_ns = 0;
}

static void a_late_scan_stops(void **state)
{
	expect_stop(run_late, -ETIME, "'timeout'");
}

static void take_memory(struct trial *trial)
{
	for (int i = 0; i < 8; i++)
		pool_alloc(trial->query.pool, 1, MIB);
}

static void a_greedy_scan_stops(void **state)
{
	expect_stop(take_memory, -E2BIG, "8.00 MB");
}

static void one_query_at_a_time_is_large_and_small_ones_pass_it(void **state)
{
	struct config config = { .query = { .memory = 8 * MIB, .timeout = NS_PER_HOUR } };
	struct query_limits limits[3];
	atomic_bool cancelled = false;
	struct query_turns turns;
	struct error error;

	query_turns_init(&turns, &config);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		assert_int_equal(limits_enter(&limits[i], &turns, &cancelled, &error), 0);
		limits[i].charged = MIB;
	}
	limits[0].charged = 8 * MIB;
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		assert_int_equal(limits_check(&limits[i], &error), 0);

	limits[1].charged++;
	limits[1].deadline_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_MS;
	assert_int_equal(limits_check(&limits[1], &error), -ETIME);
	assert_non_null(strstr(error.message, "other large queries"));

	limits_leave(&limits[0]);
	limits[2].charged = 8 * MIB;
	assert_int_equal(limits_check(&limits[2], &error), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_untroubled_scan_reads_all),
		cmocka_unit_test(a_cancelled_scan_stops),
		cmocka_unit_test(a_late_scan_stops),
		cmocka_unit_test(a_greedy_scan_stops),
		cmocka_unit_test(one_query_at_a_time_is_large_and_small_ones_pass_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
