/* Works out, from a SPEC with no glob, what to attach and how to read what it gives. */
#pragma once

#include "daemon/collect/collect.h"
#include "daemon/collect/latency/catalog.h"
#include "daemon/collect/latency/spec.h"

enum hook {
	HOOK_THREAD_PAIR,
	HOOK_KEYED_PAIR,
	HOOK_EVENT,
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
	uint8_t bounded; /* As in the plan. */
};

struct tracepoint {
	uint32_t id;
	char name[EVENT_NAME_SIZE / 2];
};

struct recipe {
	enum hook hook;
	struct probe_plan plan;
	struct value_names values;
	struct tracepoint enter, exit; /* With HOOK_SYSCALL, what to use if its route is taken. */
	bool can_backstop;	       /* Both fire in a task, and exist as raw tracepoints. */
	uint32_t route[2];	       /* enum route. A system call may have two numbers. */
	const char *path, *function;   /* Borrowed from the SPEC. */
	const char *caveat;	       /* What a user of the probe should know, or NULL. */
	bool uneven; /* The kernel often fires one of its events alone, so that is no fault. */
};

/* -ENODEV: it needs a module that is not loaded. May block for seconds. */
int recipe_make(const struct spec *spec, const struct catalog *catalog, struct recipe *recipe,
		struct error *error);

/* pairs.c */

/* Two tracepoints, and lists of FIELD or FIELD=EXIT_FIELD between commas. */
struct pair_request {
	const char *system, *enter, *exit_system, *exit;
	const char *keys;   /* NULL: the identifying fields that both events have. */
	const char *fields; /* Bounded ones to keep, beyond the well-known. */
	enum nesting nesting;
	bool any_thread;
};

int recipe_of_pair(const struct pair_request *request, const struct catalog *catalog,
		   struct recipe *recipe, struct error *error);
int recipe_of_event(const char *system, const char *event, const struct catalog *catalog,
		    struct recipe *recipe, struct error *error);
/* Whether profd's own programs or the locks that they take can fire this tracepoint. */
bool tracepoint_is_unsafe(const char *system, const char *event);

/* syscalls.c */

int recipe_of_syscall(const char *name, struct recipe *recipe, struct error *error);
/* The name of a native system call, to be freed; NULL if the number has none. */
char *syscall_name(int number);

/* functions.c */

int recipe_of_kernel_function(const char *name, struct recipe *recipe, struct error *error);
