/* Stores that other builds wrote, managed frames, and levels with gaps. */
#include "daemon/store/internal.h"
#include "daemon/store/version1.h"

#include "tests/unit/support/store_checks.h"

static const char sample[] =
	"[{'start': 0, 'repeat': 2, 'duration': 30,"
	"  'cpu': [{'pid': 7, 'uid': 8, 'comm': 'a', 'stack': 'main;work', 'count': 3}],"
	"  'waits': [{'state': 'sleeping', 'stack': 'libw.so!wait', 'ns': 900}],"
	"  'timings': [{'probe': 'p', 'ns': 20, 'count': 2, 'on_cpu_ns': 5, 'run_queue_ns': 3}],"
	"  'calls': [{'probe': 'p', 'detail': 'dev=a', 'tid': 9, 'duration_ns': 20}],"
	"  'accounts': [{'cgroup': '/x', 'value': [11, null, 13, 14]}]}]";

/* Makes the store look as if a build with other names in these places had written it. */
static void redescribe(const struct config *config, const char *const *replacements)
{
	char *text = store_format_describe();
	long long id;

	for (; *replacements; replacements += 2) {
		char *old = text, *at = strstr(old, replacements[0]);

		assert_non_null(at);
		assert_true(asprintf(&text, "%.*s%s%s", (int)(at - old), old, replacements[1],
				     at + strlen(replacements[0])) > 0);
		free(old);
	}
	id = store_format_id(text, strlen(text));
	must_sql(config,
		 "REPLACE INTO formats VALUES (%lld, '%s'); UPDATE intervals SET format = %lld", id,
		 text, id);
	free(text);
}

static struct store_reading read_as(const char *const *replacements)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct store_reading all;

	must_plant(store, "%s", sample);
	redescribe(&config, replacements);
	all = must_read(store, (struct scan){ .parts = ALL_PARTS, .detail = DETAIL_FUNCTIONS });
	store_close(store);
	return all;
}

static void labels_tables_and_fields_are_found_by_name(void **state)
{
	__reading all = read_as((const char *[]){
		" uid ", " pid ", " pid ", " uid ", "\nlocks ", "\nwaits ", "\nwaits ", "\nlocks ",
		" cpu_ns:number:sum user_ns:", " user_ns:number:sum cpu_ns:", NULL });

	assert_has_line(&all, "cpu pid=8 comm=a uid=7 main;work: 6 60000000 0");
	assert_has_line(&all, "locks state=sleeping wait: 2 1800 0");
	assert_has_line(&all, "account cgroup=/x field 1: 22 0 0");
	assert_null(strstr(all.text, "field 0"));
}

static void what_this_build_does_not_know_is_passed_over(void **state)
{
	__reading all = read_as((const char *[]){ " pid ", " new ", "\nwaits ", "\nnew ",
						  " detail:", " new:", " tid:number", " new:novel",
						  " kernel_ns:", " new_ns:", NULL });

	assert_has_line(&all, "cpu comm=a uid=8 main;work: 6 60000000 0");
	assert_has_line(&all, "call probe=p tid=9 '' tid 0 at 0 ms result 0: 1 20 0");
	assert_has_line(&all, "account cgroup=/x field 3: 28 0 0");
	assert_null(strstr(all.text, "field 2"));
	assert_null(strstr(all.text, "wait"));
}

static void a_field_with_another_unit_or_merge_is_not_mistaken(void **state)
{
	__reading all =
		read_as((const char *[]){ "value_ns", "value_bytes", " throttled_ns:number:sum",
					  " throttled_ns:number:max", NULL });

	assert_has_line(&all, "cpu pid=7 comm=a uid=8 main;work: 6 0 0");
	assert_null(strstr(all.text, "field 3"));
}

static void a_snapshot_carries_a_table_that_this_build_does_not_know(void **state)
{
	struct config config = fresh_config(), copy;
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_plant(store, "%s", sample);
	redescribe(&config, (const char *[]){ "\nwaits ", "\nnew ", NULL });
	copy = must_snapshot(store, (struct snapshot_request){ .until_ns = INT64_MAX }, 0);
	store_close(store);
	assert_int_equal(
		must_sql(&copy, "SELECT count(*) FROM formats WHERE description LIKE '%%new%%'"),
		1);
	redescribe(&copy, (const char *[]){ NULL });
	store = must_open(&copy);
	all = must_read(store, (struct scan){ .parts = ALL_PARTS });
	assert_has_line(&all, "waits state=sleeping wait: 2 1800 0");
	store_close(store);
}

