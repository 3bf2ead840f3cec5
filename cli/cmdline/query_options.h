/* Between the common options and the Query that the daemon takes. */
#pragma once

#include "cli/cmdline/command.h"

/*
 * Sets in `query` what the window, signal and filter options say. With the prefix "base-" it reads
 * those of the baseline instead.
 */
int query_from_options(const struct cli *cli, const char *prefix, json_t *query,
		       struct error *error);
/*
 * Adds to the query those of the command's own options that are named after a label, and has the
 * page's header show them as they were typed. `labels` ends with NULL, and outlives the page.
 */
int query_from_own_labels(struct cli *cli, const char *const *labels, struct page *page);
/* Adds one to a Query's "labels", and takes over the pattern. */
int query_put_label(json_t *query, const char *label, json_t *pattern);
