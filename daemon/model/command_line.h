/*
 * Arguments hold passwords, so of a command line only one word may be stored: the script or jar
 * that a runtime or a shell runs, or its module or main class. This finds that word.
 */
#pragma once

#include <limits.h>

#include "daemon/model/code.h"

/* The longest command, with its NUL. */
#define COMMAND_SIZE 192

enum argument_kind {
	ARGUMENT_NONE,
	ARGUMENT_FILE, /* Its name may be stored only if the file exists. */
	ARGUMENT_NAME, /* A module or a class. */
	ARGUMENT_CUT,  /* The arguments ended before they could tell. */
};

struct argument {
	enum argument_kind kind;
	const char *text; /* Within the arguments. */
};

/* The name, without a version, of each runtime or shell; NULL past the last. */
const char *runtime_program(size_t index);
/* Whether a program, such as "python3.11", is one of those. */
bool program_is_runtime(const char *program);
/* `arguments` has a NUL after each word, and begins with argv[0]. A word with no NUL is ignored. */
struct argument command_line_argument(const char *program, const char *arguments, size_t size);
/* "bash rotate-logs.sh". Of a file it has only the last part. */
void command_format(char command[static COMMAND_SIZE], const char *program,
		    struct argument argument);

/* A request for a process's command. Whoever takes it calls `done` once, from any thread. */
struct command_lookup {
	struct code_mapping process;
	/* The script's path from the process's root, or "" to go by its arguments as they are now.
	 */
	char path[PATH_MAX];
	/* With a path, `command` is "" if that file exists. It is NULL if nothing was found. */
	void (*done)(struct command_lookup *lookup, const char *command);
};
