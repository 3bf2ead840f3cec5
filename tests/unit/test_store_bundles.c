/* Idle intervals that are written together: they take little room, and nothing else changes. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "lib/file.h"
#include "lib/hash.h"
#include "lib/text.h"
#include "tests/unit/support/planted.h"
#include "tests/unit/support/store_checks.h"

#define INTERVAL_NS (30 * NS_PER_SEC)
#define HOUR 120 /* Intervals. */

static uint32_t sleepers = 40;
static const struct scan finest = { .parts = ALL_TABLES, .detail = DETAIL_OFFSETS, .step_ns = 1 };

static uint64_t noise(uint64_t seed, uint64_t field, int bits)
{
	return hash_u64(hash_u64(seed) + field) >> (64 - bits);
}

static void add_sleeper(struct interval *it, uint32_t pid, int64_t jitter_ns)
{
	struct dict *dict = it->dict;
	struct labels labels = { .value = {
					 [LABEL_PID] = dict_add_format(dict, "%u", pid),
					 [LABEL_COMM] = dict_add_string(dict, "sleep"),
					 [LABEL_CGROUP] = dict_add_string(dict, "/system.slice"),
				 } };
	struct process process = {
		.labels = dict_add_labels(dict, &labels),
		.pid = pid,
		.started_ns = EPOCH_NS - (int64_t)noise(pid, 0, 32) + jitter_ns,
		.value[PROCESS_ANON_BYTES] = noise(pid, 1, 12) << 12,
	};

	vec_push(&it->processes, process);
	vec_push(&it->samples[SIGNAL_WAITS],
		 (struct sample){ process.labels, planted_stack(dict, "main;libc.so.6!pause+0x10"),
				  1, it->duration_ns, 0 });
}

/* Processes that sleep, on a machine whose counters are never twice the same. */
static struct interval *idle_interval(int64_t index)
{
	static const char *const probes[] = { "ext4_sync_file", "block_io", "mm_compaction",
					      "mm_vmscan_direct_reclaim" };
	json_auto_t *json = json_pack("{si s[{ss}] s[{ss}]}", "duration", 30, "disks", "name",
				      "vda", "filesystems", "name", "/");
	struct interval *it = planted_interval(json, EPOCH_NS, EPOCH_NS + index * INTERVAL_NS);

	it->duration_ns += noise(index, 0, 20);
	for (int field = 0; field < MACHINE_FIELD_COUNT; field += 2)
		it->machine.value[field] = noise(index, field, 24);
	for (int field = 0; field < 4; field++) {
		it->devices[DEVICE_DISK].items->value[field] = noise(index, 100 + field, 16);
		it->devices[DEVICE_FILESYSTEM].items->value[field] = noise(index, 200 + field, 16);
		interval_count(it, COUNTER_PROBE, probes[field], "watched_ns", it->duration_ns);
		interval_count(it, COUNTER_COST, probes[field], "", noise(index, 300 + field, 22));
	}
	for (uint32_t i = 0; i < sleepers; i++)
		add_sleeper(it, 1000 + 7 * i, (int64_t)noise(index, 1, 8));
	return it;
}

struct source {
	int64_t first;
	struct interval *lent;
};

static int fetch(void *data, size_t index, const struct interval **ret)
{
	struct source *source = data;

	interval_free(source->lent);
	*ret = source->lent = idle_interval(source->first + (int64_t)index);
	return 0;
}

/* Writes intervals, so many at a time, and tidies after each write. */
static void write_idle(struct store *store, int64_t first, int64_t end, int64_t at_a_time)
{
	for (; first < end; first += at_a_time) {
		int64_t now_ns = EPOCH_NS + (first + at_a_time) * INTERVAL_NS;
		struct source source = { .first = first };

		assert_int_equal(store_write_and_tidy(store, fetch, &source, (size_t)at_a_time,
						      now_ns, &(struct error){ 0 }),
				 0);
		interval_free(source.lent);
		must_settle(store, now_ns);
	}
}

