/* Sharing tallies out among rows, and the ids and classes of locks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <sys/stat.h>

#include "daemon/model/address_id.h"
#include "daemon/collect/locks/estimate.h"
#include "daemon/model/locks.h"
#include "daemon/collect/locks/fields.h"
#include "daemon/enrich/locks.h"
#include "lib/hash.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/planted.h"

#define LOCKS 6 /* The odd ones have tallies of their own. */
#define CALLERS 4

struct model {
	struct lock_tally tallies[LOCKS];
	struct lock_row rows[LOCKS][CALLERS];
	uint64_t caller_ns[CALLERS];
};

static uint64_t address_of(size_t lock)
{
	return UINT64_C(0xffff888000001000) + 64 * lock;
}

/* Does as the program does, for a wait that is described for `weight` waits, or not at all. */
static void wait_once(struct model *model, size_t lock, size_t caller, uint64_t ns, uint64_t weight)
{
	struct lock_tally *tally = &model->tallies[lock];
	struct lock_row *row = &model->rows[lock][caller];

	model->caller_ns[caller] += ns;
	*tally = (struct lock_tally){ lock_key(lock % 2 ? address_of(lock) : 0, LOCK_MUTEX),
				      tally->count + 1, tally->ns + ns, MAX(tally->max_ns, ns) };
	if (!weight)
		return;
	row->hash = 1;
	row->wait = (struct lock_wait){ .address = address_of(lock),
					.type = LOCK_MUTEX,
					.tallied = lock % 2,
					.stack = caller };
	row->count++;
	row->ns += ns;
	row->max_ns = MAX(row->max_ns, ns);
	row->extra_count += weight - 1;
	row->extra_ns += (weight - 1) * ns;
	row->buckets[lock_bucket_of(ns)] += (uint32_t)weight;
}

static int64_t estimate(const struct model *model, lock_row_list *rows)
{
	for (size_t lock = 0; lock < LOCKS; lock++)
		for (size_t caller = 0; caller < CALLERS; caller++)
			if (model->rows[lock][caller].hash)
				assert_int_equal(vec_push(rows, model->rows[lock][caller]), 0);
	return locks_estimate(rows, model->tallies, LOCKS);
}

static void simulate(struct model *model, uint64_t seed, uint64_t waits, uint64_t threshold_ns)
{
	for (uint64_t i = 0; i < waits; i++) {
		uint64_t caller = hash_u64(++seed) % CALLERS, lock = hash_u64(++seed) % LOCKS;
		uint64_t ns = 100 + hash_u64(++seed) % (UINT64_C(1000) << 2 * caller);
		uint64_t weight = MAX(threshold_ns / (ns + 2048), 1);

		wait_once(model, lock, caller, ns, hash_u64(++seed) % weight ? 0 : weight);
	}
}

static void assert_totals_are_exact(const struct model *model, const lock_row_list *rows)
{
	struct lock_tally all = { 0 }, own[LOCKS] = { 0 };

	vec_foreach(row, rows) {
		uint64_t in_buckets = 0;

		for (size_t i = 0; i < LOCK_BUCKETS; i++)
			in_buckets += row->buckets[i];
		assert_int_equal(in_buckets, row->count);
		assert_in_range(row->max_ns, row->ns / row->count, row->ns);
		all.count += row->count;
		all.ns += row->ns;
		if (row->wait.tallied) {
			own[(row->wait.address - address_of(0)) / 64].count += row->count;
			own[(row->wait.address - address_of(0)) / 64].ns += row->ns;
		}
	}
	for (size_t lock = 0; lock < LOCKS; lock++) {
		all.count -= model->tallies[lock].count;
		all.ns -= model->tallies[lock].ns;
		if (own[lock].count) {
			assert_int_equal(own[lock].count, model->tallies[lock].count);
			assert_int_equal(own[lock].ns, model->tallies[lock].ns);
		}
	}
	assert_int_equal(all.count, 0);
	assert_int_equal(all.ns, 0);
}

static void totals_are_exact_however_few_waits_are_described(void **state)
{
	for (uint64_t seed = 1; seed <= 500; seed++) {
		__cleanup(vec_free) lock_row_list rows = { 0 };
		struct model model = { 0 };

		simulate(&model, seed << 32, hash_u64(seed) % 2000, UINT64_C(1) << (seed % 28));
		assert_true(estimate(&model, &rows) >= 0);
		assert_totals_are_exact(&model, &rows);
	}
}

static void the_split_by_caller_is_near_the_truth(void **state)
{
	__cleanup(vec_free) lock_row_list rows = { 0 };
	uint64_t caller_ns[CALLERS] = { 0 };
	struct model model = { 0 };

	simulate(&model, 1, 1000000, 1000000);
	assert_in_range(estimate(&model, &rows), 950000, 1000000);
	vec_foreach(row, &rows)
		caller_ns[row->wait.stack] += row->ns;
	for (size_t i = 0; i < CALLERS; i++)
		assert_in_range(caller_ns[i], model.caller_ns[i] / 10 * 9,
				model.caller_ns[i] / 10 * 11);
}

