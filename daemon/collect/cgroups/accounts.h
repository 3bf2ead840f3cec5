/* What each cgroup used in an interval, from its own files. Collect thread. */
#pragma once

#include "daemon/collect/cgroups/tree.h"
#include "lib/worker.h"

/* Set `tree`, and zero the rest. */
struct accounts {
	struct cgroup_tree *tree;
	struct worker *reader;
	struct batch *background; /* Being read, for the next interval. */
	int64_t background_ns;	  /* When the last one began. */
};

/* Takes the readings that later ones are counted from. */
int accounts_begin(struct accounts *accounts);
/* Adds the accounts to an interval that has its CPU samples already. */
int accounts_close(struct accounts *accounts, struct interval *interval);
void accounts_end(struct accounts *accounts);
