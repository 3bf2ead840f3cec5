#include "daemon/enrich/runtimes.h"

#include "daemon/enrich/names.h"

#define FRAMES_SEARCHED 24

#define ON(cause) (1U << CAUSE_##cause)
#define DATABASE_LOCK(name)                                                                        \
	.test = IDLE_NEVER, .cause = CAUSE_DATABASE_LOCK, .type = name, .lock = name
#define NAMED_LOCK(name) .causes = ON(FUTEX), .test = IDLE_NEVER, .type = name, .lock = name

/* Distributions strip their programs, so where it can a rule names functions that are exported. */
static const struct runtime_rule rules[] = {
	/* PostgreSQL waits for nearly everything in one epoll_wait(). */
	{ NAMES("pg_advisory_"), .reach = 7, .causes = ON(POLL), DATABASE_LOCK("advisory lock") },
	{ NAMES("ProcSleep"), .reach = 4, DATABASE_LOCK("row or table lock") },
	{ NAMES("LWLockAcquire", "LWLockWaitForVar"), .reach = 1, DATABASE_LOCK("LWLock") },
	{ NAMES("SyncRepWaitForLSN", "ProcWaitForSignal", "ConditionVariableTimedSleep",
		"secure_write"),
	  .reach = 4, .test = IDLE_NEVER },
	{ NAMES("secure_read", "CheckpointerMain", "BackgroundWriterMain", "WalWriterMain",
		"ApplyLauncherMain", "StartAutoVacLauncher", "PgArchiverMain",
		"CheckpointWriteDelay"),
	  .reach = 4, .causes = ON(POLL), .test = IDLE_ALWAYS },

	/* MySQL and MariaDB. A stripped InnoDB has no names below the handler's methods. */
	{ NAMES("MDL_wait::timed_wait"), .reach = 2, DATABASE_LOCK("metadata lock") },
	{ NAMES("thr_multi_lock"), .reach = 4, DATABASE_LOCK("table lock") },
	{ NAMES("lock_wait_suspend_thread", "row_mysql_handle_errors"), .reach = 3,
	  DATABASE_LOCK("row lock") },
	{ NAMES("handler::ha_"), .reach = 8, .causes = ON(FUTEX),
	  DATABASE_LOCK("storage engine lock") },
	{ NAMES("my_net_read"), .reach = 7, .test = IDLE_ALWAYS },
	{ NAMES("thread_pool_generic::wait_for_tasks"), .test = IDLE_ALWAYS },

	/* The JVM. Each waiter has a futex of its own, so the futex does not identify the lock. */
	{ NAMES("ObjectMonitor::enter", "ObjectMonitor::EnterI", "ObjectMonitor::ReenterI",
		"ObjectSynchronizer::enter", "Runtime::monitorenter", "Runtime1::monitorenter",
		"SharedRuntime::monitor_enter", "SharedRuntime::complete_monitor_locking"),
	  .reach = 1, NAMED_LOCK("Java monitor") },
	{ NAMES("SafepointSynchronize::block", "VMThread::wait_until_executed"), .reach = 4,
	  NAMED_LOCK("JVM safepoint") },
	{ NAMES("JVM_Sleep"), .reach = 3, .test = IDLE_IF_OLD, .cause = CAUSE_SLEEP },
	{ NAMES("ReentrantLock", "ReentrantReadWriteLock"), .reach = 8, NAMED_LOCK("Java lock") },
	{ NAMES("ThreadPoolExecutor.getTask", "ForkJoinPool.awaitWork"), .reach = 14,
	  .test = IDLE_ALWAYS },
	{ NAMES("Unsafe_Park"), .reach = 1,
	  .threads = NAMES("pool", "Pool", "worker", "Worker", "exec"), .test = IDLE_IF_RESTING,
	  .type = "Java park", .lock = "Java park", .interpreted = true },
	{ NAMES("Unsafe_Park"), .reach = 1, .test = IDLE_IF_LONG, .type = "Java park",
	  .lock = "Java park", .interpreted = true },
	{ NAMES("GangWorker::", "WorkerTaskDispatcher::", "os::signal_wait",
		"Monitor::wait_without_safepoint_check"),
	  .reach = 2, .test = IDLE_ALWAYS },
	{ NAMES("Monitor::wait", "PosixSemaphore::"), .reach = 1, .test = IDLE_IF_RESTING,
	  .interpreted = true },

	/* Go's threads go idle while its goroutines wait, which hides those waits from profd. */
	{ NAMES("runtime.notesleep", "runtime.notetsleep", "runtime.netpoll", "runtime.sysmon"),
	  .reach = 2, .test = IDLE_ALWAYS },

	/* Python. The only futexes in its runtime's state are the GIL's. */
	{ .word = "_PyRuntime", NAMED_LOCK("GIL") },
	{ NAMES("take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"), .reach = 1,
	  NAMED_LOCK("GIL") },
	{ NAMES("Condition.wait", "Thread._wait_for_tstate_lock"), .reach = 8, .causes = ON(FUTEX),
	  .test = IDLE_IF_RESTING, .type = "condition", .interpreted = true },
	{ NAMES("_PyEval_EvalFrameDefault"), .reach = 10, .interpreted = true },

	/* Ruby. */
	{ NAMES("gvl_acquire", "thread_sched_wait_running_turn"), .reach = 1, NAMED_LOCK("GVL") },
	{ NAMES("rb_mutex_lock", "rb_mutex_synchronize"), .reach = 4, NAMED_LOCK("Ruby mutex") },
	{ NAMES("rb_vm_exec"), .reach = 14, .interpreted = true },

	/* The pools of Rust's Tokio and Rayon, and the event loops of libuv and nginx. */
	{ NAMES("multi_thread::park::Parker", "multi_thread::worker::Context::park",
		"blocking::pool::Inner::run", "rayon_core::sleep::Sleep::"),
	  .reach = 2, .test = IDLE_ALWAYS },
	{ NAMES("uv__io_poll", "uv_run", "ngx_process_events_and_timers"), .reach = 1,
	  .causes = ON(POLL), .test = IDLE_ALWAYS },

	/* These wait in many places for a user, or for another program whose own waits show. */
	{ .programs = NAMES("sh", "bash", "dash", "zsh", "fish", "make", "sshd", "sshd-session"),
	  .causes = ON(CHILD) | ON(POLL) | ON(DEVICE) | ON(PIPE),
	  .test = IDLE_ALWAYS },
};

