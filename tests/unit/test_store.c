/* What is written is read back: every part, at every detail, across restarts and clock steps. */
#include "daemon/store/internal.h"
#include "daemon/store/schema.h"

#include "tests/unit/support/store_checks.h"

static const char everything[] =
	"[{'start': 0, 'machine': {'value': [5]},"
	"  'cpu': [{'pid': 7, 'comm': 'a', 'stack': 'main+0x4;work+0x10', 'count': 3},"
	"          {'pid': 7, 'comm': 'a', 'stack': 'main+0x8;work+0x20', 'count': 2, 'ns': 17},"
	"          {'pid': 8, 'stack': '[truncated];libx.so!0x1234;vfs_read_[k]'}, {'comm': 'bare'}],"
	"  'waits': [{'state': 'sleeping', 'stack': 'main;schedule_[k]', 'ns': 900}],"
	"  'locks': [{'lock': 'l', 'stack': 'spin_[k]', 'count': 4, 'ns': 80, 'max_ns': 50}],"
	"  'probe_events': [{'probe': 'e', 'stack': 'main;emit', 'count': 6}],"
	"  'timings': [{'probe': 'p', 'ns': 20, 'count': 2, 'on_cpu_ns': 5, 'run_queue_ns': 3}],"
	"  'lock_timings': [{'lock': 'l', 'ns': 30}],"
	"  'calls': [{'probe': 'p', 'stack': 'main;fsync', 'detail': 'dev=a', 'tid': 9, 'at': -2,"
	"             'duration_ns': 20, 'on_cpu_ns': 5, 'result': -5}],"
	"  'accounts': [{'cgroup': '/x', 'value': [11, null, 0]}],"
	"  'counters': [{'kind': 'tally', 'topic': 'stacks', 'name': 'complete', 'value': 12}]}]";

static void every_part_survives_a_restart(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_plant(store, "%s", everything);
	store_close(store);
	store = must_open(&config);
	all = must_read(store, (struct scan){ .parts = ALL_PARTS, .detail = DETAIL_OFFSETS });
	assert_string_equal(
		all.text,
		"account cgroup=/x field 0: 11 0 0\n"
		"account cgroup=/x field 2: 0 0 0\n"
		"call probe=p tid=9 main;fsync 'dev=a' tid 9 at -2000 ms result -5: 1 20 5\n"
		"counter 1 stacks/complete: 12 0 0\n"
		"cpu comm=bare: 1 10000000 0\n"
		"cpu pid=7 comm=a main+0x4;work+0x10: 3 30000000 0\n"
		"cpu pid=7 comm=a main+0x8;work+0x20: 2 17 0\n"
		"cpu pid=8 [truncated];[libx.so+0x1234];vfs_read: 1 10000000 0\n"
		"event probe=e main;emit: 6 0 0\n"
		"lock_timing lock=l bucket 30: 1 30 30\n"
		"locks lock=l spin: 4 80 50\n"
		"machine planted 6.1.0 boot-1 cpu-clock 100 Hz: 5 10000000000 2\n"
		"on_cpu probe=p: 40 10 0\n"
		"run_queue probe=p: 40 6 0\n"
		"timing probe=p bucket 20: 2 40 20\n"
		"waits state=sleeping main;schedule: 1 900 0\n");
	store_close(store);
}

static void less_detail_merges_offsets_and_then_callers(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading functions = { 0 };
	__reading leaves = { 0 };

	must_plant(store, "%s", everything);
	functions = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_FUNCTIONS });
	leaves = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_LEAF });
	assert_has_line(&functions, "cpu pid=7 comm=a main;work: 5 30000017 0");
	assert_has_line(&leaves, "cpu pid=7 comm=a work: 5 30000017 0");
	assert_null(strstr(leaves.text, "waits"));
	store_close(store);
}

