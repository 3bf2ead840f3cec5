/* The JSON files in which container runtimes keep names. */
#pragma once

#include "lib/util.h"

/*
 * Copies the string under `key` in one of Docker's objects, or the first name of the entry whose id
 * is `key` in one of Podman's lists.
 */
int runtime_json_find(int fd, const char *key, char *value, size_t size);
