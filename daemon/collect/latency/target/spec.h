/*
 * A SPEC says what to watch. `NAME=` before it names the probe.
 *
 *   [SUB:]PAIR                                  a discovered or ready-made pair; globs allowed
 *   pair:SUB:ENTER:SUB:EXIT[:KEYS[:FIELDS]]     any two tracepoints
 *   count:SUB:EVENT                             one tracepoint; globs allowed
 *   syscall:NAME                                globs allowed, and "all"
 *   func:FUNCTION, func:/PATH:FUNCTION
 */
#pragma once

#include "lib/error.h"

#define SPEC_SIZE 2048
#define PROBE_NAME_SIZE 64

enum spec_kind {
	SPEC_NAMED_PAIR,
	SPEC_ANY_PAIR,
	SPEC_COUNT,
	SPEC_SYSCALL,
	SPEC_KERNEL_FUNCTION,
	SPEC_USER_FUNCTION,
};

/* `text` points into the parsed text. The other strings point into itself, and are "" where they do
 * not apply. */
struct spec {
	enum spec_kind kind;
	const char *text; /* Without the name. */
	const char *name; /* As given, or else the last part. */
	bool named, is_glob;
	const char *system, *item; /* The item is the pair, event, system call or function. */
	const char *exit_system, *exit_item, *keys, *fields, *path;
	char buffer[SPEC_SIZE];
};

/* Fails with -EINVAL. */
int spec_parse(const char *text, struct spec *spec, struct error *error);
/* fnmatch(), for names. */
bool name_matches(const char *pattern, const char *text);
/* `globs` has spaces between them. */
bool matches_any(const char *globs, const char *text);
/* Whether a glob selects a probe, by its name or by its SPEC. */
bool probe_matches(const char *pattern, const char *name, const char *spec);
