/* All that the HTML page shows, fetched for one window: every signal, and the watched calls. */
#pragma once

#include "cli/client/profile.h"

struct report {
	struct profile profiles[SIGNAL_COUNT]; /* In slices, with each signal's key labels. */
	enum signal_kind first;		       /* The signal that was asked for. */
	json_t *latency;		       /* LatencyData, as cli/web/report/data.js has it. */
};

/* Zero the report first, and free it whatever the result. Shows progress on a terminal. */
int report_fetch(struct client *client, const json_t *query, struct report *ret,
		 struct error *error);
void report_free(struct report *report);
