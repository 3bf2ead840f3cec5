/* `probe add` and `probe remove`. A rule is tried, and kept only if it works. */
#pragma once

#include "daemon/collect/collector.h"

struct probe_change {
	const char *text; /* [NAME=]SPEC to add; a glob of names or SPECs to remove. */
	bool removes, save;
	bool wait;	/* Keep a probe whose target does not exist yet. */
	int64_t for_ns; /* Undo the change after this long. 0: never. */
};

/*
 * Acts before it returns, and appends the probes concerned to `probes`, as latency_list() gives
 * them, with the further states "skipped" and "removed". A refusal changes nothing. Any thread but
 * the collect thread. The ids of removed probes are free again after the next drain.
 */
int latency_change(struct collect *collect, const struct probe_change *change, json_t *probes,
		   struct error *error);
