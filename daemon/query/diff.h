/* What differs between two windows, or two filters: in one signal, or in all that is recorded. */
#pragma once

#include "daemon/query/changes.h"

struct diff_request {
	bool overview;	 /* Compare everything, and not only the query's signal. */
	bool by_share;	 /* Rank one signal by the change in its shares. */
	label_mask keys; /* 0: by function, or in an overview as suits each signal. */
};

/* `base` comes from query_derive(). Neither query has scanned yet. */
int query_diff(struct query *query, struct query *base, const struct diff_request *request,
	       struct diff *diff, struct error *error);
