/*
 * The frame of profctl. Each command defines `const struct command NAME_command` in
 * cli/commands/NAME.c. The frame parses its options, runs it, prints its page or its error, and
 * exits with 0, with 2 for -EINVAL (wrong usage) or with 1 for any other failure.
 */
#pragma once

#include "cli/client/client.h"
#include "cli/cmdline/options.h"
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

struct cli {
	const struct command *command;
	struct client *client; /* Connects when it is first used. */
	struct arguments arguments;
	char **operands; /* Ends with NULL. */
	size_t operand_count;
	json_t *query;	/* The window, signal and filters, as on the socket. Always an object. */
	uint32_t limit; /* 0: all. */
	bool json;
};

/* Steps through the commands, in the order of --help. Start with NULL; ends with NULL. */
const struct command *command_next(const struct command *after);
const struct command *command_find(const char *name);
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

/*
 * Calls a query method with "query" and, if the command takes --limit, "limit" added to
 * `parameters`, which it takes over; NULL means that making them failed. Pass `&page->json`.
 */
int cli_query(struct cli *cli, const char *method, json_t *parameters, json_t **ret,
	      struct error *error);
/* Prints a page to standard output, or its JSON with --json. */
int cli_print(const struct cli *cli, struct page *page, struct error *error);
/* Fills a page with the command's `view` and prints it. */
int cli_show(struct cli *cli, struct error *error);
/* The same for a SYMBOL. One that is ambiguous lists its candidates and fails, with `remedy`. */
int cli_show_function(struct cli *cli, const char *remedy, struct error *error);
/*
 * Fills a page as the command line `words` ("callers", "main", NULL) would, over the client of
 * `cli`. `query` may be NULL; it gives whatever the words do not, even where the command has no
 * such option. Set `page->width` first.
 */
int cli_view(const struct cli *cli, const json_t *query, const char *const *words,
	     struct page *page, struct error *error);

/* All of profctl. Returns the exit status. */
int cli_main(int argc, char **argv);
