/* One profile to Pyroscope's POST /ingest, and what its answer means. */
#pragma once

#include "cli/fleet/http.h"
#include "cli/client/profile.h"

struct pyroscope {
	struct http *http;
	const char *url;      /* Of the server; /ingest is added unless it is there. */
	const char *service;  /* NULL: each container or unit is a service. */
	const json_t *labels; /* More labels, each "key=value". */
	const char *user, *token_file, *tenant; /* Each may be NULL. */
};

/* Whose samples a profile holds. Each may be "". */
struct origin {
	const char *unit, *container;
};

enum verdict {
	VERDICT_ACCEPTED,
	VERDICT_LATER, /* Unreachable, overloaded or failing. */
	VERDICT_TOO_OLD,
	VERDICT_REFUSED, /* This profile will never be taken, but others may. */
};

/* What the earlier tries of one profile showed. Zero it before the first. */
struct retry {
	int64_t after_ns;	   /* From Retry-After. */
	unsigned int rate_limited; /* How many of the last answers were about the rate limit. */
};

/* Finds what is wrong with the settings before anything is sent. */
int pyroscope_check(const struct pyroscope *server, struct error *error);
/*
 * Returns a verdict, with the reason in `error` unless it was accepted, or a negative errno where
 * no profile would fare better, as with 401. A profile that is too large for the server has its
 * smallest stacks merged.
 */
int pyroscope_send(const struct pyroscope *server, struct profile *profile,
		   const struct origin *origin, struct retry *retry, struct error *error);
