/* What happened in a window. Filters choose by process and cgroup, and leave events that have none.
 */
#pragma once

#include "daemon/query/scan.h"

struct events_request {
	uint32_t kinds;	 /* An EVENT_BIT() for each kind wanted; 0 for all. */
	bool kernel_log; /* Only for root. */
};

struct listed_event {
	struct event event;
	const char *summary; /* One line that names who, and what happened to it. */
	ARRAY(uint32_t) log; /* Strings. */
};

struct events {
	/* In order of time. A unit's starts and stops in a restart loop are one row. */
	ARRAY(struct listed_event) rows;
};

int query_events(struct query *query, const struct events_request *request, struct events *events,
		 struct error *error);
