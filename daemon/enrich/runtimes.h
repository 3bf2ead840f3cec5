/* What profd knows about where particular programs and runtimes wait. */
#pragma once

#include "daemon/enrich/causes.h"
#include "lib/u64map.h"

/* It applies to a sleeping thread that meets all the conditions that are set. */
struct runtime_rule {
	const char *const *functions; /* Part of the name of a user function on the stack. */
	unsigned int reach;	      /* How many calls further in it may wait, less libc's. */
	const char *const *threads;   /* Part of the thread's name. */
	const char *const *programs;  /* The process's name. */
	const char *word;	      /* The variable that holds the futex word. */
	uint32_t causes;	      /* A bit for each cause that the wait may have. */

	/* What then holds. A field that is 0 changes nothing. */
	enum idle_test test;
	enum wait_cause cause;
	const char *type;
	const char *lock; /* A name for all such waits of a process, in place of their futexes. */
	/* Native frames do not tell one wait from another, so each thread is judged alone. */
	bool interpreted;
};

struct runtime_wait {
	const struct sample *sample;
	enum wait_cause cause;
	const char *word;
};

/*
 * The first rule that applies, or NULL. If it names functions, *ret_caller becomes the frame that
 * called them. `cache` starts empty, and serves one dictionary.
 */
const struct runtime_rule *runtime_rule_find(struct dict *dict, struct u64map *cache,
					     const struct runtime_wait *wait, uint32_t *ret_caller);
