/* The schedule of the passes, and the causes that stacks of several kernels are given. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/collect/waits/schedule.h"
#include "daemon/enrich/waits.h"
#include "daemon/model/waits.h"
#include "tests/unit/support/planted.h"

static void the_rate_falls_as_threads_grow(void **state)
{
	assert_int_equal(schedule_period(10, 1, 400, 2), 100 * NS_PER_MS);
	assert_in_range(schedule_period(9, 1, 2000, 2), 490 * NS_PER_MS, 510 * NS_PER_MS);
	assert_int_equal(schedule_period(10, 1, 2000, 64), 100 * NS_PER_MS);
	assert_int_equal(schedule_period(10, 4, 400, 2), 400 * NS_PER_MS);
	assert_int_equal(schedule_period(1, UINT32_MAX, UINT32_MAX, 1), NS_PER_MIN);
}

/* The period in ms on two CPUs, after passes at 10 Hz that all found the same. */
static int64_t period_after(struct machine_load *load, int seconds, struct wait_pass pass)
{
	for (int i = 0; i < 10 * seconds; i++)
		load_observe(load, &pass, 2, 100 * NS_PER_MS);
	return schedule_relax(100 * NS_PER_MS, load) / NS_PER_MS;
}

static void a_quiet_machine_gets_fewer_passes(void **state)
{
	struct machine_load load = { 0 };

	assert_int_equal(period_after(&load, 4, (struct wait_pass){ 0 }), 100);
	assert_int_equal(period_after(&load, 2, (struct wait_pass){ 0 }), 300);
	assert_int_equal(schedule_relax(500 * NS_PER_MS, &load), NS_PER_SEC);
	assert_int_equal(schedule_relax(2 * NS_PER_SEC, &load), 2 * NS_PER_SEC);
	assert_int_equal(period_after(&load, 9, (struct wait_pass){ .fresh = 1 }), 100);
	assert_int_equal(period_after(&load, 9, (struct wait_pass){ .on_cpu = 1 }), 100);
}

static void a_machine_that_only_computes_gets_fewer_passes(void **state)
{
	const struct wait_pass computing = { .on_cpu = 2, .fresh = 1 };
	struct machine_load load = { 0 };

	assert_int_equal(period_after(&load, 4, computing), 100);
	assert_int_equal(period_after(&load, 60, computing), 300);
	assert_int_equal(period_after(&load, 1, (struct wait_pass){ .on_cpu = 1 }), 300);
	assert_int_equal(period_after(&load, 1, (struct wait_pass){ .on_cpu = 1 }), 100);
	assert_int_equal(period_after(&load, 60, computing), 300);
	load_observe(&load, &(struct wait_pass){ .on_cpu = 8, .held_up = 1 }, 2, 1);
	assert_int_equal(period_after(&load, 1, computing), 100);
	assert_int_equal(period_after(&load, 1, computing), 300);
	assert_int_equal(period_after(&load, 60, (struct wait_pass){ .on_cpu = 8, .held_up = 1 }),
			 100);
}

static void passes_meet_every_phase_of_periodic_work(void **state)
{
	static const int64_t work_ns[] = { 100 * NS_PER_MS, 50 * NS_PER_MS, 200 * NS_PER_MS,
					   4 * NS_PER_MS };

	for (size_t i = 0; i < ARRAY_SIZE(work_ns); i++) {
		struct schedule schedule = { .draws = 7 };
		unsigned int tenths[10] = { 0 };

		for (int pass = 0; pass < 10000; pass++) {
			schedule_open(&schedule, schedule.end_ns, 100 * NS_PER_MS);
			tenths[schedule.due_ns % work_ns[i] * 10 / work_ns[i]]++;
		}
		for (size_t tenth = 0; tenth < ARRAY_SIZE(tenths); tenth++)
			assert_in_range(tenths[tenth], 880, 1120);
	}
}