static void damaged_names_or_rows_cost_only_themselves_in_the_store_and_its_snapshots(void **state)
{
	static const char *const tables[] = { "names", "blobs" };
	static const char *const notes[] = { "lost some names", LOSS_DAMAGED };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct config config = fresh_config(), copy;
		struct store *store = must_open(&config);
		__reading all = { 0 };

		must_plant(store, "%s", sample);
		store_close(store);
		must_sql(&config,
			 "UPDATE %1$s SET data = 'damaged' WHERE id = (SELECT min(id) FROM %1$s)",
			 tables[i]);
		store = must_open(&config);
		must_plant(store, "[{'start': 60, 'cpu': [{'stack': 'later'}]}]");
		assert_string_equal(store->set_aside, "");
		copy = must_snapshot(store, (struct snapshot_request){ .until_ns = INT64_MAX }, 0);
		store_close(store);
		store = must_open(&copy);
		all = must_read(store, (struct scan){ .parts = ALL_PARTS });
		assert_has_line(&all, i ? "cpu pid=7 comm=a uid=8 work: 3 30000000 0"
					: "cpu pid=7 comm=a uid=8 [unknown]: 6 60000000 0");
		assert_has_line(&all, "cpu later: 1 10000000 0");
		assert_has_line(&all, "waits state=sleeping wait: 2 1800 0");
		assert_non_null(strstr(all.text, notes[i]));
		store_close(store);
	}
}

static void a_roll_up_says_that_it_left_unknown_names_out(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading all = { 0 };

	must_plant(store, "%s", sample);
	redescribe(&config, (const char *[]){ "\nwaits ", "\nnew ", NULL });
	must_plant(store, "[{'start': 60}]");
	must_settle(store, EPOCH_NS);
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_int_equal(all.intervals, 2);
	assert_has_line(&all, "cpu pid=7 comm=a uid=8 work: 6 60000000 0");
	assert_non_null(strstr(all.text, "left out when it was summed: 60000000000"));
	store_close(store);
}

static void what_an_older_build_left_out_of_a_sum_is_read_from_finer_levels(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading waits = { 0 };
	__reading pids = { 0 };

	must_plant(store, "%s", sample);
	must_plant(store, "[{'start': 60}]");
	must_settle(store, EPOCH_NS);
	redescribe(&config, (const char *[]){ "\nwaits ", "\n- ", " pid ", " - ", NULL });
	must_sql(&config, "UPDATE intervals SET format = %lld WHERE level = 0",
		 (long long)store->catalog->format_id);
	waits = must_read(store, (struct scan){ .parts = PART_SAMPLES(SIGNAL_WAITS) });
	assert_has_line(&waits, "waits state=sleeping wait: 2 1800 0");
	pids = must_read(store, (struct scan){ .parts = 1, .labels = LABEL_BIT(LABEL_PID) });
	assert_has_line(&pids, "cpu pid=7 comm=a uid=8 work: 6 60000000 0");
	store_close(store);
}

static void a_set_of_positions_has_no_limit_on_its_size(void **state)
{
	static const uint8_t stored[15] = { [0 ... 13] = 0x80, [14] = 1 << 2 };
	__cleanup(store_format_freep) struct store_format *format = NULL;
	struct cursor cursor = { stored, stored + sizeof(stored), false };
	char description[512] = "labels", *end = description + strlen(description);
	label_mask mask = 0;

	for (int i = 0; i < 100; i++)
		end = stpcpy(end, " new");
	stpcpy(end, " comm\nnew\n");
	assert_int_equal(store_format_parse(1, description, &format), 0);
	store_format_labels(format, cursor_get_bitset(&cursor), &mask, 1);
	assert_int_equal(mask, LABEL_BIT(LABEL_COMM));
}

static void a_gap_in_a_finer_level_is_read_from_a_coarser_one(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct scan finest = { .parts = 1, .step_ns = 1 };
	__reading all = { 0 };
	__reading beside = { 0 };

	must_plant(store, "[{'start': 0, 'repeat': 19, 'cpu': [{'stack': 'work'}]}]");
	must_settle(store, EPOCH_NS);
	must_sql(
		&config,
		"DELETE FROM intervals WHERE id = (SELECT id FROM intervals WHERE level = 0 ORDER BY id LIMIT 1 OFFSET 7)");
	all = must_read(store, finest);
	assert_has_line(&all, "cpu work: 19 190000000 0");
	assert_int_equal(all.intervals, 6 + 1 + 6 + 1);
	finest.since_ns = EPOCH_NS + 90 * NS_PER_SEC;
	beside = must_read(store, finest);
	assert_int_equal(beside.start_ns, finest.since_ns);
	store_close(store);
}

