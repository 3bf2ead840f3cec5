/* Blockers from planted passes, and what a roll-up keeps of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/collect/blockers/chains.h"
#include "daemon/collect/blockers/owners.h"
#include "daemon/store/reduce.h"

#define PASS_NS (100 * NS_PER_MS)

struct world {
	struct sightings sightings;
	struct channels channels;
	struct chain_table table;
	int64_t now_ns;
};

static void world_free(struct world *world)
{
	sightings_free(&world->sightings);
	chain_table_free(&world->table);
}

static struct seen_thread waiter(uint32_t tid, enum target_kind kind, uint32_t owner)
{
	return (struct seen_thread){ .record = { .task.pid = 1, .facts.state = WAIT_SLEEPING },
				     .target = { .kind = kind, .owner = owner },
				     .tid = tid,
				     .inner_tid = tid };
}

static struct seen_thread runner(uint32_t tid, uint64_t stack)
{
	return (struct seen_thread){ .record = { .task.pid = 1, .stack = stack },
				     .tid = tid,
				     .inner_tid = tid,
				     .running = true };
}

static void pass(struct world *world, const struct seen_thread *threads, size_t count)
{
	struct snapshot *snapshot;

	world->now_ns += PASS_NS;
	for (size_t i = 0; i < count; i++)
		assert_non_null(sightings_see(&world->sightings, &threads[i], world->now_ns, true));
	sightings_end_pass(&world->sightings, world->now_ns);
	snapshot = sightings_snapshot(&world->sightings, world->now_ns, PASS_NS);
	if (snapshot)
		owners_find(&world->sightings, snapshot);
	chains_follow(&world->sightings, &world->channels, world->now_ns, &world->table);
}

#define PASS(world, ...)                                                                           \
	pass(world, (const struct seen_thread[]){ __VA_ARGS__ },                                   \
	     ARRAY_SIZE(((const struct seen_thread[]){ __VA_ARGS__ })))

/* The time of the chains that end so, at a thread with this stack. */
static uint64_t charged(const struct world *world, enum blocker_kind end, uint64_t stack)
{
	uint64_t ns = 0;

	for (size_t i = 0; i < world->table.totals.count; i++) {
		const struct chain *chain = intern_data(&world->table.chains, i);
		const struct chain_thread *last =
			intern_data(&world->table.threads, chain->threads[chain->length - 1]);

		if (chain->end == end && last->record.stack == stack)
			ns += world->table.totals.items[i].ns;
	}
	return ns;
}

static void an_hours_wait_is_charged_whole_with_stacks_from_all_of_it(void **state)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	const int passes = NS_PER_HOUR / PASS_NS;

	for (int i = 0; i < passes; i++) {
		PASS(&world, waiter(2, TARGET_UNKNOWN, 0), runner(3, i < passes / 4 ? 10 : 20));
		assert_in_range(world.sightings.count, 0, 100);
	}
	assert_int_equal(world.table.totals.count, 0);
	assert_non_null(sightings_wake(&world.sightings,
				       &(struct wake){ .tid = 2, .waker_tid = 3, .waker_pid = 1 }));
	PASS(&world, runner(2, 0), runner(3, 30));
	assert_int_equal(charged(&world, BLOCKER_THREAD, 10) + charged(&world, BLOCKER_THREAD, 20),
			 NS_PER_HOUR);
	assert_in_range(charged(&world, BLOCKER_THREAD, 10), 10 * NS_PER_MIN, 20 * NS_PER_MIN);
	assert_int_equal(world.sightings.snapshots.count, 0);
}

static void a_circle_is_a_deadlock_only_if_nobody_in_it_runs(void **state)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread first = waiter(2, TARGET_LOCK_WORD, 3);
	struct seen_thread second = waiter(3, TARGET_LOCK_WORD, 2);

	for (int i = 0; i < 10; i++) {
		second.switches++;
		PASS(&world, first, second);
	}
	assert_int_equal(charged(&world, BLOCKER_DEADLOCK, 0), 0);
	for (int i = 0; i < 10; i++)
		PASS(&world, first, second);
	assert_int_equal(charged(&world, BLOCKER_DEADLOCK, 0), 20 * PASS_NS);
}

static void a_file_locks_sleeping_holder_is_charged_and_not_the_thread_that_joins_it(void **state)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread victim = waiter(9, TARGET_FILE_LOCK, 1);
	struct seen_thread joiner = waiter(1, TARGET_NONE, 0), holder = waiter(2, TARGET_NONE, 0);

	victim.record.task.pid = 9;
	joiner.record.facts.futex = WAIT_FUTEX_JOIN;
	holder.record.stack = 10;
	for (int i = 0; i < 50; i++) {
		PASS(&world, victim, joiner, holder);
		sightings_set_resting(&world.sightings, sightings_find(&world.sightings, 2), true);
	}
	assert_int_equal(charged(&world, BLOCKER_THREAD, 10), 50 * PASS_NS);
}

static void add_row(struct table *table, const char *name, uint32_t pid, uint64_t ns)
{
	struct dict *dict = table->dict;
	struct labels labels = { .value = {
					 [LABEL_PID] = dict_add_format(dict, "%u", pid + 1),
					 [LABEL_COMM] = dict_add_string(dict, "victim"),
					 [LABEL_BLOCKER] = dict_add_string(dict, name),
					 [LABEL_BLOCKER_PID] = dict_add_format(dict, "%u", pid),
					 [LABEL_BLOCKER_TID] = dict_add_format(dict, "%u", pid),
					 [LABEL_CHAIN] = dict_add_string(dict, "mutex"),
				 } };

	assert_int_equal(table_grow(table, 1), 0);
	*(struct sample *)table_row(table, table->rows.count - 1) =
		(struct sample){ dict_add_labels(dict, &labels), .count = 1, .value = ns };
}

static void a_roll_up_keeps_a_heavy_blocker_whole_and_light_ones_by_name(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	__cleanup(table_release) struct table table =
		table_empty((enum table_kind)SIGNAL_BLOCKERS, dict);
	uint64_t light_ns = 0;

	add_row(&table, "back", 30, NS_PER_MIN);
	for (uint32_t pid = 100; pid < 10100; pid++)
		add_row(&table, "cc1", pid, NS_PER_MS);
	assert_int_equal(table_reduce(&table, &(struct quota){ .rows = 256 }), 1);
	assert_in_range(table.rows.count, 2, 256);
	for (size_t i = 0; i < table.rows.count; i++) {
		const struct sample *row = table_row(&table, i);

		assert_string_equal(dict_label(dict, row->labels, LABEL_COMM), "victim");
		assert_string_equal(dict_label(dict, row->labels, LABEL_CHAIN), "mutex");
		if (streq(dict_label(dict, row->labels, LABEL_BLOCKER), "cc1"))
			light_ns += row->value;
		else
			assert_string_equal(dict_label(dict, row->labels, LABEL_BLOCKER_PID), "30");
	}
	assert_int_equal(light_ns, 10 * NS_PER_SEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_hours_wait_is_charged_whole_with_stacks_from_all_of_it),
		cmocka_unit_test(a_circle_is_a_deadlock_only_if_nobody_in_it_runs),
		cmocka_unit_test(
			a_file_locks_sleeping_holder_is_charged_and_not_the_thread_that_joins_it),
		cmocka_unit_test(a_roll_up_keeps_a_heavy_blocker_whole_and_light_ones_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
