/*
 * Sends history to a server in steps of time, one profile for each unit or container in each step.
 * A step ends where a stored interval does, so no sample is in two of them.
 */
#pragma once

#include "cli/client/client.h"
#include "cli/fleet/cursor.h"
#include "cli/fleet/receiver.h"

struct push {
	struct client *client;
	const json_t *query; /* The signal and filters. */
	struct receiver server;
	struct cursor cursor; /* Where to start. */
	int64_t until_ns;     /* 0: follow, and never give up on the server or the daemon. */
	int64_t step_ns;
	int64_t max_age_ns; /* Once a step is too old, all that is older than this is skipped. */
	int stop_fd;

	uint64_t sent, refused;
	int64_t too_old_ns;
};

/* Where the stored intervals end. For a daemon that does not collect, that is now. */
int push_stored_until(struct client *client, int64_t *ret_ns, struct error *error);
/* -EINTR if it was stopped. */
int push_run(struct push *push, struct error *error);