static void weights_add_up_to_the_time_that_passed(void **state)
{
	struct schedule schedule = { .draws = 7 };
	int64_t total_ns = 0, missed_ns;

	for (int pass = 0; pass < 1000; pass++) {
		schedule_open(&schedule, schedule.end_ns, (1 + pass % 7) * 30 * NS_PER_MS);
		total_ns += schedule_weigh(&schedule, schedule.due_ns + pass % 5 * 40 * NS_PER_MS,
					   &missed_ns);
		assert_int_equal(missed_ns, 0);
	}
	assert_int_equal(total_ns, schedule.end_ns);

	schedule_open(&schedule, 0, NS_PER_SEC);
	assert_int_equal(schedule_weigh(&schedule, NS_PER_MIN, &missed_ns), 2 * NS_PER_SEC);
	assert_int_equal(missed_ns, 58 * NS_PER_SEC);
}

static struct resting_places places;

struct planted_wait {
	struct wait_facts facts;
	const char *stack;
	int from, to; /* The seconds in which it was first and last seen. */
	const char *during, *thread;
	const char *expected; /* "CAUSE[/TYPE][ idle]", and perhaps ": INNERMOST FRAME". */
};

/* Classifies the waits as one interval. The list ends with one that has no stack. */
static void check_interval(const struct planted_wait *waits)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	struct dict *dict = interval->dict;

	for (uint32_t i = 0; waits[i].stack; i++) {
		struct labels labels = {
			.value[LABEL_DURING] = dict_add_string(dict, waits[i].during ?: ""),
			.value[LABEL_THREAD] = dict_add_string(dict, waits[i].thread ?: ""),
		};
		struct sample sample = { .labels = dict_add_labels(dict, &labels),
					 .stack = planted_stack(dict, waits[i].stack) };
		struct raw_wait raw = { .sample = i,
					.facts = waits[i].facts,
					.first_ns = NS_PER_DAY + waits[i].from * NS_PER_SEC,
					.last_ns = NS_PER_DAY + waits[i].to * NS_PER_SEC };

		assert_int_equal(vec_push(&interval->samples[SIGNAL_WAITS], sample), 0);
		assert_int_equal(vec_push(&interval->raw_waits, raw), 0);
	}
	enrich_waits(&(struct address_key){ 0 }, &places, interval);
	vec_foreach(sample, &interval->samples[SIGNAL_WAITS]) {
		const char *type = dict_label(dict, sample->labels, LABEL_TYPE);
		size_t depth;
		uint32_t leaf = dict_frame_name(dict, dict_stack(dict, sample->stack, &depth)[0]);
		char found[200];

		snprintf(found, sizeof(found), "%s%s%s%s: %s",
			 dict_label(dict, sample->labels, LABEL_CAUSE), *type ? "/" : "", type,
			 *dict_label(dict, sample->labels, LABEL_IDLE) ? " idle" : "",
			 dict_string(dict, leaf));
		if (!strchr(waits->expected, ':'))
			*strchr(found, ':') = '\0';
		assert_string_equal(found, waits++->expected);
	}
}

#define INTERVAL(...)                                                                              \
	check_interval((const struct planted_wait[]){ __VA_ARGS__, { .stack = NULL } })

/* One wait of a new program, at its thread's usual place. */
static void check(struct wait_facts facts, const char *during, const char *stack,
		  const char *expected)
{
	memset(&places, 0, sizeof(places));
	facts.flags |= WAIT_USUAL;
	INTERVAL({ facts, stack, .during = during, .expected = expected });
}

#define FACTS(...) ((struct wait_facts){ .state = __VA_ARGS__ })
#define DISK_WAIT WAIT_UNINTERRUPTIBLE, .flags = WAIT_IN_IOWAIT
#define FUTEX_WAIT WAIT_SLEEPING, .call = WAIT_CALL_FUTEX

