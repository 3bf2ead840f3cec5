/* A window of the store as a file of its own, fetched from the daemon. */
#pragma once

#include "cli/client/client.h"

/* Writes the file to `stream`. *ret is the last reply: its size and the usual header. */
int snapshot_fetch(struct client *client, const json_t *query, FILE *stream, json_t **ret,
		   struct error *error);