static void a_scan_that_sums_gives_the_same_figures_in_fewer_rows(void **state)
{
	struct generator generator = {
		1, 2, 3, 99, 10 * NS_PER_SEC, EPOCH_NS + 10 * NS_PER_SEC, .every_table = true
	};
	struct scan scan = { .parts = ALL_PARTS, .detail = DETAIL_LEAF };
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading plain = { 0 };
	__reading summed = { 0 };

	must_plant(store, "%s", everything);
	must_generate(store, &generator, EPOCH_NS + 80 * NS_PER_SEC);
	must_plant(store,
		   "[{'start': 80, 'cpu': [{'stack': 'python:/a.py!f@1;python=py!eval'},"
		   " {'stack': 'python:/a.py!g@2;python=py!eval'}, {'stack': 'python=py!eval'},"
		   " {'stack': 'main;python:/a.py!g@3;python=py!eval'}]}]");
	plain = must_read(store, scan);
	scan.summing = (struct summing){ SUM_BY_FUNCTION, .labels = ALL_LABELS };
	summed = must_read(store, scan);
	assert_string_equal(summed.text, plain.text);
	assert_true(summed.rows < plain.rows);
	store_close(store);
}

static void a_scan_by_object_keeps_only_the_labels_that_it_asks_for(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading summed = { 0 };

	must_plant(store, "[{'start': 0, 'cpu': ["
			  " {'pid': 7, 'comm': '7', 'stack': 'main;read', 'count': 3},"
			  " {'pid': 8, 'comm': '7', 'stack': 'main;write', 'count': 2, 'ns': 17},"
			  " {'pid': 9, 'comm': 'b', 'stack': 'vfs_read_[k]'}]}]");
	summed = must_read(store, (struct scan){ .parts = PART_SAMPLES(SIGNAL_CPU),
						 .summing = { SUM_BY_OBJECT,
							      .labels = LABEL_BIT(LABEL_COMM) } });
	assert_has_line(&summed, "cpu comm=7 [other]: 5 30000017 0");
	assert_has_line(&summed, "cpu comm=b [other]: 1 10000000 0");
	store_close(store);
}

static void an_estimate_has_few_stacks_and_exact_totals_by_label(void **state)
{
	struct generator generator = { 1, 4, 3, 99, 10 * NS_PER_SEC, EPOCH_NS, .boot = 0 };
	struct estimate estimate = { .rows = 200 };
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct scan scan = { .parts = PART_SAMPLES(SIGNAL_CPU), .detail = DETAIL_FUNCTIONS };
	__reading whole = { 0 };
	__reading thinned = { 0 };
	const struct store_reading *readings[] = { &whole, &thinned };
	unsigned long counts[2] = { 0 };

	must_generate(store, &generator, EPOCH_NS + 10 * NS_PER_SEC);
	whole = must_read(store, scan);
	scan.summing = (struct summing){ .labels = LABEL_BIT(LABEL_COMM), .estimate = &estimate };
	thinned = must_read(store, scan);
	assert_true(estimate.thinned);
	assert_in_range(thinned.rows, 200, 800);
	for (int i = 0; i < 2; i++)
		for (const char *at = readings[i]->text; (at = strstr(at, "comm=as ")); at++)
			counts[i] += strtoul(strstr(at, ": ") + 1, NULL, 10);
	assert_true(counts[0] > 300);
	assert_int_equal(counts[1], counts[0]);
	store_close(store);
}

static void a_scan_reads_whole_intervals_that_overlap_its_window(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading middle = { 0 };
	__reading before = { 0 };

	must_plant(store, "[{'start': 0, 'repeat': 5}]");
	middle = must_read(store, (struct scan){ .since_ns = EPOCH_NS + 10 * NS_PER_SEC,
						 .until_ns = EPOCH_NS + 21 * NS_PER_SEC });
	assert_int_equal(middle.start_ns, EPOCH_NS + 10 * NS_PER_SEC);
	assert_int_equal(middle.end_ns, EPOCH_NS + 30 * NS_PER_SEC);
	before = must_read(store, (struct scan){ .since_ns = INT64_MIN, .until_ns = EPOCH_NS });
	assert_int_equal(before.intervals, 0);
	store_close(store);
}

static void assert_reach(struct store_reader *reader, int64_t since_s, int64_t until_s)
{
	int64_t since, until;

	store_reach(reader, &since, &until);
	assert_int_equal(since, EPOCH_NS + since_s * NS_PER_SEC);
	assert_int_equal(until, EPOCH_NS + until_s * NS_PER_SEC);
}

