/*
 * What the page learns from profctl. It asks with command lines, and gets what the command would
 * have printed, so its figures are those of the command line. report/answer.js describes the JSON.
 */
#pragma once

#include "cli/cmdline/cli.h"

#define ANSWER_MAX_WORDS 64

/*
 * Runs a command line that only reads, such as "top", "--since=1h", NULL. Any other fails with
 * -EPERM. `query` may be NULL; it gives the window, and the filters if the command takes any.
 */
int answer_command(const struct cli *cli, const json_t *query, const char *const *words,
		   json_t **ret, struct error *error);
/* The Query that some window, signal and filter options stand for. */
int answer_query(const char *const *options, json_t **ret, struct error *error);
/* For each command that the page may run, its options and their choices. NULL: out of memory. */
json_t *answer_options(command_list commands);
