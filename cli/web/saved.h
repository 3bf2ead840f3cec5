/* The saved page: the report of a window, with the answers to the commands that its views ask. */
#pragma once

#include "cli/cmdline/cli.h"
#include "cli/export/report.h"

/*
 * `view_words` is one more command line to answer, without its window and filters. `opening` is
 * the part of the address after "#" that the page opens at. Either may be NULL. Free the report
 * whatever the result.
 */
int saved_page_fetch(const struct cli *cli, const json_t *query, const char *const *view_words,
		     const char *opening, struct report *ret, struct error *error);
/* The same, written as export_to() does, with its notes on standard error. */
int saved_page_write(const struct cli *cli, const json_t *query, const char *const *view_words,
		     const char *opening, const char *path, struct error *error);