static void a_reader_sees_one_state_and_holds_up_no_writer(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct store_reader *old, *new;
	struct error error;

	must_plant(store, "[{'start': 0}]");
	assert_int_equal(store_reader_open(store, &old, &error), 0);
	must_plant(store, "[{'start': 2000000, 'repeat': 40}]");
	must_settle(store, EPOCH_NS + 2000400 * NS_PER_SEC);
	assert_int_equal(store_reader_open(store, &new, &error), 0);
	assert_reach(old, 0, 10);
	assert_reach(new, 2000000, 2000400);
	store_reader_close(old);
	store_reader_close(new);
	store_close(store);
}

static void deep_stacks_and_long_names_are_cut_to_the_limits(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__autofree char *stack = calloc(1, 64 * KIB);
	__reading all = { 0 };
	char *end = stack;
	size_t depth = 1;

	for (int i = 0; i < 2 * STORE_MAX_DEPTH; i++)
		end = stpcpy(end, "r;");
	memset(end, 'x', 2 * BLOB_MAX_TEXT);
	must_plant(store, "[{'start': 0, 'repeat': 2, 'cpu': [{'stack': '%s'}]}]", stack);
	all = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_OFFSETS });
	for (const char *at = all.text; *at != '\n'; at++)
		depth += *at == ';';
	assert_int_equal(depth, STORE_MAX_DEPTH);
	assert_int_equal(strspn(strchr(all.text, 'x'), "x"), BLOB_MAX_TEXT);
	assert_non_null(strstr(all.text, "x: 2 20000000 0\n"));
	store_close(store);
}

#define ONE_SAMPLE "'cpu': [{'stack': 'work'}]"

static void a_step_back_neither_overlaps_nor_loses_history(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading recent = { 0 };
	__reading all = { 0 };

	must_plant(store, "[{'start': 3600, 'repeat': 12, " ONE_SAMPLE ", 'calls': [{'at': 1}]},"
			  " {'start': 120, 'repeat': 12, 'cpu': [{'stack': 'later'}]}]");
	must_settle(store, EPOCH_NS + 240 * NS_PER_SEC);
	store_close(store);
	store = must_open(&config);
	all = must_read(store, (struct scan){ .parts = ALL_PARTS });
	assert_has_line(&all, "cpu work: 12 120000000 0");
	assert_has_line(&all, "cpu later: 12 120000000 0");
	assert_has_line(&all, "call '' tid 0 at 1000 ms result 0: 1 0 0");
	assert_int_equal(all.start_ns, EPOCH_NS);
	assert_int_equal(all.end_ns, EPOCH_NS + 240 * NS_PER_SEC);
	recent = must_read(store,
			   (struct scan){ .parts = 1, .since_ns = EPOCH_NS + 120 * NS_PER_SEC });
	assert_null(strstr(recent.text, "work"));
	store_close(store);
}

static void jitter_and_backward_intervals_move_no_history(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_plant(store,
		   "[{'start': 0}, {'start': 9.999, 'duration': 10.001},"
		   " {'start': 9000, 'end_ns': %lld, 'duration': 10}]",
		   (long long)(EPOCH_NS + 40 * NS_PER_SEC));
	all = must_read(store, (struct scan){ 0 });
	assert_int_equal(all.intervals, 3);
	assert_int_equal(all.start_ns, EPOCH_NS);
	assert_int_equal(all.end_ns, EPOCH_NS + 40 * NS_PER_SEC);
	store_close(store);
}

/* The store notices a step by the wall time of the boot. */
static void step_clock_forward(struct store *store, int64_t step_ns)
{
	store->clock.boot_ns -= step_ns;
}

