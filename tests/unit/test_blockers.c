/* Blockers from planted passes, and what a roll-up keeps of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/collect/blockers/chains.h"
#include "daemon/collect/blockers/owners.h"
#include "daemon/collect/blockers/sleepers.h"
#include "daemon/enrich/blockers.h"
#include "daemon/store/reduce.h"
#include "tests/unit/support/planted.h"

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
	u64map_free(&world->channels.ends);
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

static void wake(struct world *world, const struct seen_thread *sleeper, uint32_t waker)
{
	const struct wake woken = { sleeper->tid, waker, 1, .switches = sleeper->switches };

	assert_non_null(sightings_wake(&world->sightings, &woken));
}

static struct seen_thread in_run_queue(struct seen_thread thread)
{
	thread.record.facts.state = WAIT_RUNNABLE;
	thread.target.kind = TARGET_CPU;
	thread.cpu = 7;
	return thread;
}

/* The time charged for 20 s of waiting, in the middle of which a timer has the waiter do this. */
static uint64_t charged_around_work(uint64_t work_ns)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread victim = waiter(2, TARGET_UNKNOWN, 0), retrier = runner(2, 0);

	for (int i = 0; i < 100; i++)
		PASS(&world, victim, runner(3, 10));
	PASS(&world, in_run_queue(victim), runner(3, 10));
	victim.run_ns = retrier.run_ns = work_ns;
	retrier.cpu = 1;
	PASS(&world, retrier, runner(3, 10));
	victim.switches++;
	for (int i = 0; i < 100; i++)
		PASS(&world, victim, runner(3, 10));
	wake(&world, &victim, 3);
	PASS(&world, retrier, runner(3, 20));
	assert_int_equal(world.sightings.snapshots.count, 0);
	return charged(&world, BLOCKER_THREAD, 10);
}

static void a_wait_goes_on_after_its_thread_is_caught_retrying_but_not_after_work(void **state)
{
	assert_int_equal(charged_around_work(NS_PER_MS), 200 * PASS_NS);
	assert_in_range(charged_around_work(50 * NS_PER_MS), 100 * PASS_NS, 101 * PASS_NS);
}

/* The same, if the waiter is found in another wait for so many passes, which thread 4 ends. */
static uint64_t charged_around_another_wait(int passes)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread victim = waiter(2, TARGET_UNKNOWN, 0), elsewhere = victim;

	for (int i = 0; i < 100; i++)
		PASS(&world, victim, runner(3, 10), runner(4, 40));
	elsewhere.record.stack = 50;
	elsewhere.switches = 1;
	for (int i = 0; i < passes; i++)
		PASS(&world, elsewhere, runner(3, 10), runner(4, 40));
	wake(&world, &elsewhere, 4);
	victim.switches = 2;
	for (int i = 0; i < 100; i++)
		PASS(&world, victim, runner(3, 10), runner(4, 40));
	wake(&world, &victim, 3);
	PASS(&world, runner(2, 0), runner(3, 20));
	assert_int_equal(world.sightings.snapshots.count, 0);
	assert_int_equal(charged(&world, BLOCKER_THREAD, 40), passes * PASS_NS);
	return charged(&world, BLOCKER_THREAD, 10);
}

static void a_wait_goes_on_after_a_short_wait_elsewhere_but_not_after_a_long_one(void **state)
{
	assert_int_equal(charged_around_another_wait(1), 200 * PASS_NS);
	assert_int_equal(charged_around_another_wait(2), 100 * PASS_NS);
}

static void the_head_of_a_queue_is_not_blamed_when_its_own_blocker_is_unknown(void **state)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread head = waiter(2, TARGET_UNKNOWN, 0), next = waiter(3, TARGET_UNKNOWN, 0);

	head.record.stack = next.record.stack = 10;
	for (int i = 0; i < 10; i++)
		PASS(&world, head, next);
	wake(&world, &next, 2);
	PASS(&world, runner(3, 0));
	assert_int_equal(world.sightings.snapshots.count, 0);
	assert_int_equal(world.table.totals.count, 0);
}

static struct seen_thread process(uint32_t pid)
{
	struct seen_thread thread = runner(pid, pid);

	thread.record.task.pid = pid;
	return thread;
}

/* Who is charged for a lock that the id 5 took, if these have its file open. Of 4, 5 and 6. */
static uint32_t flock_holder_among(const struct channel_end *ends, size_t count)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	__cleanup(u64map_free) struct u64map wanted = { 0 };
	struct seen_thread victim = waiter(2, TARGET_FILE_LOCK, 5);
	uint32_t holder = 0;

	victim.target.channel = 99;
	for (int i = 0; i < 10; i++)
		PASS(&world, victim, process(4), process(5), process(6));
	channels_list_unknown(&world.channels, &world.sightings, world.now_ns, &wanted);
	channels_learn_search(&world.channels, &wanted, ends, count, world.now_ns);
	PASS(&world, victim, process(4), process(5), process(6));
	for (uint32_t pid = 4; pid <= 6; pid++)
		if (charged(&world, BLOCKER_THREAD, pid) == 11 * PASS_NS)
			holder = pid;
	assert_int_equal(world.table.totals.count, holder != 0);
	return holder;
}

static void flock_is_charged_to_who_has_the_file_open_and_not_to_a_reused_id(void **state)
{
	const struct channel_end ends[] = { { 99, 4, 200 }, { 99, 6, 100 }, { 99, 5, 300 } };

	assert_int_equal(flock_holder_among(ends, 0), 0);
	assert_int_equal(flock_holder_among(ends, 2), 6);
	assert_int_equal(flock_holder_among(ends, 3), 5);
}