static uint32_t python_frame(struct dict *dict, const char *name, uint64_t function, uint64_t line)
{
	uint32_t file = dict_add_string(dict, "cart.py");
	struct object object = { file, file, file, .kind = OBJECT_SOURCE,
				 .runtime = dict_add_string(dict, "python") };

	return dict_add_frame(dict, &(struct frame){ dict_add_object(dict, &object),
						     dict_add_string(dict, name),
						     (function << 24) + line, function << 24 });
}

/* Each sample is main;view;callerN;Cart.total;leafM, or ends in Cart.total if there are no leaves.
 */
static struct interval *python_interval(int64_t second, uint32_t samples, uint32_t leaves)
{
	struct interval *it = interval_new();
	uint32_t key = dict_add_string(it->dict, "ext.so");
	uint32_t object =
		dict_add_object(it->dict, &(struct object){ key, key, .kind = OBJECT_FILE });

	it->start_ns = EPOCH_NS + second * NS_PER_SEC;
	it->end_ns = it->start_ns + (int64_t)(it->duration_ns = NS_PER_SEC);
	for (uint32_t i = 0; i < samples; i++) {
		uint32_t frames[] = {
			dict_add_frame(
				it->dict,
				&(struct frame){ object, .offset = leaves ? i % leaves : 0 }),
			python_frame(it->dict, "Cart.total", 1, 12),
			dict_add_frame(it->dict, &(struct frame){ object, .offset = 0x10000 + i }),
			python_frame(it->dict, "view", 2, 30),
		};
		uint32_t stack =
			dict_add_stack(it->dict, frames + !leaves, ARRAY_SIZE(frames) - !leaves);

		assert_int_equal(
			vec_push(&it->samples[SIGNAL_CPU], (struct sample){ 0, stack, 1, 1, 0 }),
			0);
	}
	return it;
}

static void write_python(struct store *store, int64_t second, uint32_t samples, uint32_t leaves)
{
	__cleanup(interval_freep) struct interval *it = python_interval(second, samples, leaves);

	assert_int_equal(store_write(store, &it, 1, &(struct error){ 0 }), 0);
}

static void a_managed_frame_keeps_its_language_file_and_line_and_is_stored_once(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading whole = { 0 };
	__reading flat = { 0 };

	write_python(store, 0, 1, 1);
	store_close(store);
	store = must_open(&config);
	write_python(store, 1, 1, 1);
	write_python(store, 2, 1, 0);
	assert_int_equal(must_sql(&config, "SELECT sum(functions) FROM objects"), 2);
	whole = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_OFFSETS });
	assert_has_line(
		&whole,
		"cpu view(python cart.py)+0x1e;[ext.so+0x10000];Cart.total(python cart.py)+0xc;[ext.so+0x0]: 2 2 0");
	flat = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_LEAF });
	assert_has_line(&flat, "cpu Cart.total(python cart.py);[ext.so+0x0]: 2 2 0");
	assert_has_line(&flat, "cpu Cart.total(python cart.py): 1 1 0");
	store_close(store);
}

static void a_roll_up_keeps_the_innermost_managed_function_of_what_it_folds(void **state)
{
	for (uint32_t leaves = 1; leaves <= 9000; leaves *= 9000) {
		struct config config = fresh_config();
		__reading minute = { 0 };
		struct store *store;
		uint64_t total = 0;

		config.store = 4 * MIB;
		store = must_open(&config);
		write_python(store, 0, 9000, leaves);
		must_plant(store, "[{'start': 60}]");
		must_settle(store, EPOCH_NS);
		must_sql(&config, "DELETE FROM intervals WHERE level = 0");
		minute = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_FUNCTIONS });
		assert_non_null(
			strstr(minute.text, "cpu [other];Cart.total(python cart.py);[ext.so+0x"));
		assert_int_equal(minute.scan.leaves_folded, leaves > 1);
		for (char *at = minute.text; (at = strstr(at, "Cart.total")); at++)
			total += strtoull(strchr(at, ':') + 1, NULL, 10);
		assert_int_equal(total, 9000);
		store_close(store);
	}
}

