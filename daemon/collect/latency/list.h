/* Describes the probes, for the socket's methods. Any thread but the collect thread. */
#pragma once

#include "daemon/collect/collector.h"

struct probe;

/*
 * A new array of {"name", "spec", "state", "reason"}, sorted by name. The state is "watched",
 * "waiting" or "paused" (the reason says why), or "available": `probe add SPEC` would watch it.
 * A watched probe's reason is a caveat, if it has one. `pattern` is a glob for the name or the
 * SPEC; NULL gives every probe, and all the pairs and system calls that are available.
 */
int latency_list(struct collect *collect, const char *pattern, json_t **ret, struct error *error);
/* How many probes there may be at once. */
uint32_t latency_probe_limit(struct collect *collect);

/* Entries of such an array. The second needs the table's lock. */
json_t *probe_entry(const char *name, const char *spec, const char *state, const char *reason);
json_t *probe_describe(const struct probe *probe);
