/*
 * The names of the innermost user functions decide if they can, and otherwise the arguments of the
 * futex call.
 */
#include "daemon/enrich/futexes.h"

#include <ctype.h>

#include "daemon/enrich/names.h"

#define LOCKING_DEPTH 12 /* Locking code is at most this many frames deep. */

enum futex_type {
	FUTEX_MUTEX,
	FUTEX_RWLOCK,
	FUTEX_BARRIER,
	FUTEX_JOIN,
	FUTEX_SEMAPHORE,
	FUTEX_CONDITION,
	FUTEX_UNKNOWN,
};

/*
 * Parts of names. Where a stack has several the first here wins, since each may be built on those
 * below it.
 */
static const struct {
	const char *type;
	enum idle_test test;
	const char *const *functions;
} types[] = {
	[FUTEX_MUTEX] = { "mutex", IDLE_NEVER,
			  NAMES("lll_lock_wait", "pthread_mutex_", "pthread_once", "mtx_lock",
				"Mutex::lock", "Mutex<T>::lock", "mutex::lock", "Mutex::Lock",
				"runtime.lock") },
	[FUTEX_RWLOCK] = { "rwlock", IDLE_NEVER, NAMES("pthread_rwlock_", "RwLock") },
	[FUTEX_BARRIER] = { "barrier", IDLE_IF_LONG, NAMES("barrier_wait", "Barrier::wait") },
	[FUTEX_JOIN] = { "join", IDLE_ALWAYS,
			 NAMES("pthread_join", "pthread_clockjoin", "pthread_timedjoin",
			       "thread::join", "Thread::join") },
	[FUTEX_SEMAPHORE] = { "semaphore", IDLE_IF_LONG,
			      NAMES("sem_wait", "sem_timedwait", "sem_clockwait",
				    "PyThread_acquire_lock") },
	[FUTEX_CONDITION] = { "condition", IDLE_IF_RESTING,
			      NAMES("pthread_cond_", "cnd_wait", "cnd_timedwait",
				    "condition_variable", "Condvar", "g_cond_wait", "Parker::park",
				    "thread::park", "runtime.notesleep", "runtime.notetsleep",
				    "runtime.futex") },
	[FUTEX_UNKNOWN] = { "futex", IDLE_IF_LONG, NULL },
};

static enum futex_type type_of_function(const char *name)
{
	for (int type = 0; type < FUTEX_UNKNOWN; type++)
		if (has_any_part(name, types[type].functions))
			return type;
	return FUTEX_UNKNOWN;
}

static enum futex_type type_of_arguments(enum wait_futex futex, bool left_library)
{
	switch (futex) {
	case WAIT_FUTEX_MUTEX:
	case WAIT_FUTEX_LIKELY_MUTEX:
		return FUTEX_MUTEX;
	case WAIT_FUTEX_CONDITION:
		/* A stripped glibc names its condition waits, but not those of its semaphores. */
		return left_library ? FUTEX_SEMAPHORE : FUTEX_CONDITION;
	case WAIT_FUTEX_PARKED:
		return FUTEX_CONDITION;
	case WAIT_FUTEX_JOIN:
		return FUTEX_JOIN;
	default:
		return FUTEX_UNKNOWN;
	}
}

/* Whether the last part of a name has the word "lock" or "acquire": gate_lock, Gate::Acquire. */
static bool takes_lock(const char *name)
{
	const char *part = name;

	for (const char *at = name; *at; at++)
		if (strchr(":.#", *at))
			part = at + 1;
	for (const char *at = part; *at; at++) {
		size_t length =
			!strncasecmp(at, "lock", 4) ? 4 : !strncasecmp(at, "acquire", 7) * 7;

		if (length && (at == part || at[-1] == '_' || isupper((unsigned char)*at)) &&
		    !islower((unsigned char)at[length]))
			return true;
	}
	return false;
}

struct futex_use futex_use_of(const struct dict *dict, uint32_t stack,
			      const struct wait_facts *facts)
{
	enum futex_type type = FUTEX_UNKNOWN;
	size_t depth, first = 0, library_frames = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);
	uint32_t caller = FRAME_UNKNOWN;

	while (first < depth && dict_frame_is_kernel(dict, frames[first]))
		first++;
	for (size_t i = first; i < MIN(depth, first + LOCKING_DEPTH) && frames[i] > FRAME_OTHER;
	     i++) {
		const struct frame *frame = dict_frame(dict, frames[i]);
		const char *name = dict_string(dict, frame->symbol);
		enum futex_type named = type_of_function(name);

		if (named != FUTEX_UNKNOWN) {
			type = MIN(type, named);
			caller = FRAME_UNKNOWN;
		} else if (is_in_c_library(dict, frames[i])) {
			library_frames += !frame->symbol;
		} else if (!is_lock_wrapper(dict, frames[i])) {
			caller = caller ?: frames[i];
			if (frame->symbol) /* An unnamed one may be more of the locking code. */
				break;
		}
	}
	/* The waiter of a condition goes on to wait for its mutex. */
	if (type == FUTEX_UNKNOWN || (facts->futex == WAIT_FUTEX_MUTEX && type == FUTEX_CONDITION))
		type = type_of_arguments(facts->futex,
					 library_frames >= 2 && caller != FRAME_UNKNOWN);
	/* A lock that is built on a condition variable is no resting place. */
	if (type == FUTEX_CONDITION && !dict_frame_is_runtime(dict, caller) &&
	    takes_lock(function_of(dict, caller)))
		return (struct futex_use){ types[type].type, IDLE_NEVER, caller };
	return (struct futex_use){ types[type].type, types[type].test, caller };
}
