/* What a SPEC means in this kernel: what to attach to, and how to read what that gives. */
#pragma once

#include "daemon/collect/latency/target/format.h"

#define EVENT_NAME_SIZE 264

enum hook {
	HOOK_THREAD_PAIR, /* Two tracepoints that fire on one thread. */
	HOOK_KEYED_PAIR,  /* Two that are matched by their fields alone. */
	HOOK_EVENT,	  /* One, which is only counted. */
	HOOK_SYSCALL,
	HOOK_KERNEL_FUNCTION,
	HOOK_USER_FUNCTION,
	HOOK_BLOCK,
	HOOK_RUN_QUEUE,
};

enum value_style {
	VALUE_NONE,
	VALUE_UNSIGNED,
	VALUE_SIGNED,
	VALUE_TEXT,
	VALUE_MOUNT, /* A device, shown as where it is mounted. */
	VALUE_DISK,
	VALUE_BLOCK_OPERATION,
};

/* What the parts of a `struct call_values` mean. The last is its text. */
struct value_names {
	struct {
		char name[FIELD_NAME_SIZE];
		enum value_style style;
	} value[VALUE_NUMBERS + 1];
	uint8_t labels; /* As in `struct probe_plan`. */
};

struct tracepoint {
	uint32_t id;
	char name[EVENT_NAME_SIZE / 2];
};

struct target {
	enum hook hook;
	struct probe_plan plan;
	struct value_names values;
	struct tracepoint enter, exit; /* With HOOK_SYSCALL, what to use if its route is taken. */
	uint32_t route[2];	       /* enum route. A system call may have two numbers. */
	bool has_raw;		       /* Both tracepoints fire in a task, and exist in raw form. */
	bool fires_alone;     /* The kernel often fires only one of them, which is no fault. */
	bool returns_address; /* So only its errors may be shown. */
	const char *caveat;   /* What a user of the probe should know, or NULL. */
};

/* Whether its calls are kept with the thread that began them. */
static inline bool hook_stays_on_thread(enum hook hook)
{
	return hook == HOOK_THREAD_PAIR || hook == HOOK_SYSCALL || hook == HOOK_KERNEL_FUNCTION ||
	       hook == HOOK_USER_FUNCTION;
}