_Static_assert(ARRAY_SIZE(rules) <= 64, "a set of rules is one word");

/* A bit for each rule that names the frame's function. */
static uint64_t rules_naming(struct dict *dict, struct u64map *cache, uint32_t frame)
{
	uint32_t symbol = dict_frame(dict, frame)->symbol;
	const uint64_t *known = u64map_find(cache, symbol);
	uint64_t found = 0;

	if (known)
		return *known;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		found |= (uint64_t)has_any_part(dict_string(dict, symbol), rules[i].functions) << i;
	dict->failed |= u64map_set(cache, symbol, found) < 0;
	return found;
}

static bool meets_other_conditions(const struct runtime_rule *rule, const struct dict *dict,
				   const struct runtime_wait *wait)
{
	const char *const *program = rule->programs;
	uint32_t labels = wait->sample->labels;

	while (program && *program && !streq(*program, dict_label(dict, labels, LABEL_COMM)))
		program++;
	return (!program || *program) && (!rule->word || streq(rule->word, wait->word)) &&
	       (!rule->causes || rule->causes & 1U << wait->cause) &&
	       (!rule->threads ||
		has_any_part(dict_label(dict, labels, LABEL_THREAD), rule->threads));
}

const struct runtime_rule *runtime_rule_find(struct dict *dict, struct u64map *cache,
					     const struct runtime_wait *wait, uint32_t *ret_caller)
{
	/* The frames outside the kernel and the C library, innermost first. */
	struct {
		size_t index;
		uint64_t rules;
	} own[FRAMES_SEARCHED];
	size_t depth, count = 0;
	const uint32_t *frames = dict_stack(dict, wait->sample->stack, &depth);

	for (size_t i = 0; i < depth && count < FRAMES_SEARCHED; i++)
		if (!dict_frame_is_kernel(dict, frames[i]) && !is_lock_wrapper(dict, frames[i])) {
			own[count].index = i;
			own[count++].rules = rules_naming(dict, cache, frames[i]);
		}
	for (size_t number = 0; number < ARRAY_SIZE(rules); number++) {
		const struct runtime_rule *rule = &rules[number];
		size_t caller = 0;

		/* The search goes on past its reach while the names still match. */
		for (size_t i = 0; i < count; i++)
			if (own[i].rules >> number & 1)
				caller = own[i].index + 1;
			else if (i >= rule->reach)
				break;
		if ((rule->functions && !caller) || !meets_other_conditions(rule, dict, wait))
			continue;
		if (caller && rule->lock)
			*ret_caller = caller < depth ? frames[caller] : FRAME_UNKNOWN;
		return rule;
	}
	return NULL;
}