/* The store must read as one does that got the intervals singly, and so has no bundles. */
static void assert_reads_as_unbundled(struct store *store, int64_t first, int64_t end,
				      struct scan scan)
{
	struct config config = fresh_config();
	struct store *plain = must_open(&config);
	__reading found = must_read(store, scan);
	__reading expected = { 0 };

	write_idle(plain, first, end, 1);
	expected = must_read(plain, scan);
	assert_int_equal(found.intervals, expected.intervals);
	assert_int_equal(found.duration_ns, expected.duration_ns);
	assert_string_equal(found.text, expected.text);
	store_close(plain);
}

static void bundles_read_the_same_at_every_level(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct scan scan = finest;

	write_idle(store, 0, 90, 90);
	/* Singly, these 138 intervals would have over 900. */
	assert_in_range(must_sql(&config, "SELECT count(*) FROM blobs"), 3, 40);
	assert_in_range(
		must_sql(
			&config,
			"SELECT 100 * sum(bytes) / (SELECT sum(length(data)) FROM blobs) FROM intervals"),
		100, 101);
	scan.detail = DETAIL_FUNCTIONS;
	for (int level = 0; level < 3; level++) {
		scan.step_ns = MAX(levels[level].span_ns, 1);
		assert_reads_as_unbundled(store, 0, 90, scan);
	}
	store_close(store);
}

static int check_start_times(void *data, const struct interval *interval)
{
	__cleanup(interval_freep) struct interval *written =
		idle_interval((interval->start_ns - EPOCH_NS) / INTERVAL_NS);

	assert_int_equal(interval->processes.count, sleepers);
	for (size_t i = 0; i < sleepers; i++)
		assert_int_equal(interval->processes.items[i].started_ns,
				 written->processes.items[i].started_ns);
	++*(int *)data;
	return 0;
}

static void times_come_back_exactly(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct store_reader *reader;
	struct error error;
	int seen = 0;
	struct scan scan = { 0,
			     INT64_MAX,
			     PART_PROCESSES,
			     .step_ns = 1,
			     .dict = dict,
			     .each = check_start_times,
			     .data = &seen };

	write_idle(store, 0, 8, 8);
	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	assert_int_equal(store_scan(reader, &scan, &error), 0);
	assert_int_equal(seen, 8);
	store_reader_close(reader);
	store_close(store);
}

static int count_blob(void *count, struct cursor plain)
{
	++*(int *)count;
	return 0;
}

/* How many blobs a file holds for the interval that ends at a time in another. */
static int blobs_of(const struct config *config, const struct config *listed_in, int64_t end_ns)
{
	int64_t id =
		must_sql(listed_in,
			 "SELECT id FROM intervals WHERE level = 0 AND end_ns = %" PRId64, end_ns);
	struct blob_owner owner = { .first_id = id * BLOBS_PER_ID,
				    .last_id = (id + 1) * BLOBS_PER_ID - 1 };
	char path[PATH_MAX + 16];
	struct catalog *catalog;
	int count = 0;

	snprintf(path, sizeof(path), "%s/profd.db", config->state_dir);
	assert_int_equal(catalog_open(path, DB_READ, &catalog), 0);
	assert_true(blobs_walk(&catalog->blobs, &owner, count_blob, &count) >= 0);
	catalog_close(catalog, false);
	return count;
}

static void a_snapshot_is_bundled_too_and_has_nothing_from_outside_its_window(void **state)
{
	const int64_t since_ns = EPOCH_NS + 16 * INTERVAL_NS;
	struct config config = fresh_config(), copy;
	struct store *store = must_open(&config);

	write_idle(store, 0, 90, 90);
	copy = must_snapshot(store, (struct snapshot_request){ since_ns, .until_ns = INT64_MAX },
			     0);
	assert_true(blobs_of(&config, &config, since_ns) > 0);
	assert_int_equal(blobs_of(&copy, &config, since_ns), 0);
	assert_true(must_sql(&copy, "SELECT sum(length(data)) FROM blobs") <
		    must_sql(&config, "SELECT sum(length(data)) FROM blobs") * 5 / 4);
	store_close(store);
	store = must_open(&copy);
	assert_reads_as_unbundled(store, 16, 90, finest);
	store_close(store);
}

