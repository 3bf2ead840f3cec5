/* Whatever page of a store is damaged, all that was not on it is carried into the new store. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "lib/hash.h"
#include "tests/unit/support/store_checks.h"

#define RAW_INTERVALS 150
#define END_NS (EPOCH_NS + RAW_INTERVALS * (10 * NS_PER_SEC))

/* Each interval has one sample of a function of its own, and the first has a large blob too. */
static struct config some_history(struct store **ret_open)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__autofree char *rows = calloc(1, 256 * KIB);
	char *end = rows;

	for (uint64_t i = 0; i < 1500; i++)
		end += sprintf(end, "%s{'stack': 'big.so!f%" PRIx64 "', 'ns': %" PRIu64 "}",
			       i ? ", " : "", hash_u64(i), hash_u64(i) >> 20);
	for (int i = 0; i < RAW_INTERVALS; i++)
		must_plant(
			store,
			"[{'start': %d, 'cpu': [{'stack': 'main;lib%d.so!work%d'}], 'locks': [%s]}]",
			10 * i, i, i, i ? "" : rows);
	must_settle(store, END_NS);
	if (ret_open)
		*ret_open = store;
	else
		store_close(store);
	return config;
}

static struct config copy_with_damage(const struct config *config, int64_t page)
{
	struct config copy = fresh_config();
	char command[PATH_MAX + 160];

	snprintf(command, sizeof(command),
		 "cp '%s'/profd.db* .; yes | dd of=profd.db bs=4096 seek=%" PRId64
		 " count=1 iflag=fullblock conv=notrunc status=none",
		 config->state_dir, page - 1);
	free(must_shell(&copy, command));
	return copy;
}

static struct store_reading read_finest(struct store *store)
{
	return must_read(store, (struct scan){ .until_ns = END_NS,
					       .parts = ALL_PARTS,
					       .detail = DETAIL_FUNCTIONS,
					       .step_ns = 1 });
}

static int64_t count_of(const struct store_reading *reading, const char *text)
{
	int64_t count = 0;

	for (const char *at = reading->text; (at = strstr(at, text)); at++)
		count++;
	return count;
}

/* The store goes on: new names are right, and it sums and expires without more damage. */
static void check_goes_on(struct store *store, const struct config *config)
{
	__reading later = { 0 };

	must_plant(store,
		   "[{'start': 5000, 'cpu': [{'stack': 'main;big.so!later'}]}, {'start': 9000}]");
	must_settle(store, END_NS);
	later = must_read(store, (struct scan){ .since_ns = EPOCH_NS + 5000 * NS_PER_SEC,
						.parts = 1,
						.detail = DETAIL_FUNCTIONS });
	assert_has_line(&later, "cpu main;later: 1 10000000 0");
	assert_null(strstr(later.text, "damage"));
	assert_null(later.scan.damage);
	must_plant(store, "[{'start': 9000000}]");
	must_settle(store, EPOCH_NS + 9000010 * NS_PER_SEC);
	assert_int_equal(
		must_sql(config,
			 "SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM names)"),
		1);
	free(must_shell(
		config,
		"test ! -L profd.db.salvage; test $(ls | grep -c 'damaged.*[0-9]$') -le 1"));
}

static void any_one_damaged_page_costs_only_the_rows_that_were_on_it(void **state)
{
	struct store *store;
	struct config sound = some_history(&store);
	__reading truth = read_finest(store);
	int interior = 0, with_loss = 0;

	store_close(store);
	for (int64_t page = must_sql(&sound, "PRAGMA page_count"); page > 0; page--) {
		/* Other pages hold no history, or only lead to it. */
		int64_t rows = must_sql(
			&sound,
			"SELECT max(ncell, 1) FROM dbstat WHERE pageno = %" PRId64
			" AND name IN ('intervals', 'blobs', 'names', 'objects') AND (pagetype != 'internal' OR name = 'intervals')",
			page);
		struct config config = copy_with_damage(&sound, page);
		__reading all = { 0 };

		interior += (int)must_sql(&sound,
					  "SELECT count(*) FROM dbstat WHERE pageno = %" PRId64
					  " AND pagetype = 'internal'",
					  page);
		store = must_open(&config);
		must_settle(store, END_NS);
		all = read_finest(store);
		if (!rows)
			assert_string_equal(all.text, truth.text);
		assert_true(count_of(&all, ";work") >= RAW_INTERVALS - rows);
		if (!streq(all.text, truth.text) && !strstr(all.text, "damage") && !all.scan.damage)
			fail_msg("page %" PRId64 " changed the answer, and nothing says so", page);
		with_loss += !streq(all.text, truth.text);
		check_goes_on(store, &config);
		store_close(store);
	}
	assert_true(interior >= 4 && with_loss >= 4);
}

