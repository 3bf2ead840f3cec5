/* Names are stored once, outlive restarts, reach history when they come late, and are collected. */
#include <inttypes.h>

#include "daemon/store/internal.h"
#include "tests/unit/support/store_checks.h"

struct stretch {
	const char *key;
	uint32_t first, count; /* Function N starts at 16 N, and is sampled 4 bytes in. */
	const char *prefix;    /* Of the names; NULL for none. */
	bool starts;	       /* Unnamed frames know where their function starts. */
};

static void write_functions(struct store *store, int64_t second, struct stretch stretch)
{
	__cleanup(interval_freep) struct interval *it = interval_new();
	uint32_t key = dict_add_string(it->dict, stretch.key);
	uint32_t object = dict_add_object(
		it->dict, &(struct object){ .key = key, .name = key, .kind = OBJECT_FILE });

	it->start_ns = EPOCH_NS + second * NS_PER_SEC;
	it->end_ns = it->start_ns + NS_PER_SEC;
	for (uint32_t n = stretch.first; n < stretch.first + stretch.count; n++) {
		struct frame frame = { object, .offset = 16 * n + 4,
				       .start = stretch.prefix || stretch.starts ? 16 * n : 0 };
		uint32_t id;

		if (stretch.prefix)
			frame.symbol = dict_add_format(it->dict, "%s%u", stretch.prefix, n);
		id = dict_add_frame(it->dict, &frame);
		assert_int_equal(
			vec_push(&it->samples[SIGNAL_CPU],
				 (struct sample){ 0, dict_add_stack(it->dict, &id, 1), 1, n, 0 }),
			0);
	}
	assert_int_equal(store_write(store, &it, 1, &(struct error){ 0 }), 0);
}

/* Each sample's weight is the number in its name. */
static void assert_names_fit(struct store *store, const char *prefix, size_t functions,
			     size_t samples)
{
	__reading all = must_read(store, (struct scan){ .parts = 1 });
	size_t lines = 0, total = 0;

	for (char *at = all.text; skip_prefix(at, "cpu "); at = strchr(at, '\n') + 1, lines++) {
		uint64_t number, count;

		assert_non_null(skip_prefix(at + 4, prefix));
		number = strtoull(at + 4 + strlen(prefix), &at, 10);
		count = strtoull(at + 1, &at, 10);
		assert_int_equal(strtoull(at, &at, 10), number * count);
		total += count;
	}
	assert_int_equal(lines, functions);
	assert_int_equal(total, samples);
}

static void each_name_is_stored_once_across_pages_and_restarts(void **state)
{
	struct config config = fresh_config();
	struct store *store = NULL;

	for (uint32_t round = 0; round < 6; round++) {
		store = must_open(&config);
		write_functions(
			store, round,
			(struct stretch){ "a", 1 + 1000 * round, 2000, "function_", false });
		store_close(store);
	}
	assert_int_equal(must_sql(&config, "SELECT sum(functions) FROM objects"), 7000);
	assert_true(must_sql(&config, "SELECT count(*) FROM names") > 2);
	store = must_open(&config);
	assert_names_fit(store, "function_", 7000, 12000);
	store_close(store);
}

static void replaced_code_keeps_its_old_name_in_old_samples(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	__reading all = { 0 };

	write_functions(store, 0, (struct stretch){ "jit", 1, 1, "old", false });
	write_functions(store, 1, (struct stretch){ "jit", 1, 1, "new", false });
	all = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_OFFSETS });
	assert_has_line(&all, "cpu old1+0x4: 1 1 0");
	assert_has_line(&all, "cpu new1+0x4: 1 1 0");
	store_close(store);
}

static void an_object_that_never_stops_growing_sheds_its_old_names(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);

	write_functions(store, 0, (struct stretch){ "jit", 1, NAMES_FULL, "f", false });
	write_functions(store, 100, (struct stretch){ "jit", NAMES_FULL, 10, "f", false });
	assert_names_fit(store, "f", NAMES_FULL + 9, NAMES_FULL + 10);
	must_settle(store, EPOCH_NS + config.retention + 50 * NS_PER_SEC);
	assert_int_equal(must_sql(&config, "SELECT sum(functions) FROM objects"), 10);
	assert_names_fit(store, "f", 10, 10);
	store_close(store);
}

