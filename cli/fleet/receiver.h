/* One profile to a server, and what its answer means. */
#pragma once

#include "cli/fleet/protocols.h"

struct receiver {
	struct http *http;
	const struct protocol *protocol;
	const char *url;
	struct tags tags;
	const char *user, *token_file, *tenant; /* Each may be NULL. */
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
int receiver_check(const struct receiver *server, struct error *error);
/*
 * Returns a verdict, with the reason in `error` unless it was accepted, or a negative errno where
 * no profile would fare better, as with 401. A profile that is too large for the server has its
 * smallest stacks merged.
 */
int receiver_send(const struct receiver *server, struct profile *profile, struct retry *retry,
		  struct error *error);
