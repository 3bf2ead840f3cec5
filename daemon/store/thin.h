/* Leaves out unwanted samples, or most light ones, before the work of building their stacks. */
#pragma once

#include "daemon/store/table_decoder.h"

/* The table's number of rows must be known. */
enum thinning thin_choose(const struct table_decoder *decoder);
/* Empties rows. Light ones go into others with the same labels, so totals by label stay exact. */
int thin_rows(struct table_decoder *decoder);
void thin_remove_empty(struct table_decoder *decoder);

static inline bool thin_is_empty(const struct sample *row)
{
	return !row->count && !row->value;
}
