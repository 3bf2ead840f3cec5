/* Chooses, from the formats of tracepoints, the fields that make a key, values and a result. */
#pragma once

#include "daemon/collect/latency/target/catalog.h"

int tracepoints_resolve_pair(const struct pair *pair, const char *exit_system,
			     const struct catalog *catalog, struct target *target,
			     struct error *error);
int tracepoints_resolve_event(const char *system, const char *event, const struct catalog *catalog,
			      struct target *target, struct error *error);
