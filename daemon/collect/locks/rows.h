/* Turns the rows that the programs filled into an interval's samples and histograms. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/locks/estimate.h"
#include "daemon/collect/locks/fields.h"

/* Takes rows as locks_estimate() left them, and sorts them. 0 or -ENOMEM. */
int locks_add_rows(struct collect *collect, struct lock_fields *fields, lock_row_list *rows,
		   struct interval *interval);