static void a_snapshot_takes_intervals_that_are_not_stored_yet(void **state)
{
	__cleanup(interval_freep) struct interval *extra = python_interval(1, 1, 0);
	struct config config = fresh_config(), copy;
	struct store *store = must_open(&config);
	__reading all = { 0 };

	write_python(store, 0, 1, 0);
	write_python(store, 1, 1, 0); /* The store may get it while the snapshot is made. */
	copy = must_snapshot(store,
			     (struct snapshot_request){ 0, extra->start_ns, store_fetch_from_array,
							&extra, .extra_count = 1 },
			     0);
	store_close(store);
	store = must_open(&copy);
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&all, "cpu Cart.total(python cart.py): 2 2 0");
	assert_int_equal(all.start_ns, EPOCH_NS);
	assert_int_equal(all.end_ns, extra->end_ns);
	store_close(store);
}

static void addresses_in_version_1_are_hidden_from_queries_sums_and_members_snapshots(void **state)
{
	struct config config = released_store("addresses-v1");
	struct store *store = must_open(&config);

	must_snapshot(
		store,
		(struct snapshot_request){ .until_ns = INT64_MAX, .may_have_addresses = true }, 0);
	for (int summed = 0; summed < 2; summed++) {
		__reading all = must_read(
			store, (struct scan){ .parts = ALL_PARTS, .detail = DETAIL_OFFSETS });

		assert_null(strstr(all.text, "7f12"));
		assert_non_null(strstr(all.text, "lock=7:#"));
		assert_non_null(strstr(all.text, "caller=[jit] main;wait: 1 900 0"));
		assert_non_null(strstr(all.text, "cpu main;[jit+0x"));
		must_snapshot(store, (struct snapshot_request){ .until_ns = INT64_MAX }, -EPERM);
		must_plant(store, "[{'start': %d}]", 60 + 10 * summed);
		must_settle(store, EPOCH_NS);
		must_sql(&config, "DELETE FROM intervals WHERE format IS NULL");
	}
	store_close(store);
}

static void addresses_inside_the_names_of_version_1_are_hidden(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct labels labels = { 0 };
	__reading all = { 0 };

	must_plant(store, "[{'start': 0, 'cpu': [{'stack': 'code!Lambda$1_0x00007f3c58000a08'}]}]");
	must_sql(&config, "UPDATE objects SET key = '" VERSION_1_JIT_PREFIX "' || key");
	all = must_read(store, (struct scan){ .parts = 1 });
	assert_non_null(strstr(all.text, "Lambda$1_0x...a08"));
	store_close(store);

	labels.value[LABEL_LOCK] = dict_add_string(dict, "7:0x7f1200");
	labels.value[LABEL_CALLER] = dict_add_string(dict, "Lambda$1/0x00007f3c58000a08.run");
	version1_hide_label_addresses(dict, &labels);
	assert_string_equal(dict_string(dict, labels.value[LABEL_CALLER]), "Lambda$1/0x...a08.run");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_inside_the_names_of_version_1_are_hidden),
		cmocka_unit_test(labels_tables_and_fields_are_found_by_name),
		cmocka_unit_test(what_this_build_does_not_know_is_passed_over),
		cmocka_unit_test(a_field_with_another_unit_or_merge_is_not_mistaken),
		cmocka_unit_test(a_snapshot_carries_a_table_that_this_build_does_not_know),
		cmocka_unit_test(
			damaged_names_or_rows_cost_only_themselves_in_the_store_and_its_snapshots),
		cmocka_unit_test(a_roll_up_says_that_it_left_unknown_names_out),
		cmocka_unit_test(what_an_older_build_left_out_of_a_sum_is_read_from_finer_levels),
		cmocka_unit_test(a_set_of_positions_has_no_limit_on_its_size),
		cmocka_unit_test(a_gap_in_a_finer_level_is_read_from_a_coarser_one),
		cmocka_unit_test(
			a_managed_frame_keeps_its_language_file_and_line_and_is_stored_once),
		cmocka_unit_test(a_roll_up_keeps_the_innermost_managed_function_of_what_it_folds),
		cmocka_unit_test(a_snapshot_takes_intervals_that_are_not_stored_yet),
		cmocka_unit_test(
			addresses_in_version_1_are_hidden_from_queries_sums_and_members_snapshots),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
