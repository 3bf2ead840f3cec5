#include "daemon/collect/latency/target/syscalls.h"

#include <pthread.h>
#include <seccomp.h>

#include "daemon/collect/latency/target/spec.h"
#include "include/arch.h"
#include "lib/text.h"

/* Since Linux 5.1 a new call has one number everywhere. These may be newer than the library. */
#define FIRST_RECENT 451
static const char *const recent[] = {
	"cachestat",	     "fchmodat2",	  "map_shadow_stack", "futex_wake",
	"futex_wait",	     "futex_requeue",	  "statmount",	      "listmount",
	"lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
	"setxattrat",	     "getxattrat",	  "listxattrat",      "removexattrat",
	"open_tree_attr",    "file_getattr",	  "file_setattr",
};

/* The native ones, then the 32-bit ones, as in `enum route`. */
static const char *names[2 * SYSCALL_NUMBERS];

static void read_names(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint32_t architecture = i < SYSCALL_NUMBERS ? SCMP_ARCH_NATIVE : ARCH_AUDIT_32_BIT;
		size_t number = i % SYSCALL_NUMBERS;

		names[i] = number - FIRST_RECENT < ARRAY_SIZE(recent)
				   ? recent[number - FIRST_RECENT]
				   : seccomp_syscall_resolve_num_arch(architecture, (int)number);
	}
}

const char *syscall_name(int number)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_names);
	return names[number];
}

int syscall_resolve(const char *name, struct target *target, struct error *error)
{
	struct nearest nearest = { .typed = name };

	for (int i = 0; i < (int)ARRAY_SIZE(names); i++)
		if (syscall_name(i) && streq(names[i], name))
			target->route[i / SYSCALL_NUMBERS] = ROUTE_SYSCALLS + i;
	if (target->route[0] || target->route[1]) {
		target->hook = HOOK_SYSCALL;
		target->plan.nesting = NEST_SYSCALL;
		target->values = (struct value_names){ 0 };
		target->plan.flags |= matches_any("exit exit_group *sigreturn", name)
					      ? PLAN_NO_RETURN
				      : matches_any("*fork clone*", name) ? PLAN_FORKS
									  : 0;
		return 0;
	}
	for (int i = 0; i < SYSCALL_NUMBERS; i++)
		if (names[i])
			nearest_offer(&nearest, names[i]);
	if (nearest.best)
		return error_set(error, -ENOENT, "no system call '%s'; did you mean %s?", name,
				 nearest.best);
	return error_set(error, -ENOENT,
			 "no system call '%s'; `profctl probe list 'syscall:*'` lists them", name);
}
