/* The sampler's arithmetic: its period, cycles as time, and the cache of stacks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
#include <math.h>

#include "daemon/collect/cpu/cycles.h"
#include "daemon/collect/cpu/period.h"
#include "daemon/collect/stacks/cache.h"
#include "include/bpf/cpu.h"
#include "lib/hash.h"

/* The share of 1,000 samples that land in the first quarter of the work's cycle. */
static double share_of_first_quarter(uint64_t period, double work_hz)
{
	int hits = 0;

	for (int i = 0; i < 1000; i++)
		hits += fmod((double)period * i * work_hz / NS_PER_SEC, 1) < 0.25;
	return hits / 1000.0;
}

static void no_period_is_in_step_with_common_work(void **unused)
{
	static const uint32_t rates[] = { 19, 49, 50, 99, 100, 250, 999, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		const double works[] = { rates[i], 2 * rates[i], 50, 60, 100, 250, 1000 };

		for (uint64_t seed = 0; seed < 100; seed++) {
			uint64_t period = cpu_pick_period(rates[i], seed % 2, hash_u64(seed));
			double change = (double)period * rates[i] / NS_PER_SEC - 1;

			assert_float_equal(change, (seed % 2 ? 0.02 : -0.02), 0.0101);
			for (size_t j = 0; j < ARRAY_SIZE(works); j++)
				assert_float_equal(share_of_first_quarter(period, works[j]), 0.25,
						   0.16);
		}
	}
}

/* The time that is counted for a burst on an idle machine, if the first tick in it is at `tick`. */
static int64_t time_counted(int64_t burst, int64_t tick, uint64_t seed)
{
	struct cpu_activity activity = { .idle = true };
	int64_t period = (int64_t)cpu_pick_period(19, seed % 2, seed), counted = 0;

	for (tick %= period; tick < burst; tick += period) {
		counted += period;
		if (cpu_activity_note(&activity, NS_PER_HOUR + tick, period)) {
			activity.idle = false;
			tick += cpu_speed_up_delay(period, 99);
			period = (int64_t)cpu_pick_period(99, seed / 2 % 2, seed);
		}
	}
	return counted;
}

static void bursts_of_any_length_get_their_time_on_an_idle_machine(void **unused)
{
	const int trials = 4000;

	for (int64_t burst = 2 * NS_PER_MS; burst < NS_PER_SEC; burst += burst / 8) {
		double mean = 0;

		for (int trial = 0; trial < trials; trial++)
			mean += (double)time_counted(burst, trial * 6180339887LL, hash_u64(trial)) /
				trials;
		assert_float_equal(mean, burst, MIN(7 * NS_PER_MS, burst / 5));
	}
}

static void an_idle_spell_ends_at_two_close_ticks_with_samples(void **unused)
{
	struct cpu_activity activity = { .idle = true };
	const int64_t period = 50 * NS_PER_MS;

	assert_false(cpu_activity_note(&activity, 10 * NS_PER_SEC, period));
	assert_false(cpu_activity_note(&activity, 10 * NS_PER_SEC - 1000, period));
	assert_false(cpu_activity_note(&activity, 10 * NS_PER_SEC + 1000, period));
	assert_false(cpu_activity_note(&activity, 12 * NS_PER_SEC, period));
	assert_true(cpu_activity_note(&activity, 12 * NS_PER_SEC + period, period));
	assert_int_equal(activity.samples, 5);
}

static void cycles_share_the_busy_time_of_their_own_cpu(void **unused)
{
	const char *before = "cpu 9 9 9 9\ncpu0 100 0 0 900 0 0 0 7\ncpu2 10 10 10 5 5 10 10 0\n";
	const char *after = "cpu 9 9 9 9\ncpu0 150 0 50 999 9 0 0 8\ncpu2 20 20 20 6 6 20 20 0\n";
	struct cpu_cycles scale = { 0 };

	assert_int_equal(cpu_cycles_update(&scale, before, (uint64_t[]){ 1000, 0, 0 }, 3), 0);
	assert_int_equal(cpu_cycles_to_ns(&scale, 0, 1000), 0);
	assert_int_equal(cpu_cycles_update(&scale, after, (uint64_t[]){ 5000, 0, 1000 }, 3), 0);
	assert_int_equal(cpu_cycles_to_ns(&scale, 0, 1000), 250 * NS_PER_MS);
	assert_int_equal(cpu_cycles_to_ns(&scale, 2, 1000), 500 * NS_PER_MS);
	assert_int_equal(cpu_cycles_to_ns(&scale, 1, 1000), 0);
	/* An interval shorter than a tick keeps the last ratio. */
	assert_int_equal(cpu_cycles_update(&scale, after, (uint64_t[]){ 5004, 0, 1000 }, 3), 0);
	assert_int_equal(cpu_cycles_to_ns(&scale, 0, 4), NS_PER_MS);
	vec_free(&scale.cpus);
}

static void the_cache_gives_back_what_it_took_until_it_expires(void **unused)
{
	struct stack_cache cache = { .limit = 64 * KIB };
	struct stack_record record = { 0 };
	uint64_t words[STACK_WORDS], kept = 0;

	for (record.id = 1; record.id <= 200; record.id++) {
		const struct cached_stack *stack;

		cache.epoch = record.id % 2;
		record.words = (uint16_t)(record.id == 1 ? STACK_WORDS : record.id);
		for (size_t i = 0; i < record.words; i++)
			record.word[i] = hash_u64(record.id << 16 | i) >> (i * record.id % 64);
		stack_cache_add(&cache, &record);
		stack = stack_cache_find(&cache, record.id);
		assert_true(cache.bytes <= cache.limit);
		if (!stack)
			continue;
		kept++;
		stack_cache_unpack(stack, words);
		assert_memory_equal(words, record.word, record.words * sizeof(*words));
	}
	assert_in_range(kept, 50, 199);
	stack_cache_expire(&cache, 1);
	assert_non_null(stack_cache_find(&cache, 1));
	assert_null(stack_cache_find(&cache, 2));
	stack_cache_free(&cache);
	assert_int_equal(cache.bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_period_is_in_step_with_common_work),
		cmocka_unit_test(bursts_of_any_length_get_their_time_on_an_idle_machine),
		cmocka_unit_test(an_idle_spell_ends_at_two_close_ticks_with_samples),
		cmocka_unit_test(cycles_share_the_busy_time_of_their_own_cpu),
		cmocka_unit_test(the_cache_gives_back_what_it_took_until_it_expires),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
