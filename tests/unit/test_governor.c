/* The governor, against a model of a two-CPU machine whose costs follow what it is told. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/governor/governor.h"

#define STEP_NS (10 * NS_PER_SEC)
#define CAPACITY_NS (2.0 * STEP_NS)

/* Costs are percentages of the machine, at full strength. */
struct model {
	struct governor *governor;
	double sampler, hook, timing, quiet_probe, run, forks;
	const char *runner; /* "members" or "root". */
	uint32_t run_divisor, sampler_divisor, probe_divisor, quiet_divisor;
	bool noticed, forks_paused;
};

static bool throttle(void *data, const char *collector, const char *part, uint32_t divisor)
{
	struct model *model = data;

	if (streq(collector, "cpu"))
		model->sampler_divisor = divisor;
	else if (streq(collector, "runs"))
		model->run_divisor = divisor;
	else if (streq(collector, "processes"))
		model->forks_paused = !divisor;
	else if (streq(part, "hot"))
		model->probe_divisor = divisor;
	else
		model->quiet_divisor = divisor;
	return true;
}

static uint64_t ns_of(double percent)
{
	return (uint64_t)(percent / 100 * CAPACITY_NS);
}

/* Returns the mean cost. */
static double run(struct model *model, int intervals)
{
	double total = 0;

	for (int i = 0; i < intervals; i++) {
		__cleanup(interval_freep) struct interval *interval = interval_new();
		double sampler = model->sampler / model->sampler_divisor;
		double extra = model->run / model->run_divisor;
		double probe = model->probe_divisor
				       ? model->hook + model->timing / model->probe_divisor
				       : 0;

		interval->duration_ns = STEP_NS;
		interval->machine.cpus = 2;
		interval_count(interval, COUNTER_COST, "cpu", "", ns_of(sampler / 2 + extra / 4));
		interval_count(interval, COUNTER_COST, "runs", model->runner, ns_of(extra / 4));
		interval_count(interval, COUNTER_COST, "latency", "hot", ns_of(probe));
		interval_count(interval, COUNTER_COST, "latency", "quiet",
			       ns_of(model->quiet_probe));
		interval_count(interval, COUNTER_COST, "processes", "",
			       ns_of(model->forks_paused ? 0 : model->forks));
		governor_observe(model->governor, interval, ns_of(sampler / 2 + extra / 2));
		model->noticed = false;
		vec_foreach(counter, &interval->counters)
			model->noticed |= counter->kind == COUNTER_NOTICE;
		total += sampler + extra + probe + model->quiet_probe;
	}
	return total / intervals;
}

static int set_up(void **state)
{
	struct model *model = malloc(sizeof(*model));

	assert_non_null(model);
	*model = (struct model){ .sampler = 0.2,
				 .quiet_probe = 0.001,
				 .runner = "members",
				 .run_divisor = 1,
				 .sampler_divisor = 1,
				 .probe_divisor = 1,
				 .quiet_divisor = 1 };
	assert_int_equal(governor_new(throttle, model, &model->governor), 0);
	governor_set_budget(model->governor, 1);
	run(model, 6); /* Past the warm-up. */
	*state = model;
	return 0;
}

static int tear_down(void **state)
{
	struct model *model = *state;

	governor_free(model->governor);
	free(model);
	return 0;
}

static void a_burst_changes_nothing(void **state)
{
	struct model *model = *state;

	model->sampler = 15;
	run(model, 1);
	model->sampler = 0.2;
	run(model, 100);
	assert_int_equal(model->sampler_divisor, 1);
	assert_false(model->noticed);
}

static void a_dear_sampler_is_slowed_and_recovers(void **state)
{
	struct model *model = *state;

	model->sampler = 5;
	run(model, 10);
	assert_int_equal(model->sampler_divisor, 8);
	assert_true(run(model, 100) <= 1);
	assert_true(model->noticed);
	assert_int_equal(model->quiet_divisor, 1);
	model->sampler = 0.2;
	run(model, 2);
	assert_int_equal(model->sampler_divisor, 1);
	assert_false(model->noticed);
}

static void a_lasting_fork_storm_pauses_the_hooks_on_processes_and_no_sampler(void **state)
{
	struct model *model = *state;
	int paused = 0;

	model->forks = 4;
	run(model, 3);
	assert_false(model->forks_paused);
	for (int i = 0; i < 100; i++) {
		run(model, 1);
		paused += model->forks_paused;
	}
	assert_in_range(paused, 60, 99);
	assert_int_equal(model->sampler_divisor, 1);
	model->forks = 0.01;
	run(model, 100);
	assert_false(model->forks_paused);
}