static int count_interval(void *count, const struct interval *interval)
{
	++*(int *)count;
	return 0;
}

/* Such a file is untrusted, so it may unpack only to so many times its size. */
static void a_snapshot_of_many_sleepers_is_not_taken_for_a_bomb(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct config config = fresh_config(), copy;
	struct store *store = must_open(&config);
	struct store_reader *reader;
	struct scan scan = finest;
	struct error error;
	int seen = 0;

	sleepers = 400;
	write_idle(store, 0, 20 * HOUR, HOUR);
	sleepers = 40;
	copy = must_snapshot(store, (struct snapshot_request){ .until_ns = INT64_MAX }, 0);
	store_close(store);
	store = must_open(&copy);
	scan.until_ns = INT64_MAX;
	scan.dict = dict;
	scan.each = count_interval;
	scan.data = &seen;
	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	assert_int_equal(store_scan(reader, &scan, &error), 0);
	assert_true(seen >= 6 * HOUR);
	store_reader_close(reader);
	store_close(store);
}

static void a_members_snapshot_has_no_kernel_log_from_a_bundle(void **state)
{
	struct config config = fresh_config(), for_root, for_member;
	struct store *store = must_open(&config);
	struct interval *list[8];
	int64_t end_ns;

	for (int64_t i = 0; i < 8; i++)
		list[i] = idle_interval(i);
	end_ns = list[3]->end_ns;
	vec_push(&list[3]->kernel_log,
		 (struct kernel_log_line){ .text = dict_add_string(list[3]->dict, "oops"),
					   .count = 1 });
	assert_int_equal(store_write(store, list, 8, &(struct error){ 0 }), 0);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM blobs"), 1);
	for_root = must_snapshot(
		store,
		(struct snapshot_request){ .until_ns = INT64_MAX, .may_have_addresses = true }, 0);
	for_member = must_snapshot(store, (struct snapshot_request){ .until_ns = INT64_MAX }, 0);
	assert_int_equal(blobs_of(&for_member, &config, end_ns),
			 blobs_of(&for_root, &config, end_ns) - 1);
	for (int64_t i = 0; i < 8; i++)
		interval_free(list[i]);
	store_close(store);
}

static void a_bundle_lasts_until_its_last_interval_expires(void **state)
{
	struct config config = fresh_config();
	struct store *store;

	config.retention = 5 * NS_PER_MIN; /* Too short for any roll-up. */
	store = must_open(&config);
	write_idle(store, 0, 30, 30);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM blobs"), 1);
	assert_reads_as_unbundled(store, 20, 30, finest);
	must_settle(store, EPOCH_NS + NS_PER_DAY);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM blobs"), 0);
	store_close(store);
}

/* The end of the bundle may be kept too, or may expire while its start is kept. */
static void what_is_kept_for_an_incident_outlasts_its_bundle(void **state)
{
	for (int64_t end = 21; end <= 41; end += 20) {
		struct interval *list[41];
		struct config config = fresh_config();
		__reading before = { 0 };
		__reading after = { 0 };
		struct scan scan = finest;
		struct store *store;

		config.incidents.keep = 10;
		store = must_open(&config);
		for (int64_t i = 0; i < end; i++)
			list[i] = idle_interval(i);
		vec_push(&list[20]->symptoms, (struct symptom){ .state = INCIDENT_RAISED,
								.since_ns = list[20]->start_ns });
		assert_int_equal(store_write(store, list, (size_t)end, &(struct error){ 0 }), 0);
		assert_int_equal(must_sql(&config, "SELECT count(*) FROM blobs"), 1);
		scan.since_ns = list[20]->start_ns - INCIDENT_LEAD_NS;
		scan.until_ns = list[20]->end_ns;
		before = must_read(store, scan);
		must_settle(store, EPOCH_NS + 15 * NS_PER_DAY);
		after = must_read(store, finest);
		assert_int_equal(after.intervals, before.intervals);
		assert_string_equal(after.text, before.text);
		assert_int_equal(
			must_sql(
				&config,
				"SELECT sum(bytes) - (SELECT sum(length(data)) FROM blobs) FROM intervals"),
			0);
		for (int64_t i = 0; i < end; i++)
			interval_free(list[i]);
		store_close(store);
	}
}

