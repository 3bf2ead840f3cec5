/* Roll-ups keep every total; scans pick the right levels; the limits hold. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "daemon/store/reduce.h"
#include "lib/hash.h"
#include "lib/u64map.h"
#include "tests/unit/support/store_checks.h"

#define SEEDS 4

static uint64_t draw(uint64_t *seed, uint64_t bound)
{
	return hash_u64(++*seed) % bound;
}

/* Sums that no roll-up may change, each under what readers always tell rows apart by. */
struct totals {
	struct u64map sums;
	struct dict *dict;
	label_mask by; /* One more label to tell CPU samples apart by, or 0. */
	bool leaves;   /* And their leaves. */
	int64_t start_ns, end_ns;
	size_t intervals;
	struct scan scan;
};

static void totals_free(struct totals *totals)
{
	u64map_free(&totals->sums);
}

#define __totals __cleanup(totals_free) struct totals

static uint64_t text_hash(const struct dict *dict, uint32_t string)
{
	return hash_bytes(dict_string(dict, string), strlen(dict_string(dict, string)));
}

static uint64_t key_of(const struct totals *totals, uint64_t part, uint32_t labels, label_mask more)
{
	label_mask mask =
		more | LABEL_BIT(LABEL_CONTEXT) | LABEL_BIT(LABEL_PROBE) | LABEL_BIT(LABEL_STATE);

	for (int label = 0; label < LABEL_COUNT; label++)
		if (mask >> label & 1)
			part = hash_u64(part) ^
			       text_hash(totals->dict,
					 dict_labels(totals->dict, labels)->value[label]);
	return part;
}

static void add(struct totals *totals, uint64_t key, uint64_t sum, uint64_t second_sum,
		uint64_t max)
{
	uint64_t *slot;

	*u64map_slot(&totals->sums, key) += sum;
	*u64map_slot(&totals->sums, key + 1) += second_sum;
	slot = u64map_slot(&totals->sums, key + 2);
	*slot = MAX(*slot, max);
}

static void add_timings(struct totals *totals, uint64_t part, const struct timing *rows,
			size_t count)
{
	for (const struct timing *row = rows; count--; row++) {
		uint64_t key = key_of(totals, part + row->bucket, row->labels, 0);

		add(totals, key, row->count, row->sum_ns, row->max_ns);
		add(totals, ~key, row->split_ns + row->on_cpu_ns, row->run_queue_ns, 0);
	}
}

static int add_interval(void *data, const struct interval *it)
{
	struct totals *totals = data;

	assert_true(it->start_ns >= totals->end_ns &&
		    it->duration_ns <= (uint64_t)(it->end_ns - it->start_ns));
	totals->start_ns = totals->intervals++ ? totals->start_ns : it->start_ns;
	totals->end_ns = it->end_ns;
	totals->dict = it->dict;
	add(totals, text_hash(it->dict, it->machine.boot_id) + it->machine.frequency * 8,
	    it->duration_ns, it->machine.value[MACHINE_BUSY_NS], it->machine.cpus);
	for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
		vec_foreach(row, &it->samples[signal]) {
			uint64_t key = key_of(totals, signal, row->labels, signal ? 0 : totals->by);
			size_t depth;
			uint32_t leaf = *dict_stack(it->dict, row->stack, &depth);

			add(totals,
			    key + (totals->leaves
					   ? text_hash(it->dict, dict_frame(it->dict, leaf)->symbol)
					   : 0),
			    row->count, row->value, row->max);
		}
	}
	add_timings(totals, 10000, it->timings.items, it->timings.count);
	add_timings(totals, 20000, it->lock_timings.items, it->lock_timings.count);
	vec_foreach(call, &it->calls)
		add(totals, key_of(totals, 30000, call->labels, 0), 0, 0, call->duration_ns);
	vec_foreach(account, &it->accounts)
		add(totals, key_of(totals, 40000, account->labels, LABEL_BIT(LABEL_CGROUP)),
		    account->value[ACCOUNT_CPU_NS], 0, account->value[ACCOUNT_MEMORY_BYTES]);
	vec_foreach(counter, &it->counters)
		add(totals,
		    hash_u64(text_hash(it->dict, counter->topic) + counter->kind) ^
			    text_hash(it->dict, counter->name),
		    counter->value, 0, 0);
	return 0;
}

