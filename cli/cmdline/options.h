/* Command-line options as tables, which parsing, --help, completion and the man page all walk. */
#pragma once

#include "lib/util.h"

/* A table of these ends with a zeroed one. */
struct option_spec {
	const char *name;    /* "since", for --since. */
	char letter;	     /* 'S', or 0. */
	const char *value;   /* "TIME", "FILE"...; NULL for a flag that takes none. */
	const char *help;    /* One line, in lower case, with no full stop. */
	const char *choices; /* Words between spaces. Any other value is refused. Optional. */
	bool list;	     /* Takes values between commas, and adds up when it is repeated. */
};

/* The common options that a command takes. --socket and --help always apply. */
#define OPTIONS_WINDOW (1U << 0)   /* --since, --until */
#define OPTIONS_SIGNAL (1U << 1)   /* --signal, --all */
#define OPTIONS_WHO (1U << 2)	   /* --pid, --comm, --cgroup, --unit, --run, --during... */
#define OPTIONS_CODE (1U << 3)	   /* --kernel, --user, --dso, --slower-than */
#define OPTIONS_JSON (1U << 4)	   /* --json */
#define OPTIONS_LIMIT (1U << 5)	   /* --limit */
#define OPTIONS_FILE (1U << 6)	   /* --file */
#define OPTIONS_ALWAYS (1U << 7)   /* --socket, --help */
#define OPTIONS_BASELINE (1U << 8) /* --shift, --base-since, --base-comm... */
#define OPTIONS_FILTER (OPTIONS_WHO | OPTIONS_CODE)
#define OPTIONS_QUERY (OPTIONS_WINDOW | OPTIONS_FILTER | OPTIONS_JSON | OPTIONS_FILE)

struct option_group {
	uint32_t bit;
	const char *title;
	const struct option_spec *options;
};

/* Ends with a zeroed one. */
extern const struct option_group option_groups[];

/* What a command accepts. One of its own options hides a common one of the same name or letter. */
struct grammar {
	const char *command;
	const struct option_spec *own; /* May be NULL. */
	uint32_t groups;
	bool stop_at_operand; /* All from the first operand on are operands. */
};

/* Steps through the options that apply, own ones first. Start with NULL; ends with NULL. */
const struct option_spec *grammar_next(const struct grammar *grammar,
				       const struct option_spec *after);
/* The option that a word such as "--since=1h" or "-S" begins with, or NULL. */
const struct option_spec *grammar_find(const struct grammar *grammar, const char *word);
/* By its long name, in one table, which may be NULL. */
const struct option_spec *options_find(const struct option_spec *table, const char *name);
