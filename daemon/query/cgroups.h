/* Ranks the usage of cgroups, units or containers, as a table or a tree. */
#pragma once

#include "daemon/query/usage.h"

enum cgroup_order {
	BY_CPU,
	BY_THROTTLED,
	BY_PRESSURE,
	BY_MEMORY,
	BY_WAIT,
	BY_LOCK,
	BY_CACHE,
	BY_TRAFFIC,
	BY_NAME,
};

struct cgroups_request {
	enum label by; /* LABEL_CGROUP, LABEL_UNIT or LABEL_CONTAINER. */
	enum cgroup_order order;
	bool tree;    /* Each row is followed by those below it. */
	size_t limit; /* In a tree, the rows above these come too. */
};

struct cgroups {
	ARRAY(const struct usage *) rows;
	size_t row_count; /* Before the limit. */
};

int query_cgroups(struct query *query, const struct cgroups_request *request,
		  struct cgroups *cgroups, struct error *error);