static void programs_that_ran_once_leave_the_cache_and_keep_their_numbers(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);

	for (int64_t minute = 0; minute < 30; minute++) {
		char key[32];

		snprintf(key, sizeof(key), "once%" PRId64, minute);
		write_functions(store, 60 * minute, (struct stretch){ key, 1, 10, "f", false });
	}
	assert_in_range(store->names.list.count, 2, 10);
	write_functions(store, 1800, (struct stretch){ "once0", 6, 10, "f", false });
	assert_int_equal(must_sql(&config, "SELECT sum(functions) FROM objects"), 305);
	assert_names_fit(store, "f", 15, 310);
	store_close(store);
}

struct namer {
	uint32_t modulus; /* Only functions whose number it divides are named. */
	size_t calls, frames;
};

static int name_frames(void *data, struct dict *dict, uint32_t object)
{
	struct namer *namer = data;

	namer->calls++;
	dict_object(dict, object)->build_id = dict_add_string(dict, "abcd");
	for (uint32_t id = FRAME_OTHER + 1; id < dict->frames.count; id++) {
		struct frame *frame = dict_frame(dict, id);

		assert_int_equal(frame->object, object);
		assert_int_equal(frame->symbol, 0);
		namer->frames++;
		if (frame->offset / 16 % namer->modulus)
			continue;
		frame->start = frame->offset / 16 * 16;
		frame->symbol = dict_add_format(dict, "late%" PRIu64, frame->offset / 16);
	}
	return 0;
}

static void check_late_names(bool starts)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	struct namer even = { .modulus = 2 }, rest = { .modulus = 1 };
	__reading half = { 0 };
	__reading raw = { 0 };
	struct error error;

	/* The first sample is left only in roll-ups. */
	write_functions(store, 0, (struct stretch){ "file:1", 1, 2, NULL, starts });
	write_functions(store, 200000, (struct stretch){ "file:1", 2, 20000, NULL, starts });
	must_settle(store, EPOCH_NS + 200001 * NS_PER_SEC);
	must_sql(&config, "DELETE FROM intervals WHERE level < 4 AND start_ns = %" PRId64,
		 EPOCH_NS);

	assert_int_equal(store_rename(store, "file:", name_frames, &even, &error), 0);
	assert_int_equal(even.frames, 20001);
	half = must_read(store, (struct scan){ .parts = 1 });
	assert_has_line(&half, "cpu late2: 2 4 0");
	assert_has_line(&half, starts ? "cpu [file:1+0x30]: 1 3 0" : "cpu [file:1+0x34]: 1 3 0");

	assert_int_equal(store_rename(store, "file:1", name_frames, &rest, &error), 0);
	assert_int_equal(rest.frames, 10001);
	store_close(store);
	store = must_open(&config);
	assert_names_fit(store, "late", 20001, 20002);
	raw = must_read(store, (struct scan){ .parts = 1, .detail = DETAIL_OFFSETS });
	assert_has_line(&raw, "cpu late7+0x4: 1 7 0");
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM objects WHERE build_id = 'abcd'"),
			 1);
	store_close(store);
}

static void late_names_reach_bare_offsets_at_every_level(void **state)
{
	check_late_names(false);
}

static void late_names_reach_nameless_functions_at_every_level(void **state)
{
	check_late_names(true);
}

static int refuse(void *data, struct dict *dict, uint32_t object)
{
	return -EBADMSG;
}

static void renaming_takes_a_prefix_and_a_refusal_harms_nothing(void **state)
{
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	static const char *const keys[] = { "a", "ab", "ab\xc3\xa9", "ac" };
	struct namer namer = { .modulus = 1 };
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		write_functions(store, (int64_t)i, (struct stretch){ keys[i], 1, 1, "f", false });
	assert_int_equal(store_rename(store, "ab", name_frames, &namer, &error), 0);
	assert_int_equal(namer.calls, 2);
	assert_int_equal(namer.frames, 0);
	assert_int_equal(store_rename(store, "a", refuse, NULL, &error), -EBADMSG);
	assert_names_fit(store, "f", 1, 4);
	store_close(store);
}

