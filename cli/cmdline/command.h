/* A command of profctl, and the command line that it was given. */
#pragma once

#include "cli/client/client.h"
#include "cli/cmdline/arguments.h"
#include "cli/render/table.h"

struct cli;

/* Has `view`, `run` or both. */
struct command {
	const char *name;
	const char *summary; /* One line, with a capital and no full stop. */
	const char *usage;   /* The operands: "SYMBOL", "[NAME]". A line for each form. Optional. */
	const char *help;    /* Paragraphs, with an empty line between them. They get wrapped. */
	const char *examples; /* Lines of "profctl ...", each maybe after a "# comment" line. */
	const char *verbs;    /* What the first operand may be, between spaces. For completion. */
	const struct option_spec *options;
	uint32_t groups;		/* OPTIONS_* */
	int min_operands, max_operands; /* A maximum of -1: any number. */
	bool stop_at_operand;		/* The operands are a command line of their own. */
	uint32_t default_limit;		/* Rows, without --limit. 0: all. */

	/*
	 * Asks the daemon, keeps the answer in `page->json` and describes it on the page. Prints
	 * nothing, so that the browser can show it too. With --json only `page->json` is printed.
	 */
	int (*view)(struct cli *cli, struct page *page, struct error *error);
	/*
	 * Does anything else, and may call cli_print(). A positive result is the exit status. It
	 * takes the place of `view` on the command line.
	 */
	int (*run)(struct cli *cli, struct error *error);
};

/* All commands, in the order of --help. Ends with NULL. */
typedef const struct command *const *command_list;

struct cli {
	command_list commands;
	const struct command *command;
	struct client *client; /* Connects when it is first used. */
	struct arguments arguments;
	char **operands; /* Ends with NULL. */
	size_t operand_count;
	json_t *query;	/* The window, signal and filters, as on the socket. Always an object. */
	uint32_t limit; /* 0: all. */
	bool json;
};

const struct command *command_find(command_list commands, const char *name);
struct grammar command_grammar(const struct command *command);

/* Options, by their long names. The last one given wins. */

bool cli_flag(const struct cli *cli, const char *name);
/* NULL if it was not given. */
const char *cli_value(const struct cli *cli, const char *name);
/* These leave *value alone if the option was not given. */
int cli_number(const struct cli *cli, const char *name, uint64_t least, uint64_t most,
	       uint64_t *value, struct error *error);
int cli_duration(const struct cli *cli, const char *name, int64_t *value_ns, struct error *error);
int cli_percent(const struct cli *cli, const char *name, double *value, struct error *error);
/* A new array of a list option's words, or of those in `fallback`. NULL: out of memory. */
json_t *cli_list(const struct cli *cli, const char *name, const char *fallback);
