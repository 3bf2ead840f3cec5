#pragma once

#include "daemon/collect/collector.h"

extern const struct collector blockers_collector;

/*
 * Any thread. The path of the file that a LABEL_LOCK names, for the caller to free. NULL if the
 * daemon has not seen that file, or has forgotten it.
 */
char *blockers_locked_path(struct collect *collect, const char *lock);
