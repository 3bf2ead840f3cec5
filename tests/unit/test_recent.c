/* Intervals in memory: their parts add up to the whole, and the memory is bounded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/recent/recent.h"

#define PART_NS (100 * NS_PER_MS)

static struct recent *new_recent(void)
{
	static struct config config;

	config_defaults(&config);
	config.latency.slowest = 2;
	return recent_new(&config);
}

/* Part `n` has one sample of `work`, a call that took `n`, and a call that is still in flight. */
static struct interval *part(int64_t n, bool partial)
{
	struct interval *it = interval_new();
	struct dict *dict = it->dict;
	struct frame frame = { .offset = 20, .start = 16 };
	uint32_t labels, id;

	dict_add_format(dict, "%*s", (int)(n % 2), ""); /* So that the parts' ids differ. */
	labels = dict_add_labels(
		dict, &(struct labels){ .value[LABEL_PROBE] = dict_add_string(dict, "fsync") });
	frame.object = dict_add_object(
		dict, &(struct object){ .key = dict_add_string(dict, "app"), .kind = OBJECT_FILE });
	frame.symbol = n ? dict_add_string(dict, "work") : 0;
	id = dict_add_frame(dict, &frame);
	it->partial = partial;
	it->start_ns = n * PART_NS;
	it->end_ns = it->start_ns + PART_NS;
	it->duration_ns = PART_NS;
	it->machine.value[MACHINE_BUSY_NS] = 7;
	vec_push(&it->samples[SIGNAL_CPU],
		 (struct sample){ labels, dict_add_stack(dict, &id, 1), 1, 10, (uint64_t)n });
	vec_push(&it->timings, (struct timing){ labels, 5, .count = 1, .sum_ns = 3 });
	vec_push(&it->calls, (struct call){ labels, .duration_ns = (uint64_t)n });
	vec_push(&it->calls,
		 (struct call){ labels, .tid = 1, .duration_ns = 100 + n, .in_flight = true });
	vec_push(&it->accounts,
		 (struct account){
			 labels, 1, { [ACCOUNT_CPU_NS] = 2, [ACCOUNT_MEMORY_BYTES] = 9 } });
	interval_count(it, COUNTER_PROBE, "fsync", COUNTER_UNLISTED, 4);
	interval_count(it, COUNTER_LOSS, "cpu", "map full", 4);
	return it;
}

static void parts_are_written_as_one_interval(void **unused)
{
	struct recent *recent = new_recent();
	const struct interval *whole;
	const struct sample *sample;
	size_t depth;

	for (int n = 0; n < 5; n++) {
		assert_int_equal(recent_unwritten(recent).count, 0);
		assert_int_equal(recent_add(recent, part(n, n < 4)), 0);
	}
	assert_int_equal(recent_unwritten(recent).count, 1);
	assert_int_equal(recent_fetch(recent, 0, &whole), 0);
	sample = whole->samples[SIGNAL_CPU].items;
	assert_true(whole->start_ns == 0 && whole->end_ns == 5 * PART_NS);
	assert_int_equal(whole->duration_ns, 5 * PART_NS);
	assert_int_equal(whole->machine.value[MACHINE_BUSY_NS], 35);
	assert_int_equal(whole->samples[SIGNAL_CPU].count, 1);
	assert_true(sample->count == 5 && sample->value == 50 && sample->max == 4);
	assert_string_equal(
		dict_string(whole->dict,
			    dict_frame_name(whole->dict,
					    dict_stack(whole->dict, sample->stack, &depth)[0])),
		"work");
	assert_true(whole->timings.count == 1 && whole->timings.items->sum_ns == 15);
	assert_int_equal(whole->accounts.items->value[ACCOUNT_CPU_NS], 10);
	assert_int_equal(whole->accounts.items->value[ACCOUNT_MEMORY_BYTES], 9);
	assert_int_equal(whole->calls.count, 3);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(whole->calls.items[i].duration_ns, ((uint64_t[]){ 4, 3, 104 })[i]);
	vec_foreach(counter, &whole->counters)
		assert_int_equal(counter->value, counter->kind == COUNTER_LOSS ? 20 : 4);
	recent_free(recent);
}

static int name_all(void *name, struct dict *dict, uint32_t object)
{
	vec_foreach(frame, &dict->frames)
		if (frame->object == object && !frame->symbol)
			frame->symbol = dict_add_string(dict, name);
	return 0;
}

static void assert_one_sample_of(const struct interval *interval, const char *name)
{
	const struct sample *sample = interval->samples[SIGNAL_CPU].items;
	struct dict *dict = interval->dict;
	size_t depth;

	assert_true(interval->end_ns == PART_NS && interval->duration_ns == PART_NS);
	assert_int_equal(interval->machine.value[MACHINE_BUSY_NS], 7);
	assert_true(interval->samples[SIGNAL_CPU].count == 1 && sample->value == 10);
	assert_string_equal(dict_string(dict, dict_frame_name(dict, dict_stack(dict, sample->stack,
									       &depth)[0])),
			    name);
}