static void the_kernel_stack_names_what_befell_a_thread(void **state)
{
	check(FACTS(DISK_WAIT), "",
	      "do_fsync_[k];[nfs]!nfs_file_fsync;folio_wait_writeback_[k];io_schedule_[k];schedule_[k]",
	      "NFS: folio_wait_writeback");
	check(FACTS(WAIT_UNINTERRUPTIBLE), "",
	      "[nfsv4]!_nfs4_proc_getattr;[sunrpc]!rpc_wait_bit_killable",
	      "NFS: rpc_wait_bit_killable");
	check(FACTS(DISK_WAIT | WAIT_KERNEL_THREAD, .call = WAIT_CALL_NONE), "",
	      "[sunrpc]!svc_process;[nfsd]!nfsd_commit;[jbd2]!jbd2_log_wait_commit",
	      "disk: jbd2_log_wait_commit");
	check(FACTS(DISK_WAIT), "",
	      "handle_mm_fault_[k];filemap_fault_[k];folio_wait_bit_common_[k]",
	      "page fault: folio_wait_bit_common");
	check(FACTS(WAIT_UNINTERRUPTIBLE), "",
	      "pipe_write_[k];try_to_free_pages_[k];reclaim_throttle_[k]",
	      "memory: reclaim_throttle");
	check(FACTS(WAIT_UNINTERRUPTIBLE, .flags = WAIT_ON_LOCK), "", "[nfs]!nfs_start_io_write",
	      "kernel lock: nfs_start_io_write");
	check(FACTS(WAIT_SLEEPING), "", "[fuse]!fuse_simple_request;[fuse]!request_wait_answer",
	      "FUSE: request_wait_answer");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_READ), "", "[fuse]!fuse_dev_do_read",
	      "device idle: fuse_dev_do_read");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_POLL), "",
	      "get_signal_[k];do_freezer_trap_[k]", "stopped: do_freezer_trap");
	check(FACTS(WAIT_UNINTERRUPTIBLE), "", "mystery_[k]", "other: mystery");
}

static void causes_need_no_kernel_names(void **state)
{
	const char *hidden = "main;[kernel]!0x10";

	check(FACTS(DISK_WAIT), "", hidden, "disk: [kernel+0x10]");
	check(FACTS(DISK_WAIT, .call = WAIT_CALL_FILE, .file = WAIT_FILE_NFS), "", hidden,
	      "NFS: [kernel+0x10]");
	check(FACTS(DISK_WAIT, .call = WAIT_CALL_NONE), "", hidden, "page fault: [kernel+0x10]");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_READ, .file = WAIT_FILE_PIPE), "", hidden,
	      "pipe idle: [kernel+0x10]");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_POLL), "", hidden, "poll idle: [kernel+0x10]");
}

static void a_preempted_thread_shows_what_it_was_doing(void **state)
{
	check(FACTS(WAIT_RUNNABLE), "",
	      "main;clear_page_[k];asm_sysvec_apic_timer_interrupt_[k];irqentry_exit_[k];raw_irqentry_exit_cond_resched_[k]",
	      "run queue: clear_page");
	check(FACTS(WAIT_RUNNABLE, .flags = WAIT_THROTTLED), "", "main", "CPU quota: main");
}

static void the_kind_of_wait_decides_what_evidence_is_needed(void **state)
{
	struct wait_facts long_read = { WAIT_SLEEPING, WAIT_CALL_READ, WAIT_FILE_PIPE,
					.flags = WAIT_LONG };
	struct wait_facts long_write = long_read, long_receive = long_read;

	long_write.call = WAIT_CALL_WRITE;
	long_receive.file = WAIT_FILE_SOCKET;
	check(long_read, "", "read", "pipe idle: read");
	check(long_read, "fetch_row", "read", "pipe: read");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_SLEEP, .flags = WAIT_YOUNG), "", "nap",
	      "sleep");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_SLEEP), "", "nap", "sleep idle");
	check(FACTS(WAIT_STOPPED, .flags = WAIT_LONG), "", "main", "stopped");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_POLL, .flags = WAIT_FOR_REPLY), "", "main",
	      "poll/reply");
	check(FACTS(FUTEX_WAIT, .flags = WAIT_TIMED), "", "sem_timedwait", "futex/semaphore idle");
	check(FACTS(FUTEX_WAIT), "",
	      "Queue.get;Condition.wait;_PyEval_EvalFrameDefault;libc.so.6!sem_wait",
	      "futex/condition idle");
	check(long_write, "", "write", "pipe: write");
	check(long_receive, "", "recv", "socket: recv");
	check(FACTS(WAIT_SLEEPING, .call = WAIT_CALL_POLL), "fetch_row", "epoll_wait",
	      "poll: epoll_wait");
	check(FACTS(WAIT_IDLE, .flags = WAIT_KERNEL_THREAD), "", "worker_thread_[k]",
	      "no work idle: worker_thread");
	check(FACTS(WAIT_SLEEPING, .flags = WAIT_KERNEL_THREAD), "", "[nfsv4]!nfs4_callback_svc",
	      "no work idle: nfs4_callback_svc");
}