static struct totals scan_totals(struct store *store, struct scan scan, bool leaves)
{
	__cleanup(store_reader_closep) struct store_reader *reader = NULL;
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct totals totals = { .by = scan.labels, .leaves = leaves, .scan = scan };
	struct error error;

	totals.scan.until_ns = scan.until_ns ?: INT64_MAX;
	totals.scan.parts = scan.parts ?: ALL_PARTS;
	totals.scan.dict = dict;
	totals.scan.each = add_interval;
	totals.scan.data = &totals;
	assert_int_equal(store_reader_open(store, &reader, &error), 0);
	assert_int_equal(store_scan(reader, &totals.scan, &error), 0);
	return totals;
}

static void assert_same_totals(const struct totals *a, const struct totals *b)
{
	assert_int_equal(a->sums.count, b->sums.count);
	u64map_foreach(entry, &a->sums) {
		const uint64_t *other = u64map_find(&b->sums, entry->key);

		assert_non_null(other);
		assert_int_equal(entry->value, *other);
	}
}

typedef VEC(struct interval *) history;

static void history_free(history *intervals)
{
	vec_foreach(interval, intervals)
		interval_free(*interval);
	vec_free(intervals);
}

/* What the intervals that were written add up to, inside a span. */
static struct totals true_totals(const history *intervals, const struct totals *like)
{
	struct totals totals = { .by = like->by, .leaves = like->leaves };

	vec_foreach(interval, intervals)
		if ((*interval)->start_ns >= like->start_ns && (*interval)->end_ns <= like->end_ns)
			add_interval(&totals, *interval);
	return totals;
}

static void write_next(struct store *store, struct generator *generator, history *intervals)
{
	struct interval *interval = generate_interval(generator);

	assert_int_equal(vec_push(intervals, interval), 0);
	assert_int_equal(store_write(store, &interval, 1, &(struct error){ 0 }), 0);
}

/* Days of intervals from milliseconds to minutes long, with gaps, reboots and changes of rate. */
static void write_random_history(struct store *store, uint64_t *seed, history *intervals)
{
	struct generator generator = { *seed,	 1, 3,
				       5,	 0, EPOCH_NS + (int64_t)draw(seed, NS_PER_DAY),
				       .boot = 0 };

	for (int i = 0; i < 150; i++) {
		generator.interval_ns =
			1 + (int64_t)draw(seed, draw(seed, 4) ? 40 * NS_PER_SEC : 5 * NS_PER_MS);
		if (!draw(seed, 6))
			generator.next_ns += (int64_t)draw(seed, draw(seed, 2) ? 10 * NS_PER_MIN
									       : 9 * NS_PER_HOUR);
		generator.boot += !draw(seed, 50);
		if (!draw(seed, 50))
			generator.frequency = 3 + (uint32_t)draw(seed, 6);
		write_next(store, &generator, intervals);
		/* Writes come between the steps of a roll-up, too. */
		for (uint64_t steps = draw(seed, 12); steps; steps--)
			assert_true(store_maintain(store, generator.next_ns,
						   &(struct error){ 0 }) >= 0);
	}
	must_settle(store, generator.next_ns);
}

static void check_window(struct store *store, const history *intervals, struct scan scan)
{
	__totals read = scan_totals(store, scan, false);
	__totals truth = true_totals(intervals, &read);

	assert_same_totals(&read, &truth);
	vec_foreach(it, intervals)
		if ((*it)->end_ns > scan.since_ns && (*it)->start_ns < scan.until_ns)
			assert_true((*it)->start_ns >= read.start_ns &&
				    (*it)->end_ns <= read.end_ns);
}

static void check_random_windows(struct store *store, uint64_t *seed, const history *intervals)
{
	static const int64_t steps[] = { 0, 0, 1, NS_PER_MIN, NS_PER_HOUR };

	for (int i = 0; i < 8; i++) {
		int64_t a = intervals->items[draw(seed, intervals->count)]->start_ns +
			    (int64_t)draw(seed, 2);
		int64_t b = intervals->items[draw(seed, intervals->count)]->end_ns -
			    (int64_t)draw(seed, 2);

		check_window(store, intervals,
			     (struct scan){ .since_ns = i ? MIN(a, b) : 0,
					    .until_ns = i ? MAX(a, b) + 1 : INT64_MAX,
					    .detail = (enum detail)draw(seed, 3),
					    .step_ns = steps[draw(seed, ARRAY_SIZE(steps))] });
	}
}