static void a_packed_interval_is_smaller_and_can_still_be_read_and_named(void **unused)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	const struct scan scan = { 0, INT64_MAX, PART_SAMPLES(SIGNAL_CPU), DETAIL_OFFSETS,
				   .dict = dict };
	struct recent *recent = new_recent();
	struct held_intervals held = { 0 };
	const struct interval *fetched;
	const struct bytes *packed;
	struct interval copy;
	size_t bytes;

	assert_int_equal(recent_add(recent, part(0, false)), 0);
	bytes = recent_unwritten(recent).bytes;
	assert_int_equal(recent_hold(recent, &held), 0); /* A query may be under way. */
	assert_int_equal(recent_pack(recent, 0, &packed), 0);
	assert_true(recent_unwritten(recent).bytes < bytes / 3);
	assert_int_equal(recent_copy(recent, held.list.items, &scan, &copy), 0);
	assert_one_sample_of(&copy, "[+0x14]");
	interval_free_rows(&copy);

	assert_false(recent_rename(recent, "other", name_all, "wrong"));
	assert_true(recent_rename(recent, "app", name_all, "late"));
	assert_int_equal(recent_fetch(recent, 0, &fetched), 0);
	assert_one_sample_of(fetched, "late");
	assert_int_equal(fetched->calls.count, 2);
	recent_release(recent, 1);
	recent_let_go(recent, &held);
	recent_free(recent);
}

static void a_gap_closes_the_interval(void **unused)
{
	struct recent *recent = new_recent();

	assert_int_equal(recent_add(recent, part(1, true)), 0);
	assert_int_equal(recent_add(recent, part(5, false)), 0);
	assert_int_equal(recent_unwritten(recent).count, 2);
	recent_free(recent);
}

static struct interval *with_megabytes_of_calls(struct interval *interval)
{
	while (interval->calls.count * sizeof(struct call) < MIB)
		vec_push(&interval->calls, (struct call){ .tid = (uint32_t)interval->calls.count });
	while (interval->probe_events.count * sizeof(struct sample) < MIB)
		vec_push(&interval->probe_events, (struct sample){ 0 });
	return interval;
}

static void calls_and_events_count_towards_the_writers_bound(void **unused)
{
	struct recent *recent = new_recent();

	assert_int_equal(recent_add(recent, with_megabytes_of_calls(part(1, false))), 0);
	assert_true(recent_unwritten(recent).bytes >= 2 * MIB);
	recent_release(recent, 1);
	assert_int_equal(recent_unwritten(recent).bytes, 0);
	recent_free(recent);
}

static void only_the_latest_cuts_that_fit_are_kept(void **unused)
{
	struct recent *recent = new_recent();
	struct held_intervals held = { 0 };

	for (int n = 0; n < 40; n += 2) {
		assert_int_equal(recent_add(recent, with_megabytes_of_calls(part(n, true))), 0);
		if (n < 38) /* Nobody learns of the last cut. */
			recent_keep_cuts(recent);
		assert_int_equal(recent_add(recent, part(n + 1, false)), 0);
		recent_release(recent, 1);
	}
	assert_int_equal(recent_hold(recent, &held), 0);
	assert_in_range(held.list.count, 1, 6);
	assert_int_equal(held.list.items[held.list.count - 1].end_ns, 38 * PART_NS);
	recent_let_go(recent, &held);
	recent_free(recent);
}

static void many_cuts_of_a_busy_interval_do_not_close_it(void **unused)
{
	struct recent *recent = new_recent();
	const struct interval *whole;

	for (int n = 1; n <= 100; n++) {
		struct interval *busy = part(n, n < 100);
		struct sample sample = busy->samples[SIGNAL_CPU].items[0];

		for (int pid = 0; pid < 5000; pid++) {
			struct labels labels = { .value[LABEL_PID] =
							 dict_add_format(busy->dict, "%d", pid) };

			sample.labels = dict_add_labels(busy->dict, &labels);
			vec_push(&busy->samples[SIGNAL_CPU], sample);
		}
		assert_int_equal(recent_unwritten(recent).count, 0);
		assert_int_equal(recent_add(recent, busy), 0);
	}
	assert_int_equal(recent_unwritten(recent).count, 1);
	assert_int_equal(recent_fetch(recent, 0, &whole), 0);
	assert_int_equal(whole->duration_ns, 100 * PART_NS);
	assert_int_equal(whole->samples[SIGNAL_CPU].count, 5001);
	vec_foreach(sample, &whole->samples[SIGNAL_CPU])
		assert_int_equal(sample->count, 100);
	recent_free(recent);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_are_written_as_one_interval),
		cmocka_unit_test(a_packed_interval_is_smaller_and_can_still_be_read_and_named),
		cmocka_unit_test(a_gap_closes_the_interval),
		cmocka_unit_test(calls_and_events_count_towards_the_writers_bound),
		cmocka_unit_test(only_the_latest_cuts_that_fit_are_kept),
		cmocka_unit_test(many_cuts_of_a_busy_interval_do_not_close_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
