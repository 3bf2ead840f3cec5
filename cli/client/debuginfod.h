/* Downloads debug files from the servers in $DEBUGINFOD_URLS. libdebuginfod is opened on demand. */
#pragma once

#include "lib/error.h"

struct debuginfod_client;

int debuginfod_open(struct debuginfod_client **ret, struct error *error);
void debuginfod_close(struct debuginfod_client *servers);
DEFINE_CLEANUP(struct debuginfod_client *, debuginfod_close)

/*
 * Puts the debug file in DIRECTORY/.build-id/XX/REST.debug, whole or not at all, and gives its
 * size. -ENOENT: no server has it. `label` is for the progress line.
 */
int debuginfod_install(struct debuginfod_client *servers, const char *build_id, const char *label,
		       const char *directory, uint64_t *ret_bytes, struct error *error);
