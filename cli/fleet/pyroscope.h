/* One profile to Pyroscope's POST /ingest, and what its answer means. */
#pragma once

#include "cli/fleet/http.h"
#include "cli/client/profile.h"

struct pyroscope {
	struct http *http;
	const char *url;      /* Of the server; /ingest is added unless it is there. */
	const char *service;  /* NULL: each unit is a service. */
	const json_t *labels; /* More labels, each "key=value". */
	const char *user, *token_file, *tenant; /* Each may be NULL. */
};

enum verdict {
	VERDICT_ACCEPTED,
	VERDICT_LATER, /* Unreachable, overloaded or failing. */
	VERDICT_TOO_OLD,
	VERDICT_REFUSED, /* This profile will never be taken, but others may. */
};

/* Finds what is wrong with the settings before anything is sent. */
int pyroscope_check(const struct pyroscope *server, struct error *error);
/*
 * Returns a verdict, with the reason in `error` unless it was accepted, or a negative errno where
 * no profile would fare better, as with 401. `unit` may be "". A profile that is too large for
 * the server has its smallest stacks merged.
 */
int pyroscope_send(const struct pyroscope *server, struct profile *profile, const char *unit,
		   int64_t *ret_retry_after_ns, struct error *error);
