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
	json_t *query;	/* With the ends of its window fixed. */
	struct sentence title, window;
};

/* Free the report whatever the result. Shows progress on a terminal. */
int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error);
void report_free(struct report *report);
/* The machine, from the header of a query for CPU time, and the page's span. NULL: no memory. */
json_t *report_about(const json_t *header, int64_t since_ns, int64_t until_ns);

/* An export_fn, whose data is a report. */
int html_write(void *data, FILE *stream);
/* The same page with no data in it, for `profctl web`, and the two files that it loads. */
void html_write_live(FILE *stream);
void html_write_style(FILE *stream);
void html_write_script(FILE *stream);