static void a_hot_probe_is_sampled_and_the_rest_spared(void **state)
{
	struct model *model = *state;

	model->hook = 0.2;
	model->timing = 10;
	run(model, 10);
	assert_true(model->probe_divisor > 1);
	assert_true(run(model, 100) <= 1);
	assert_int_equal(model->sampler_divisor, 1);
	assert_int_equal(model->quiet_divisor, 1);
}

static void a_probe_whose_hook_is_too_dear_is_paused_and_returns(void **state)
{
	struct model *model = *state;

	model->hook = 20;
	model->timing = 20;
	run(model, 3);
	assert_int_equal(model->probe_divisor, 0);
	run(model, 360);
	assert_true(run(model, 3600) <= 1.05); /* Trying it again stays within the budget. */
	model->hook = model->timing = 0.01;
	run(model, 100);
	assert_int_equal(model->probe_divisor, 1);
	assert_int_equal(model->sampler_divisor, 1);
	assert_false(model->noticed);
}

static void a_busy_sampler_does_not_shield_a_hot_probe(void **state)
{
	struct model *model = *state;

	model->sampler = 0.6;
	model->timing = 50;
	run(model, 2);
	assert_int_not_equal(model->probe_divisor, 1);
}

static void a_members_run_is_bounded_and_lowers_no_other_rate(void **state)
{
	struct model *model = *state;

	model->run = 40;
	for (int i = 0; i < 10; i++) {
		run(model, 1);
		assert_int_equal(model->sampler_divisor, 1);
	}
	assert_true(run(model, 1000) <= 1 + model->sampler + 0.05);
	model->run = 0;
	run(model, 100);
	assert_int_equal(model->run_divisor, 1);
	assert_false(model->noticed);
}

static void runs_that_stop_and_start_gain_nothing(void **state)
{
	struct model *model = *state;
	double total = 0;

	for (int i = 0; i < 1000; i++) {
		model->run = i % 10 ? 0 : 40;
		total += run(model, 1);
	}
	assert_true(total / 1000 <= 1 + model->sampler + 0.1);
}

static void a_boost_is_not_held_back_and_not_charged(void **state)
{
	struct model *model = *state;

	model->runner = "root";
	model->run = 40;
	run(model, 100);
	assert_int_equal(model->run_divisor, 1);
	assert_int_equal(model->sampler_divisor, 1);
}

static void turning_it_off_lets_go(void **state)
{
	struct model *model = *state;

	model->hook = 40;
	run(model, 3);
	assert_int_equal(model->probe_divisor, 0);
	governor_set_budget(model->governor, 0);
	run(model, 20);
	assert_int_equal(model->probe_divisor, 1);
}

static void an_incident_is_sampled_faster_until_half_the_savings_are_spent(void **state)
{
	struct model *model = *state;
	int boosted = 0;

	assert_int_equal(governor_boost(model->governor), 1);
	governor_ask_boost(model->governor, true);
	model->sampler = 0.8;
	/* Each interval overspends by 1.4 budgets, and the savings are 20. */
	for (run(model, 1); governor_boost(model->governor) > 1 && boosted < 100; boosted++) {
		model->sampler = 0.8 * governor_boost(model->governor);
		run(model, 1);
	}
	assert_in_range(boosted, 5, 8);
	assert_int_equal(model->sampler_divisor, 1);
	model->sampler = 0.2;
	run(model, 20);
	assert_int_equal(governor_boost(model->governor), 3);
	governor_ask_boost(model->governor, false);
	run(model, 1);
	assert_int_equal(governor_boost(model->governor), 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_burst_changes_nothing),
		CASE(a_dear_sampler_is_slowed_and_recovers),
		CASE(a_lasting_fork_storm_pauses_the_hooks_on_processes_and_no_sampler),
		CASE(a_hot_probe_is_sampled_and_the_rest_spared),
		CASE(a_probe_whose_hook_is_too_dear_is_paused_and_returns),
		CASE(a_busy_sampler_does_not_shield_a_hot_probe),
		CASE(a_members_run_is_bounded_and_lowers_no_other_rate),
		CASE(runs_that_stop_and_start_gain_nothing),
		CASE(a_boost_is_not_held_back_and_not_charged),
		CASE(an_incident_is_sampled_faster_until_half_the_savings_are_spent),
		CASE(turning_it_off_lets_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
