/* The starts and stops of services and containers, which show as their cgroups come and go. */
#pragma once

#include "daemon/collect/cgroups/tree.h"

/* A zeroed one is empty. */
struct unit_changes {
	VEC(struct unit_change) list;
	uint64_t lost;
};

/* Call this when a cgroup has just been made or removed. It passes over those of other kinds. */
void unit_changes_note(struct unit_changes *changes, const struct cgroup_tree *tree,
		       struct cgroup *cgroup, bool removed);
/* Moves them into the interval's events. */
int unit_changes_drain(struct unit_changes *changes, const struct cgroup_tree *tree,
		       struct interval *interval);
