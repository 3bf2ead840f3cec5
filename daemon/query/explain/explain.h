/* Says who suffered in an incident or a window, why, and on what evidence. */
#pragma once

#include "daemon/incidents/detector.h"
#include "daemon/query/explain/finding.h"

struct explain_request {
	const char *id; /* One incident, or NULL. */
	/* With no id: the latest incident of the last day, if there is one, in place of the window.
	 */
	bool latest;
	size_t limit;
	struct detector_options options;
	struct path_source paths;
};

struct explanation {
	ARRAY(struct finding) findings; /* The worst first. */
	size_t finding_count;		/* Before the limit. */
	/* If there are none. */
	const char *verdict;
	struct sentences ruled_out;
};

/* For one incident, it sets the query's window to that incident's. */
int query_explain(struct query *query, const struct explain_request *request,
		  struct explanation *ret, struct error *error);
/* Fills in a finding that has only its incident. The query's window and filter do not matter. With
 * a zeroed `paths`, its sentences are fit for any member to read. */
int explain_incident(struct query *query, struct path_source paths, struct finding *finding,
		     struct error *error);