static void futexes_are_told_apart(void **state)
{
	struct wait_facts zero = FACTS(FUTEX_WAIT, .futex = WAIT_FUTEX_CONDITION);
	struct wait_facts two = FACTS(FUTEX_WAIT, .futex = WAIT_FUTEX_MUTEX, .flags = WAIT_LONG);

	check(two, "", "stripped!0x10", "futex/mutex: [stripped+0x10]");
	check(two, "", "work;libc.so.6!pthread_cond_wait;libc.so.6!0x10",
	      "futex/mutex: [libc.so.6+0x10]");
	check(zero, "", "work;libc.so.6!pthread_cond_wait;libc.so.6!0x10",
	      "futex/condition idle: [libc.so.6+0x10]");
	check(zero, "query", "work;libc.so.6!pthread_cond_wait",
	      "futex/condition: pthread_cond_wait");
	check(zero, "", "work;libc.so.6!0x20;libc.so.6!0x10", "futex/semaphore: [libc.so.6+0x10]");
	check(zero, "", "[truncated];libc.so.6!0x10", "futex/condition idle: [libc.so.6+0x10]");
	check(zero, "", "PyEval_RestoreThread;python3!0x30;libc.so.6!pthread_cond_timedwait",
	      "futex/GIL: pthread_cond_timedwait");
	check(FACTS(FUTEX_WAIT), "",
	      "runtime.stopm;runtime.notesleep;runtime.futexsleep;runtime.futex.abi0",
	      "futex/condition idle: runtime.futex.abi0");
	check(FACTS(FUTEX_WAIT), "", "work;libc.so.6!syscall", "futex/futex: syscall");
	check(FACTS(FUTEX_WAIT, .flags = WAIT_LONG), "", "work;libc.so.6!syscall",
	      "futex/futex idle: syscall");
}

#define USUAL                                                                                      \
	{                                                                                          \
		WAIT_SLEEPING, WAIT_CALL_POLL, .flags = WAIT_USUAL                                 \
	}
#define UNUSUAL                                                                                    \
	{                                                                                          \
		.state = WAIT_SLEEPING, .call = WAIT_CALL_POLL                                     \
	}
#define RESTS .expected = "poll idle"
#define SHOWS .expected = "poll"
#define REST "worker+0x1;next_job"
#define JOB "worker+0x2;job;ask_peer"

static void a_long_hold_up_does_not_become_the_resting_place(void **state)
{
	INTERVAL({ USUAL, REST, 0, 60, RESTS });
	for (int second = 60; second < 960; second += 10)
		INTERVAL({ UNUSUAL, JOB, second, second + 10, SHOWS },
			 { USUAL, JOB, second, second + 10, SHOWS }); /* New threads join it. */
	INTERVAL({ USUAL, REST, 960, 970, RESTS });
}

static void threads_that_begin_in_an_outage_do_not_make_a_habit_of_it(void **state)
{
	const struct wait_facts habitual =
		FACTS(WAIT_SLEEPING, .call = WAIT_CALL_POLL, .flags = WAIT_USUAL | WAIT_HABITUAL);

	INTERVAL({ USUAL, REST, 0, 60, RESTS });
	INTERVAL({ UNUSUAL, JOB, 60, 400, SHOWS }, { habitual, JOB, 360, 400, SHOWS },
		 { habitual, "worker+0x3;watch;tick", 360, 400, RESTS });
}

static void a_step_of_starting_up_is_not_the_resting_place_for_long(void **state)
{
	INTERVAL({ USUAL, "main+0x1;connect", 0, 0, RESTS });
	INTERVAL({ USUAL, "main+0x2;run;loop", 1, 9, RESTS });
}

static void a_program_first_seen_held_up_is_understood_once_it_recovers(void **state)
{
	INTERVAL({ USUAL, JOB, 0, 3, RESTS });
	INTERVAL({ UNUSUAL, REST, 3, 9, SHOWS }, { USUAL, JOB, 4, 9, SHOWS });
	INTERVAL({ UNUSUAL, REST, 9, 60, RESTS }, { USUAL, JOB, 9, 60, SHOWS });
}