static void any_window_has_the_true_totals_whatever_levels_are_left(void **state)
{
	for (uint64_t round = 0; round < SEEDS; round++) {
		__cleanup(history_free) history intervals = { 0 };
		struct config config = fresh_config();
		struct store *store = must_open(&config);
		uint64_t seed = round << 32;

		write_random_history(store, &seed, &intervals);
		check_random_windows(store, &seed, &intervals);
		/* Each level loses some of what the next has summed. */
		for (int level = 0; level + 1 < LEVEL_COUNT; level++)
			must_sql(&config,
				 "DELETE FROM intervals WHERE level = %d AND end_ns <= %" PRId64
				 " AND end_ns <= (SELECT value FROM marks WHERE id = %d)",
				 level, intervals.items[draw(&seed, intervals.count)]->end_ns,
				 META_REACHED_NS + level + 1);
		check_random_windows(store, &seed, &intervals);
		assert_true(must_sql(&config, "SELECT count(*) FROM intervals WHERE level = 4") >
			    0);
		store_close(store);
	}
}

static uint64_t bytes_on_disk(struct store *store)
{
	return db_size(store->path, "") + db_size(store->path, "-wal") +
	       db_size(store->path, "-shm");
}

static void a_tiny_store_stays_in_its_limit_with_true_totals(void **state)
{
	__cleanup(history_free) history intervals = { 0 };
	struct generator generator = { 7, 2, 5, 49, 10 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct config config = fresh_config();
	__totals read = { 0 };
	__totals truth = { 0 };
	struct store *store;

	config.store = MIB;
	store = must_open(&config);
	for (int i = 0; i < 150; i++) {
		write_next(store, &generator, &intervals);
		must_settle(store, generator.next_ns);
		assert_in_range(bytes_on_disk(store), 1, MIB);
	}
	read = scan_totals(store, (struct scan){ .detail = DETAIL_FUNCTIONS }, false);
	truth = true_totals(&intervals, &read);
	assert_same_totals(&read, &truth);
	assert_int_equal(read.end_ns, generator.next_ns);
	assert_true(read.end_ns - read.start_ns >= 10 * NS_PER_MIN);
	assert_true(read.scan.stacks_folded && read.scan.offsets_gone);
	store_close(store);
}

static void a_lower_limit_really_shrinks_the_file(void **state)
{
	struct generator generator = { 1, 4, 5, 99, 10 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__totals before = { 0 };
	__totals after = { 0 };

	must_generate(store, &generator, EPOCH_NS + 5 * NS_PER_MIN);
	before = scan_totals(store, (struct scan){ 0 }, false);
	assert_true(bytes_on_disk(store) > 4 * MIB);
	config.store = 2 * MIB;
	store_reconfigure(store, &config);
	must_settle(store, generator.next_ns);
	assert_in_range(bytes_on_disk(store), MIB, 2 * MIB);
	after = scan_totals(store, (struct scan){ 0 }, false);
	assert_same_totals(&before, &after);

	config.retention = NS_PER_SEC;
	store_reconfigure(store, &config);
	must_settle(store, generator.next_ns + NS_PER_MIN);
	assert_in_range(bytes_on_disk(store), 1, 128 * KIB);
	store_close(store);
}

static void old_intervals_expire_and_younger_ones_do_not(void **state)
{
	struct config config = fresh_config();
	__reading all = { 0 };
	struct store *store;

	config.retention = 20 * NS_PER_MIN;
	store = must_open(&config);
	for (int minute = 0; minute < 60; minute++) {
		must_plant(store, "[{'start': %d, 'repeat': 2, 'duration': 30}]", 60 * minute);
		must_settle(store, EPOCH_NS + (minute + 1) * NS_PER_MIN);
	}
	all = must_read(store, (struct scan){ 0 });
	assert_int_equal(all.start_ns, EPOCH_NS + 40 * NS_PER_MIN);
	assert_int_equal(all.duration_ns, 20 * NS_PER_MIN);
	store_close(store);
}

/* A minute of a machine, and then a little, in a store where the minute is all that is left of it.
 */
static struct store *one_minute_of(struct config *config, uint32_t cpus, uint32_t cgroups,
				   history *intervals)
{
	struct generator generator = { 3, cpus, cgroups, 99, 20 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct store *store = must_open(config);

	for (int i = 0; i < 3; i++)
		write_next(store, &generator, intervals);
	must_plant(store, "[{'start': 60}]");
	must_settle(store, generator.next_ns);
	must_sql(config, "DELETE FROM intervals WHERE level = 0");
	return store;
}

static void a_minute_of_16_busy_cores_keeps_every_pid_and_leaf(void **state)
{
	__cleanup(history_free) history intervals = { 0 };
	struct config config = fresh_config();
	struct store *store = one_minute_of(&config, 16, 20, &intervals);
	__totals read = scan_totals(
		store, (struct scan){ .labels = LABEL_BIT(LABEL_PID), .detail = DETAIL_FUNCTIONS },
		true);
	__totals truth = true_totals(&intervals, &read);

	assert_same_totals(&read, &truth);
	assert_true(read.scan.stacks_folded && !read.scan.leaves_folded && !read.scan.labels_gone);
	/* A day of such minutes fits in that level's share. */
	assert_in_range(must_sql(&config, "SELECT bytes FROM intervals") * 24 * 60, 1,
			config.store * levels[1].share / 100);
	store_close(store);
}

static void a_crowded_minute_has_its_leaves_or_its_pids_as_the_scan_needs(void **state)
{
	__cleanup(history_free) history intervals = { 0 };
	struct config config = fresh_config();
	__totals by_leaf = { 0 };
	__totals by_pid = { 0 };
	struct totals truth;
	struct store *store;

	config.store = 100 * MIB;
	store = one_minute_of(&config, 8, 300, &intervals);
	by_leaf = scan_totals(store, (struct scan){ 0 }, true);
	assert_true(by_leaf.scan.labels_gone >> LABEL_PID & 1);
	assert_false(by_leaf.scan.leaves_folded);
	truth = true_totals(&intervals, &by_leaf);
	assert_same_totals(&by_leaf, &truth);
	totals_free(&truth);

	by_pid = scan_totals(store, (struct scan){ .labels = LABEL_BIT(LABEL_PID) }, false);
	assert_true(by_pid.scan.leaves_folded);
	truth = true_totals(&intervals, &by_pid);
	assert_same_totals(&by_pid, &truth);
	totals_free(&truth);
	store_close(store);
}

static void a_scan_by_pid_goes_down_to_the_level_that_has_them(void **state)
{
	struct config config = fresh_config();
	struct scan by_pid = { .parts = 1, .labels = LABEL_BIT(LABEL_PID) };
	__autofree char *rows = calloc(1, 256 * KIB);
	__reading plain = { 0 };
	__reading exact = { 0 };
	__reading reduced = { 0 };
	struct store *store;

	config.store = 64 * MIB;
	store = must_open(&config);
	for (int minute = 0; minute < 10; minute++) {
		char *end = rows;

		for (int pid = 1000 * minute; pid < 1000 * (minute + 1); pid++)
			end += sprintf(end, ", {'pid': %d, 'comm': 'cc', 'stack': 'work'}", pid);
		must_plant(
			store,
			"[{'start': %d, 'cpu': [{'pid': 99999, 'stack': 'work', 'count': 500}%s]}]",
			60 * minute, rows);
	}
	must_plant(store, "[{'start': 600}]");
	must_settle(store, EPOCH_NS);
	plain = must_read(store, (struct scan){ .parts = 1 });
	assert_int_equal(plain.intervals, 1 + 1);
	exact = must_read(store, by_pid);
	assert_int_equal(exact.scan.labels_gone, 0);
	assert_has_line(&exact, "cpu pid=7777 comm=cc work: 1 10000000 0");

	must_sql(&config, "DELETE FROM intervals WHERE level < 2");
	reduced = must_read(store, by_pid);
	assert_int_equal(reduced.scan.labels_gone, LABEL_BIT(LABEL_PID));
	assert_has_line(&reduced, "cpu pid=99999 work: 5000 50000000000 0");
	assert_non_null(strstr(reduced.text, "cpu comm=cc work: "));
	store_close(store);
}

static void rare_stacks_fold_under_their_leaf_and_common_ones_stay(void **state)
{
	struct config config = fresh_config();
	__autofree char *rare = calloc(1, 256 * KIB);
	__reading finest = { 0 };
	__reading minute = { 0 };
	struct store *store;
	char *end = rare;

	for (int i = 0; i < 3000; i++)
		end += sprintf(end, ", {'stack': 'main;caller%d;rare'}", i);
	config.store = 8 * MIB;
	store = must_open(&config);
	must_plant(
		store,
		"[{'start': 0, 'cpu': [{'stack': 'main;a+0x4;hot+0x8', 'count': 9}%s]}, {'start': 60}]",
		rare);
	must_settle(store, EPOCH_NS);
	finest = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_FUNCTIONS });
	assert_false(finest.scan.stacks_folded);
	assert_has_line(&finest, "cpu main;caller2999;rare: 1 10000000 0");
	must_sql(&config, "DELETE FROM intervals WHERE level = 0");
	minute = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_OFFSETS });
	assert_true(minute.scan.stacks_folded && minute.scan.offsets_gone);
	assert_has_line(&minute, "cpu main;a;hot: 9 90000000 0");
	assert_non_null(strstr(minute.text, "cpu [other];rare: "));
	store_close(store);
}