static void a_step_forward_expires_nothing_early(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	int64_t later = EPOCH_NS + 100 * NS_PER_DAY;
	__reading kept = { 0 };
	__reading left = { 0 };

	must_plant(store, "[{'start': 0, " ONE_SAMPLE "}]");
	step_clock_forward(store, 100 * NS_PER_DAY);
	must_settle(store, later + 15 * NS_PER_SEC);
	must_plant(store, "[{'start': 8640010}]");
	store_close(store);
	store = must_open(&config);
	must_settle(store, later + 13 * NS_PER_DAY);
	kept = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&kept, "cpu work: 1 10000000 0");
	must_settle(store, later + 15 * NS_PER_DAY);
	left = must_read(store, (struct scan){ .parts = 1 });
	assert_int_equal(left.intervals, 0);
	store_close(store);
}

static void a_boot_in_1970_is_put_right_with_the_clock(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_plant(store,
		   "[{'start': 0, " ONE_SAMPLE "}, {'start_ns': 20000000000, " ONE_SAMPLE "}]");
	must_settle(store, 30 * NS_PER_SEC);
	step_clock_forward(store, EPOCH_NS + NS_PER_HOUR);
	must_plant(store, "[{'start': 3630, " ONE_SAMPLE "}]");
	must_settle(store, EPOCH_NS + 2 * NS_PER_HOUR);
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&all, "cpu work: 3 30000000 0");
	assert_int_equal(all.start_ns, EPOCH_NS);
	assert_int_equal(all.end_ns, EPOCH_NS + 3640 * NS_PER_SEC);
	store_close(store);
}

static void assert_refused_untouched(const struct config *config, int code, const char *words)
{
	static const char fingerprint[] = "ls -l --full-time; cksum *";
	__autofree char *before = must_shell(config, fingerprint);
	__autofree char *after = NULL;
	struct error error = { 0 };
	struct store *store = NULL;

	assert_int_equal(store_open(config, &store, &error), code);
	assert_non_null(strstr(error.message, words));
	after = must_shell(config, fingerprint);
	assert_string_equal(before, after);
}

static void a_second_daemon_is_refused(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);

	must_plant(store, "[{'start': 0}]");
	assert_refused_untouched(&config, -EBUSY, "another profd");
	config.no_collect = true;
	assert_refused_untouched(&config, -EBUSY, "another profd");
	store_close(store);
}

/* A copy of the files of an open store, as a crash or `cp -r` leaves them. */
static struct config copy_of(const struct config *config)
{
	struct config copy = fresh_config();
	char command[PATH_MAX + 64];

	snprintf(command, sizeof(command), "test -s profd.db-wal; cp profd.db* '%s'",
		 copy.state_dir);
	free(must_shell(config, command));
	return copy;
}

static void a_newer_store_is_refused_even_if_only_its_log_says_so(void **state)
{
	struct config config = fresh_config(), copy;
	struct store *store = must_open(&config);

	must_sql(&config, "PRAGMA user_version = %d", STORE_VERSION + 1);
	copy = copy_of(&config);
	store_close(store);
	assert_refused_untouched(&config, -EPROTO, "newer");
	assert_refused_untouched(&copy, -EPROTO, "newer");
	copy.no_collect = true;
	assert_refused_untouched(&copy, -EPROTO, "newer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_part_survives_a_restart),
		cmocka_unit_test(less_detail_merges_offsets_and_then_callers),
		cmocka_unit_test(a_scan_that_sums_gives_the_same_figures_in_fewer_rows),
		cmocka_unit_test(a_scan_by_object_keeps_only_the_labels_that_it_asks_for),
		cmocka_unit_test(an_estimate_has_few_stacks_and_exact_totals_by_label),
		cmocka_unit_test(a_scan_reads_whole_intervals_that_overlap_its_window),
		cmocka_unit_test(a_reader_sees_one_state_and_holds_up_no_writer),
		cmocka_unit_test(deep_stacks_and_long_names_are_cut_to_the_limits),
		cmocka_unit_test(a_step_back_neither_overlaps_nor_loses_history),
		cmocka_unit_test(jitter_and_backward_intervals_move_no_history),
		cmocka_unit_test(a_step_forward_expires_nothing_early),
		cmocka_unit_test(a_boot_in_1970_is_put_right_with_the_clock),
		cmocka_unit_test(a_second_daemon_is_refused),
		cmocka_unit_test(a_newer_store_is_refused_even_if_only_its_log_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
