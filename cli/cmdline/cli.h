/*
 * Runs profctl's commands. Each defines `const struct command NAME_command` in cli/commands/NAME.c.
 * cli_main() parses its options, runs it, prints its page or its error, and exits with 0, with 2
 * for -EINVAL (wrong usage) or with 1 for any other failure.
 */
#pragma once

#include "cli/cmdline/command.h"
#include "cli/render/print.h"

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
int cli_main(command_list commands, int argc, char **argv);