static void a_long_window_reads_few_intervals_and_shows_its_gaps(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading coarse = { 0 };
	__reading hourly = { 0 };

	must_plant(
		store,
		"[{'start': 0, 'duration': 600, 'repeat': 60}, {'start': 43200, 'duration': 600, 'repeat': 229}]");
	must_settle(store, EPOCH_NS + 3 * NS_PER_DAY);
	coarse = must_read(store, (struct scan){ 0 });
	assert_int_equal(coarse.intervals, 2 + 2 + 1);
	assert_int_equal(coarse.duration_ns, 289 * 10 * NS_PER_MIN);
	hourly = must_read(store, (struct scan){ .step_ns = NS_PER_HOUR });
	assert_int_equal(hourly.intervals, 10 + 38 + 1);
	store_close(store);
}

static void nothing_merges_across_a_change_of_the_machine(void **state)
{
	static const char *const changes[] = { "'boot_id': 'b'", "'kernel': 'k'", "'event': 'e'",
					       "'frequency': 7", "'scope': '/s'" };

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct config config = fresh_config();
		struct store *store = must_open(&config);
		__reading all = { 0 };

		must_plant(
			store,
			"[{'start': 0, 'repeat': 2}, {'repeat': 2, 'machine': {%s}}, {'start': 200000}]",
			changes[i]);
		must_settle(store, EPOCH_NS);
		assert_int_equal(
			must_sql(&config, "SELECT count(*) FROM intervals WHERE level = 4"), 2);
		all = must_read(store, (struct scan){ 0 });
		assert_int_equal(all.intervals, 3);
		store_close(store);
	}
}

