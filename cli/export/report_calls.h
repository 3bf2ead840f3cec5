/* The watched calls' part of the HTML report. */
#pragma once

#include "cli/client/profile.h"

/* LatencyData, as cli/web/report/data.js describes it, cut into the same slices as `profile`. */
int report_calls(struct client *client, const json_t *query, const struct profile *profile,
		 json_t **ret, struct error *error);
