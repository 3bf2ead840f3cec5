/*
 * The HTML report: one file that holds every signal and the watched calls for a window, with its
 * style and its script. It may load nothing else. cli/web/report/data.js describes its data.
 */
#pragma once

#include "cli/export/export.h"

/* A zeroed one is empty. */
struct report {
	json_t *data;
	json_t *header; /* Of the signal that was asked for. */
	struct sentence title, window;
};

/* Free the report whatever the result. Shows progress on a terminal. */
int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error);
void report_free(struct report *report);
/* An export_fn, whose data is a report. */
int html_write(void *data, FILE *stream);
