/* Runs resctrl's updates in the background, and puts their results in intervals. Collect thread. */
#pragma once

#include "daemon/collect/cgroups/tree.h"
#include "lib/worker.h"
#include "daemon/config/config.h"
#include "lib/json.h"

/* A zeroed one is off. */
struct monitor {
	struct resctrl *resctrl;
	struct worker *updater;
	bool updating; /* The updater has `resctrl`, or results that no interval has taken. */
	int64_t updated_ns;
	uint32_t problems;
	size_t wanted, made;
	uint64_t setting; /* A hash of the configured list. */
};

/* Starts, stops or changes what is monitored. */
int monitor_configure(struct monitor *monitor, const struct config *config);
int monitor_close(struct monitor *monitor, const struct cgroup_tree *tree,
		  struct interval *interval);
/* A clause for `status`; "" when it is off. */
void monitor_describe(const struct monitor *monitor, char *text, size_t size);
void monitor_end(struct monitor *monitor);
