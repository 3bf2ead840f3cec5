/* Turns the rows that the programs filled into an interval's samples and histograms. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/locks/fields.h"
#include "daemon/model/address_id.h"
#include "daemon/collect/locks/spread.h"

struct lock_namer {
	struct collect *collect;
	struct address_key secret;
	struct lock_fields fields;
};

/* Takes rows as locks_spread() left them. 0 or -ENOMEM. */
int locks_add_rows(struct lock_namer *namer, const lock_row_list *rows, struct interval *interval);