static void a_long_wait_stays_as_measured_and_strangers_are_not_blamed(void **state)
{
	__cleanup(vec_free) lock_row_list rows = { 0 };
	struct model model = { 0 };

	wait_once(&model, 0, 1, NS_PER_SEC, 1);
	for (int i = 0; i < 50; i++)
		wait_once(&model, 2, 2, 1000, 0);
	assert_int_equal(estimate(&model, &rows), 50);
	assert_int_equal(rows.count, 2);
	assert_true(rows.items[0].count == 1 && rows.items[0].ns == NS_PER_SEC);
	assert_true(!rows.items[1].hash && rows.items[1].count == 50 && rows.items[1].ns == 50000);
	assert_int_equal(rows.items[1].wait.type, LOCK_MUTEX);
}

static void ids_are_siphash_under_a_key_that_is_kept_private(void **state)
{
	const struct address_key reference = { { UINT64_C(0x0706050403020100),
						 UINT64_C(0x0f0e0d0c0b0a0908) } };
	struct address_key first, again, elsewhere;
	struct stat status;

	/* The reference implementation's vector for a message of eight bytes. */
	assert_int_equal(address_id(&reference, 0, UINT64_C(0x0706050403020100)),
			 UINT64_C(0x93f5f5799a932462));
	assert_int_not_equal(address_id(&reference, 7, 4096), address_id(&reference, 8, 4096));
	plant_file(test_path("/other/file"), "");
	assert_int_equal(address_key_load(test_path("/").text, &first), 0);
	assert_int_equal(address_key_load(test_path("/").text, &again), 0);
	assert_int_equal(address_key_load(test_path("/other").text, &elsewhere), 0);
	assert_memory_equal(&first, &again, sizeof(first));
	assert_memory_not_equal(&first, &elsewhere, sizeof(first));
	assert_int_equal(stat(test_path("/lock-key").text, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_lock_has_one_class_whoever_called(void **state)
{
	static const struct {
		uint64_t address;
		const char *caller, *class;
	} waits[] = {
		{ 0x1000, "pipe_write_[k]", "pipe_inode_info.mutex" },
		{ 0x1000, "splice_to_socket_[k]", "pipe_inode_info.mutex" },
		{ 0x2000, "ep_send_events_[k]", "kmalloc-192+0x0" },
		{ 0, "pipe_read_[k]", "pipe_inode_info.mutex" },
		{ 0, "ep_send_events_[k]", "kmalloc-192+0x0" },
	};
	static const struct config config = { .no_collect = true };
	__cleanup(interval_freep) struct interval *interval = interval_new();
	struct dict *dict = interval->dict;
	struct labels labels = { .value[LABEL_CLASS] = dict_add_string(dict, "kmalloc-192+0x0"),
				 .value[LABEL_TYPE] = dict_add_string(dict, "mutex") };
	struct symbols *symbols;

	for (uint32_t i = 0; i < ARRAY_SIZE(waits); i++) {
		struct raw_lock raw = { .sample = i, .address = waits[i].address };
		struct sample sample = { .labels = dict_add_labels(dict, &labels),
					 .stack = planted_stack(dict, waits[i].caller) };

		assert_int_equal(vec_push(&interval->raw_locks, raw), 0);
		assert_int_equal(vec_push(&interval->samples[SIGNAL_LOCKS], sample), 0);
	}
	assert_int_equal(symbols_new(&config, NULL, &symbols, NULL), 0);
	enrich_locks(symbols, &(struct address_key){ 0 }, interval);
	for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
		assert_string_equal(dict_label(dict,
					       interval->samples[SIGNAL_LOCKS].items[i].labels,
					       LABEL_CLASS),
				    waits[i].class);
	symbols_free(symbols);
}

static void the_random_copies_of_a_kmalloc_cache_are_one_class(void **state)
{
	__cleanup(lock_fields_free) struct lock_fields fields = { 0 };
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct lock_wait wait = { .location = { IN_SLAB, 192, 0x40, "kmalloc-rnd-07-192" } };

	assert_string_equal(dict_string(dict, lock_fields_class(&fields, &wait, dict)),
			    "kmalloc-192+0x40");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(totals_are_exact_however_few_waits_are_described),
		cmocka_unit_test(the_split_by_caller_is_near_the_truth),
		cmocka_unit_test(a_long_wait_stays_as_measured_and_strangers_are_not_blamed),
		cmocka_unit_test(ids_are_siphash_under_a_key_that_is_kept_private),
		cmocka_unit_test(a_lock_has_one_class_whoever_called),
		cmocka_unit_test(the_random_copies_of_a_kmalloc_cache_are_one_class),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
