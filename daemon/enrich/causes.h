/* Gives a wait a cause that a person understands. */
#pragma once

#include "daemon/enrich/idle.h"

/* A kernel stack may hint at several of these. The first in this order is the one that counts. */
enum wait_cause {
	CAUSE_STOPPED,
	CAUSE_PAGE_FAULT,
	CAUSE_MEMORY,
	CAUSE_KERNEL_LOCK,
	CAUSE_FILE_LOCK,
	CAUSE_NFS,
	CAUSE_DEVICE,
	CAUSE_FUSE,
	CAUSE_REMOTE_FILES,
	CAUSE_RCU,
	CAUSE_DISK,
	CAUSE_FUTEX,
	CAUSE_POLL,
	CAUSE_PIPE,
	CAUSE_SOCKET,
	CAUSE_CHILD,
	CAUSE_SLEEP,
	CAUSE_ASYNC,
	CAUSE_SIGNAL,
	CAUSE_IPC,
	CAUSE_DATABASE_LOCK,
	CAUSE_RUN_QUEUE,
	CAUSE_CPU_QUOTA,
	CAUSE_NO_WORK,
	CAUSE_OTHER,
};

const char *wait_cause_name(enum wait_cause cause);
/* What a wait below this kernel function is for; CAUSE_OTHER if it does not tell. */
enum wait_cause wait_hint_of(const char *function);
/* `hint` is the least that wait_hint_of() gave for the stack. */
enum wait_cause wait_cause_of(const struct wait_facts *facts, enum wait_cause hint, bool in_call);
/* For CAUSE_FUTEX, see futex_use_of(). */
enum idle_test wait_idle_test(const struct wait_facts *facts, enum wait_cause cause);