static void lost_intervals_that_no_level_has_are_noted_where_they_are_missing(void **state)
{
	struct config sound = some_history(NULL), config;
	__reading all = { 0 };
	__reading before = { 0 };
	struct store *store;

	must_sql(&sound, "DELETE FROM intervals WHERE level > 0");
	config = copy_with_damage(
		&sound,
		must_sql(&sound,
			 "SELECT pageno FROM dbstat WHERE name = 'intervals' AND path = '/001/'"));
	store = must_open(&config);
	must_settle(store, END_NS);
	all = read_finest(store);
	assert_in_range(all.intervals, 1, RAW_INTERVALS - 10);
	assert_non_null(strstr(all.scan.damage, "may be history that was lost"));
	before = must_read(store, (struct scan){ .until_ns = EPOCH_NS + NS_PER_MIN });
	assert_null(strstr(before.text, "damage"));
	assert_null(before.scan.damage);
	/* A window that lies wholly inside the gap has no interval to carry the note. */
	for (int64_t at_ns = EPOCH_NS; at_ns < END_NS; at_ns += 10 * NS_PER_SEC) {
		__reading one = must_read(
			store, (struct scan){ .since_ns = at_ns, .until_ns = at_ns + NS_PER_SEC });

		assert_int_equal(one.scan.damage != NULL, one.intervals == 0);
	}
	store_close(store);
}

static void what_is_only_in_the_log_is_salvaged_too(void **state)
{
	struct store *store;
	struct config sound = some_history(&store), config;
	__reading all = { 0 };

	must_plant(store, "[{'start': 1500, 'cpu': [{'stack': 'in_the_log'}]}]");
	config = copy_with_damage(
		&sound,
		must_sql(&sound, "SELECT rootpage FROM sqlite_schema WHERE name = 'formats'"));
	store_close(store);
	store = must_open(&config);
	must_settle(store, END_NS);
	assert_string_not_equal(store->set_aside, "");
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&all, "cpu in_the_log: 1 10000000 0");
	assert_int_equal(count_of(&all, "cpu work"), RAW_INTERVALS);
	store_close(store);
}

static void writes_go_on_during_a_salvage_and_a_restart_takes_it_up(void **state)
{
	struct generator generator = { 1, 4, 5, 99, 10 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct config sound = fresh_config(), config;
	struct store *store = must_open(&sound);
	struct scan old = { .until_ns = EPOCH_NS + 3 * NS_PER_MIN, .parts = ALL_PARTS };
	__reading truth = { 0 };
	__reading during = { 0 };
	__reading after = { 0 };

	must_generate(store, &generator, old.until_ns);
	truth = must_read(store, old);
	store_close(store);
	config = copy_with_damage(&sound, 1);
	store = must_open(&config);
	assert_int_equal(store_maintain(store, EPOCH_NS, &(struct error){ 0 }), 1);
	must_plant(store, "[{'start': 9000, 'cpu': [{'stack': 'meanwhile'}]}]");
	during = must_read(store, (struct scan){ .parts = 1 });
	assert_int_equal(during.intervals, 1);
	assert_has_line(&during, "cpu meanwhile: 1 10000000 0");
	assert_non_null(strstr(during.scan.damage, "until profd has recovered it"));
	store_close(store);

	store = must_open(&config);
	while (store->salvaging)
		assert_true(store_maintain(store, EPOCH_NS, &(struct error){ 0 }) >= 0);
	after = must_read(store, old);
	assert_string_equal(after.text, truth.text);
	store_close(store);
}

static void a_store_of_version_1_is_salvaged(void **state)
{
	struct config sound = released_store("v1"), config = copy_with_damage(&sound, 1);
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_settle(store, EPOCH_NS);
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&all, "cpu pid=7 comm=app context=user work: 9750 97500000000 0");
	store_close(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_one_damaged_page_costs_only_the_rows_that_were_on_it),
		cmocka_unit_test(lost_intervals_that_no_level_has_are_noted_where_they_are_missing),
		cmocka_unit_test(what_is_only_in_the_log_is_salvaged_too),
		cmocka_unit_test(writes_go_on_during_a_salvage_and_a_restart_takes_it_up),
		cmocka_unit_test(a_store_of_version_1_is_salvaged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