static void what_nothing_refers_to_is_collected(void **state)
{
	struct config config = fresh_config();
	struct store *store;

	config.retention = NS_PER_HOUR;
	store = must_open(&config);
	for (int i = 0; i < 300; i++) {
		char key[16];

		snprintf(key, sizeof(key), "gone%d", i);
		write_functions(store, i, (struct stretch){ i ? key : "kept", 1, 3, "f", false });
	}
	write_functions(store, 5000, (struct stretch){ "kept", 3, 2, "f", false });
	must_settle(store, EPOCH_NS + 5001 * NS_PER_SEC);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM objects"), 1);
	assert_int_equal(must_sql(&config, "SELECT count(*) FROM names"), 1);
	assert_names_fit(store, "f", 2, 2);
	must_settle(store, EPOCH_NS + NS_PER_DAY);
	assert_int_equal(
		must_sql(
			&config,
			"SELECT (SELECT count(*) FROM objects) + (SELECT count(*) FROM names) + (SELECT count(*) FROM blobs)"),
		0);
	write_functions(store, 90000, (struct stretch){ "kept", 4, 2, "f", false });
	assert_names_fit(store, "f", 2, 2);
	store_close(store);
}

static void names_of_dead_programs_do_not_squeeze_out_recent_history(void **state)
{
	struct config config = fresh_config();
	struct store *store;

	config.store = MIB;
	store = must_open(&config);
	for (int i = 0; i < 400; i++) {
		__reading all = { 0 };
		char key[16];

		snprintf(key, sizeof(key), "test%d", i);
		write_functions(store, 600 * i,
				(struct stretch){ key, 1, 1000, "a_function_", false });
		must_settle(store, EPOCH_NS + 600 * i * NS_PER_SEC);
		all = must_read(store, (struct scan){ 0 });
		assert_true(all.end_ns - all.start_ns >= MIN(i, 12) * 600 * NS_PER_SEC);
		assert_true(db_size(store->path, "") <= MIB);
	}
	store_close(store);
}

static void source_files_are_not_rewritten_in_each_interval_yet_outlive_their_samples(void **state)
{
	static const char last_use[] = "SELECT last_ns FROM objects WHERE kind = 5";
	struct config config = fresh_config();
	struct store *store = must_open(&config);
	int64_t last_ns = 0;
	int changes = 0;

	for (int minute = 0; minute < 70; minute++) {
		int64_t before_ns = last_ns;

		must_plant(store, "[{'start': %d, 'cpu': [{'stack': 'python:/app/a.py!f%d@1'}]}]",
			   60 * minute, minute);
		assert_int_equal(db_get(store->catalog->db, last_use, NULL, &last_ns), 1);
		assert_true(last_ns >= store->catalog->meta[META_REACHED_NS]);
		changes += last_ns != before_ns;
	}
	assert_in_range(changes, 2, 3);
	store_close(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_name_is_stored_once_across_pages_and_restarts),
		cmocka_unit_test(replaced_code_keeps_its_old_name_in_old_samples),
		cmocka_unit_test(an_object_that_never_stops_growing_sheds_its_old_names),
		cmocka_unit_test(programs_that_ran_once_leave_the_cache_and_keep_their_numbers),
		cmocka_unit_test(late_names_reach_bare_offsets_at_every_level),
		cmocka_unit_test(late_names_reach_nameless_functions_at_every_level),
		cmocka_unit_test(renaming_takes_a_prefix_and_a_refusal_harms_nothing),
		cmocka_unit_test(what_nothing_refers_to_is_collected),
		cmocka_unit_test(names_of_dead_programs_do_not_squeeze_out_recent_history),
		cmocka_unit_test(
			source_files_are_not_rewritten_in_each_interval_yet_outlive_their_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