static void a_flock_wait_that_is_too_short_for_a_search_is_charged_to_the_taker(void **state)
{
	__cleanup(world_free) struct world world = { .sightings.limit = 1000 };
	struct seen_thread victim = waiter(2, TARGET_FILE_LOCK, 5), at_work = runner(2, 0);

	victim.target.channel = 99;
	PASS(&world, victim, process(4), process(5));
	for (int i = 0; i < 10; i++) {
		at_work.run_ns += PASS_NS;
		PASS(&world, at_work, process(4), process(5));
	}
	assert_int_equal(charged(&world, BLOCKER_THREAD, 5), PASS_NS);
}

static void a_sleeper_is_skipped_only_while_nothing_about_it_changes(void **state)
{
	__cleanup(sleepers_free) struct sleepers sleepers = { 0 };
	struct seen_thread threads[5];

	for (uint32_t i = 0; i < ARRAY_SIZE(threads); i++) {
		threads[i] = waiter(i + 1, TARGET_UNCHANGED, 0);
		sleepers_add(&sleepers, &threads[i]);
	}
	sleepers_begin_pass(&sleepers, false);
	threads[1].record.facts.flags |= WAIT_LONG;
	threads[2].target.kind = TARGET_UNKNOWN;
	assert_false(sleepers_skip(&sleepers, &threads[1]));
	assert_false(sleepers_skip(&sleepers, &threads[2]));
	assert_true(sleepers_skip(&sleepers, &threads[3]));
	assert_true(sleepers_skip(&sleepers, &threads[4]));
	sleepers_begin_pass(&sleepers, false);
	assert_false(sleepers_skip(&sleepers, &threads[0]));
	assert_true(sleepers_skip(&sleepers, &threads[3]));
	sleepers_begin_pass(&sleepers, true);
	assert_false(sleepers_skip(&sleepers, &threads[3]));
}

/* Whether the first of two threads of a new program, with these stacks, is charged to the other. */
static bool is_blamed(enum wait_link link, enum wait_futex futex, const char *waiting,
		      const char *running)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	static struct resting_places places;
	struct raw_thread waits = { .wait.facts = { WAIT_SLEEPING, WAIT_CALL_FUTEX, .futex = futex,
						    .flags = WAIT_USUAL | WAIT_YOUNG },
				    .link = link };
	struct raw_thread runs = { .wait.sample = 1, .running = true };

	for (int i = 0; i < 2; i++) {
		struct sample sample = { .stack = planted_stack(interval->dict,
								i ? running : waiting) };

		assert_int_equal(vec_push(&interval->samples[SIGNAL_BLOCKERS], sample), 0);
		assert_int_equal(vec_push(&interval->raw_threads, i ? runs : waits), 0);
	}
	assert_int_equal(vec_push(&interval->raw_chains,
				  (struct raw_chain){ { 0, 1 }, 2, .count = 1, .ns = PASS_NS }),
			 0);
	enrich_blockers(&(struct address_key){ 0 }, &places, interval);
	return interval->samples[SIGNAL_BLOCKERS].count;
}

static void only_the_c_librarys_mutex_is_believed_to_name_its_owner(void **state)
{
	assert_true(is_blamed(LINK_LOCK_WORD, WAIT_FUTEX_MUTEX, "main;libc.so.6!0x1234", "work"));
	assert_true(is_blamed(LINK_LOCK_WORD, WAIT_FUTEX_MUTEX, "main;__lll_lock_wait", "work"));
	assert_false(is_blamed(LINK_LOCK_WORD, WAIT_FUTEX_MUTEX,
			       "runtime.lock2;runtime.futex.abi0;futex_wait_[k]", "work"));
	assert_true(is_blamed(LINK_OTHER, WAIT_FUTEX_MUTEX, "runtime.lock2;runtime.futex.abi0",
			      "work"));
}

static void a_semaphore_is_a_lock_among_workers_but_a_queue_if_another_posts_it(void **state)
{
	const char *waiting = "worker;libc.so.6!sem_wait";

	assert_true(is_blamed(LINK_OTHER, WAIT_FUTEX_CONDITION, waiting, "worker;compute"));
	assert_false(is_blamed(LINK_OTHER, WAIT_FUTEX_CONDITION, waiting, "dispatcher;compute"));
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
		cmocka_unit_test(
			a_wait_goes_on_after_its_thread_is_caught_retrying_but_not_after_work),
		cmocka_unit_test(
			a_wait_goes_on_after_a_short_wait_elsewhere_but_not_after_a_long_one),
		cmocka_unit_test(the_head_of_a_queue_is_not_blamed_when_its_own_blocker_is_unknown),
		cmocka_unit_test(flock_is_charged_to_who_has_the_file_open_and_not_to_a_reused_id),
		cmocka_unit_test(
			a_flock_wait_that_is_too_short_for_a_search_is_charged_to_the_taker),
		cmocka_unit_test(a_sleeper_is_skipped_only_while_nothing_about_it_changes),
		cmocka_unit_test(only_the_c_librarys_mutex_is_believed_to_name_its_owner),
		cmocka_unit_test(
			a_semaphore_is_a_lock_among_workers_but_a_queue_if_another_posts_it),
		cmocka_unit_test(a_roll_up_keeps_a_heavy_blocker_whole_and_light_ones_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