static void the_slowest_calls_and_last_sightings_survive(void **state)
{
	struct config config = fresh_config();
	__reading day = { 0 };
	struct store *store;

	config.latency.slowest = 1;
	store = must_open(&config);
	must_plant(
		store,
		"[{'start': 0, 'calls': [{'probe': 'a', 'duration_ns': 5}, {'probe': 'b', 'duration_ns': 1},"
		"   {'probe': 'c', 'tid': 1, 'at': 2, 'duration_ns': 8000000000, 'in_flight': true},"
		"   {'probe': 'c', 'tid': 2, 'at': 3, 'duration_ns': 7000000000, 'in_flight': true}]},"
		" {'calls': [{'probe': 'a', 'duration_ns': 9, 'at': 1, 'stack': 'main;a'}, {'probe': 'a', 'duration_ns': 7},"
		"   {'probe': 'c', 'tid': 1, 'at': -7.9999, 'duration_ns': 18000000000, 'in_flight': true},"
		"   {'probe': 'c', 'tid': 2, 'at': -7, 'duration_ns': 9000000000}]},"
		" {'start': 200000}]");
	must_settle(store, EPOCH_NS);
	must_sql(&config, "DELETE FROM intervals WHERE level < 4");
	day = must_read(store, (struct scan){ .parts = PART_CALLS });
	assert_string_equal(
		day.text, "call probe=a '' tid 0 at 10000 ms result 0: 1 7 0\n"
			  "call probe=a main;a '' tid 0 at 11000 ms result 0: 1 9 0\n"
			  "call probe=b '' tid 0 at 0 ms result 0: 1 1 0\n"
			  "call probe=c tid=2 '' tid 2 at 3000 ms result 0: 1 9000000000 0\n"
			  "in_flight probe=c tid=1 '' tid 1 at 2000 ms result 0: 1 18000000000 0\n"
			  "machine planted 6.1.0 boot-1 cpu-clock 100 Hz: 0 20000000000 2\n");
	store_close(store);
}

