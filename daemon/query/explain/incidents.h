/* Lists the incidents that were raised in a window, from the symptoms that its intervals carry. */
#pragma once

#include "daemon/query/scan.h"

struct incident {
	uint32_t number; /* 0 for what a query has found, and was never raised. */
	enum incident_state state;
	int64_t since_ns, until_ns;
	int64_t recorded_ns; /* The end of the last interval that mentions it. */
	bool ongoing;
	uint32_t cause;			/* As in `struct symptom`. */
	ARRAY(struct symptom) symptoms; /* The worst first. */
};

struct incidents {
	TABLE(struct incident) rows; /* The worst first. */
};

/*
 * Those that overlap the window, and have a symptom that the filter matches. If `id` is not NULL,
 * only that one, or -ENOENT.
 */
int query_incidents(struct query *query, const char *id, struct incidents *ret,
		    struct error *error);

/* These two are for a query that finds symptoms by itself. */

/* Adds a symptom to its incident, in place of an earlier row of the same. */
int incidents_add(struct query *query, struct incidents *incidents, const struct symptom *symptom,
		  int64_t recorded_ns);
/* Sums each incident up, drops those outside the query's window or filter, and sorts the rest. */
void incidents_finish(struct query *query, struct incidents *incidents);

/* crash-loop, stall... */
const char *incident_kind(const struct incident *incident);