static void a_long_hold_up_under_a_shallower_stack_stays_in_view(void **state)
{
	const char *deep_rest = "worker+0x1;next_job;pop;wait", *job = "worker+0x2;job";

	INTERVAL({ USUAL, deep_rest, 0, 60, RESTS });
	for (int second = 60; second < 960; second += 10)
		INTERVAL({ UNUSUAL, job, second, second + 10, SHOWS });
	INTERVAL({ USUAL, deep_rest, 970, 980, RESTS });
}

static void what_cannot_be_told_is_shown(void **state)
{
	INTERVAL({ USUAL, "tie+0x1;one", 0, 5, SHOWS }, { USUAL, "tie+0x2;other", 0, 5, SHOWS });
	INTERVAL({ UNUSUAL, "computes;stuck", 0, 5, SHOWS });
	INTERVAL({ UNUSUAL, "[truncated];stuck", 0, 5, SHOWS });
	/* Seen in the same pass, the shallower stack is the resting place. */
	INTERVAL({ USUAL, JOB, 0, 5, SHOWS }, { USUAL, REST, 0, 5, RESTS });
}

static void threads_started_through_one_wrapper_rest_each_in_their_place(void **state)
{
	INTERVAL({ USUAL, "spawn;flusher", 0, 5, RESTS }, { USUAL, "spawn;" REST, 0, 5, RESTS },
		 { USUAL, "spawn;" JOB, 3, 5, SHOWS });
}

static void runtimes_are_known_by_their_functions(void **state)
{
	const struct wait_facts park = FACTS(FUTEX_WAIT, .futex = WAIT_FUTEX_CONDITION);

	INTERVAL(
		{ USUAL, "ProcSleep;WaitLatch;WaitEventSetWait",
		  .expected = "database lock/row or table lock" },
		{ USUAL,
		  "pg_advisory_lock_int8;LockAcquireExtended;app!0x10;ProcSleep;WaitLatch;WaitEventSetWait",
		  .expected = "database lock/advisory lock" },
		{ UNUSUAL, "PostgresMain;secure_read;WaitEventSetWait", RESTS },
		{ UNUSUAL, "uv_run;app!0x10", RESTS },
		{ UNUSUAL, "uv_run;app!0x20;app!0x30", SHOWS },
		{ UNUSUAL, "uv_run;uv__io_poll;on_read;query;ask_peer", SHOWS },
		{ park,
		  "java.util.concurrent.locks.ReentrantLock.lock;acquire;park;Unsafe_Park;Parker::park",
		  .thread = "pool-1", .expected = "futex/Java lock" },
		{ park,
		  "java.util.concurrent.ThreadPoolExecutor.getTask;take;park;Unsafe_Park;Parker::park",
		  .expected = "futex/condition idle" },
		{ park, "rb_vm_exec;rb_mutex_lock;libc.so.6!pthread_cond_wait",
		  .expected = "futex/Ruby mutex" },
		{ park, "rayon_core::sleep::Sleep::sleep;std::sync::Condvar::wait",
		  .expected = "futex/condition idle" });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rate_falls_as_threads_grow),
		cmocka_unit_test(a_quiet_machine_gets_fewer_passes),
		cmocka_unit_test(a_machine_that_only_computes_gets_fewer_passes),
		cmocka_unit_test(passes_meet_every_phase_of_periodic_work),
		cmocka_unit_test(weights_add_up_to_the_time_that_passed),
		cmocka_unit_test(the_kernel_stack_names_what_befell_a_thread),
		cmocka_unit_test(causes_need_no_kernel_names),
		cmocka_unit_test(a_preempted_thread_shows_what_it_was_doing),
		cmocka_unit_test(the_kind_of_wait_decides_what_evidence_is_needed),
		cmocka_unit_test(a_long_hold_up_does_not_become_the_resting_place),
		cmocka_unit_test(threads_that_begin_in_an_outage_do_not_make_a_habit_of_it),
		cmocka_unit_test(a_step_of_starting_up_is_not_the_resting_place_for_long),
		cmocka_unit_test(a_program_first_seen_held_up_is_understood_once_it_recovers),
		cmocka_unit_test(a_long_hold_up_under_a_shallower_stack_stays_in_view),
		cmocka_unit_test(what_cannot_be_told_is_shown),
		cmocka_unit_test(threads_started_through_one_wrapper_rest_each_in_their_place),
		cmocka_unit_test(runtimes_are_known_by_their_functions),
		cmocka_unit_test(futexes_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