static void the_count_of_calls_in_flight_is_the_last_and_not_the_sum(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading day = { 0 };

	must_plant(
		store,
		"[{'start': 0, 'repeat': 5, 'counters': [{'kind': 'probe', 'topic': 'ended', 'name': '%1$s'},"
		"   {'kind': 'probe', 'topic': 'hung', 'name': '%1$s', 'value': 30}]},"
		" {'counters': [{'kind': 'probe', 'topic': 'hung', 'name': '%1$s', 'value': 40}]},"
		" {'start': 200000}]",
		COUNTER_UNLISTED);
	must_settle(store, EPOCH_NS);
	must_sql(&config, "DELETE FROM intervals WHERE level < 4");
	day = must_read(store, (struct scan){ 0 });
	assert_has_line(&day, "counter 3 hung/" COUNTER_UNLISTED ": 40 0 0");
	assert_null(strstr(day.text, "ended"));
	store_close(store);
}

/* Only the loss of the cgroup makes this table shorter, and many other losses are tried first. */
static void labels_that_are_only_tried_take_no_memory(void **state)
{
	enum {
		ROWS = 4000
	};
	static const enum label own[] = { LABEL_PID, LABEL_TID,	 LABEL_THREAD, LABEL_PPID,
					  LABEL_CPU, LABEL_LOCK, LABEL_OWNER,  LABEL_CGROUP };
	__cleanup(dict_freep) struct dict *dict = dict_new();
	__cleanup(table_release) struct table table =
		table_empty((enum table_kind)SIGNAL_CPU, dict);

	assert_int_equal(table_grow(&table, ROWS), 0);
	for (int row = 0; row < ROWS; row++) {
		struct labels labels = { 0 };

		for (size_t i = 0; i < ARRAY_SIZE(own); i++)
			labels.value[own[i]] = dict_add_format(dict, "%d", row);
		*(struct sample *)table_row(&table, row) =
			(struct sample){ dict_add_labels(dict, &labels), .count = 1, .value = 1 };
	}
	assert_int_equal(table_reduce(&table, &(struct quota){ .rows = 256 }), 1);
	assert_in_range(table.rows.count, 1, 256);
	assert_in_range(intern_count(&dict->label_sets), 1, 3 * ROWS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_window_has_the_true_totals_whatever_levels_are_left),
		cmocka_unit_test(a_tiny_store_stays_in_its_limit_with_true_totals),
		cmocka_unit_test(a_lower_limit_really_shrinks_the_file),
		cmocka_unit_test(old_intervals_expire_and_younger_ones_do_not),
		cmocka_unit_test(a_minute_of_16_busy_cores_keeps_every_pid_and_leaf),
		cmocka_unit_test(a_crowded_minute_has_its_leaves_or_its_pids_as_the_scan_needs),
		cmocka_unit_test(a_scan_by_pid_goes_down_to_the_level_that_has_them),
		cmocka_unit_test(rare_stacks_fold_under_their_leaf_and_common_ones_stay),
		cmocka_unit_test(a_long_window_reads_few_intervals_and_shows_its_gaps),
		cmocka_unit_test(nothing_merges_across_a_change_of_the_machine),
		cmocka_unit_test(the_slowest_calls_and_last_sightings_survive),
		cmocka_unit_test(the_count_of_calls_in_flight_is_the_last_and_not_the_sum),
		cmocka_unit_test(labels_that_are_only_tried_take_no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
