/* What each cgroup used in a window: the kernel's counters for it, joined with its samples. */
#pragma once

#include "daemon/query/scan.h"

#define CGROUP_LABELS (LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))

/* Every figure includes the cgroups below, but a cgroup's throttling is by its own quota alone. */
struct usage {
	uint32_t name; /* One of the next three, which are strings too. */
	uint32_t path, unit, container;
	/* As in `struct account`. Where the CPU time is not present, it is that of the samples. */
	uint32_t present;
	uint64_t value[ACCOUNT_FIELD_COUNT];
	uint64_t sampled[SIGNAL_COUNT];
	uint32_t hottest; /* The name of the function with the most CPU time. */
	uint64_t hottest_ns;
	struct usage *parent; /* The nearest cgroup above it that is in the list. */
	size_t depth;	      /* How many of those there are. */
};

struct usages {
	TABLE(struct usage) list;
};

/*
 * With `by` LABEL_UNIT or LABEL_CONTAINER, a row is all the cgroups that have that name, and has no
 * parent. Without `samples` it reads only the counters.
 */
int usage_scan(struct query *query, enum label by, bool samples, struct usages *rows,
	       struct error *error);