static void a_damaged_or_missing_bundle_is_a_loss_of_its_own_intervals(void **state)
{
	static const char *const harms[] = { "UPDATE blobs SET data = substr(data, 1, 99)",
					     "DELETE FROM blobs" };

	for (size_t i = 0; i < ARRAY_SIZE(harms); i++) {
		struct config config = fresh_config();
		struct store *store;
		__reading all = { 0 };

		config.retention = 7 * NS_PER_MIN;
		store = must_open(&config);
		write_idle(store, 0, 10, 5);
		must_sql(&config, "%s WHERE id = (SELECT min(id) FROM blobs)", harms[i]);
		all = must_read(store, (struct scan){ .parts = PART_SAMPLES(SIGNAL_WAITS) });
		/* Each of five intervals lacks its waits, its machine and its counters. */
		assert_has_line(&all, "counter 0 daemon/" LOSS_DAMAGED ": 15 0 0");
		assert_non_null(
			strstr(all.text, "pid=1000 comm=sleep cgroup=/system.slice pause: 5 "));
		store_close(store);
	}
}

/* The intervals that come next get the ids of the lost ones. */
static void the_salvage_keeps_a_bundle_whose_last_intervals_are_lost(void **state)
{
	struct config config = fresh_config();
	struct store *store;

	config.retention = 7 * NS_PER_MIN;
	store = must_open(&config);
	write_idle(store, 0, 10, 10);
	store_close(store);
	must_sql(&config, "DELETE FROM intervals WHERE start_ns >= %" PRId64,
		 EPOCH_NS + 6 * INTERVAL_NS);
	must_sql(&config, "DELETE FROM marks");
	free(must_shell(&config, "yes | dd of=profd.db count=1 conv=notrunc status=none"));
	store = must_open(&config);
	assert_string_not_equal(store->set_aside, "");
	must_settle(store, EPOCH_NS);
	assert_reads_as_unbundled(store, 0, 6, finest);
	write_idle(store, 6, 14, 4);
	assert_reads_as_unbundled(store, 0, 14, finest);
	must_settle(store, EPOCH_NS + NS_PER_DAY);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM blobs"), 0);
	store_close(store);
}

/* What write() was given. The kernel dirties a few pages more, in SQLite's index of its log. */
static uint64_t written_bytes(void)
{
	__autofree char *text = NULL;

	assert_int_equal(file_read("/proc/self/io", KIB, &text, NULL), 0);
	return number_after(text, "wchar:");
}

/* The ten hours include two checkpoints. */
static void hourly_writes_come_to_under_five_megabytes_a_day(void **state)
{
	struct config config = fresh_config();
	struct store *store;
	uint64_t before;

	config.store = 64 * MIB;
	store = must_open(&config);
	write_idle(store, 0, 1, 1);
	before = written_bytes();
	write_idle(store, 1, 1 + 10 * HOUR, HOUR);
	assert_in_range((written_bytes() - before) * 24 / 10, MIB, 9 * MIB / 2);
	assert_true(db_size(config.state_dir, "/profd.db-wal") < 512 * KIB);
	store_close(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bundles_read_the_same_at_every_level),
		cmocka_unit_test(times_come_back_exactly),
		cmocka_unit_test(a_snapshot_is_bundled_too_and_has_nothing_from_outside_its_window),
		cmocka_unit_test(a_snapshot_of_many_sleepers_is_not_taken_for_a_bomb),
		cmocka_unit_test(a_members_snapshot_has_no_kernel_log_from_a_bundle),
		cmocka_unit_test(a_bundle_lasts_until_its_last_interval_expires),
		cmocka_unit_test(what_is_kept_for_an_incident_outlasts_its_bundle),
		cmocka_unit_test(a_damaged_or_missing_bundle_is_a_loss_of_its_own_intervals),
		cmocka_unit_test(the_salvage_keeps_a_bundle_whose_last_intervals_are_lost),
		cmocka_unit_test(hourly_writes_come_to_under_five_megabytes_a_day),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
