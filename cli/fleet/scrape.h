/* Serves GET /metrics, with libmicrohttpd. */
#pragma once

#include "lib/error.h"

/* Writes the body of one answer. It runs on the server's thread. */
typedef int (*scrape_fn)(void *data, FILE *body, struct error *error);

/*
 * Serves until `stop_fd` is readable. `address` is "PORT", ":PORT", "HOST:PORT" or "[IPV6]:PORT";
 * with no host it means loopback.
 */
int scrape_serve(const char *address, int stop_fd, scrape_fn scrape, void *data,
		 struct error *error);
