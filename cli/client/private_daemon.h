/*
 * A `profd --no-collect` that serves one file to this process alone, so that a snapshot is read by
 * the same code as a live store. It has no privilege, and ends when this process does.
 */
#pragma once

#include "lib/error.h"

struct private_daemon;

/* A connected descriptor. *daemon starts as NULL, and is started whenever it is not running. */
int private_daemon_connect(struct private_daemon **daemon, const char *file, struct error *error);
/* The same for a daemon that has been started. Any thread may call this. */
int private_daemon_connect_again(const struct private_daemon *daemon);
/* For a daemon that closed a connection: frees it, and fails with its last log line. */
int private_daemon_explain_end(struct private_daemon *daemon, const char *file,
			       struct error *error);
/* Accepts NULL. */
void private_daemon_free(struct private_daemon *daemon);
