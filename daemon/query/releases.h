/*
 * Makes the memory signal show what is still held. A first pass over the window sums what each
 * stack gave back. The scan then takes that from the stack's gains, the earliest first, so no view
 * sees a release or a negative value.
 */
#pragma once

#include "daemon/query/query.h"

/* A zeroed one has none. */
struct releases {
	struct query *query;
	TABLE(struct release) by_stack;
};

/* Reads the releases of all that `scan` will read. */
int releases_read(struct query *query, const struct scan *scan, struct releases *ret,
		  struct error *error);
/* Leaves in the interval only the gains that the window does not take back. */
void releases_apply(struct releases *releases, struct interval *interval);
