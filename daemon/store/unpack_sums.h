/*
 * Reads the flat half of a table of samples, and sums its rows on the way (`struct summing`). Most
 * of a flat profile's time would otherwise go to writing rows that are read once and added up.
 */
#pragma once

#include "daemon/store/table_decoder.h"

/* Whether sums are asked for, and the table's columns are those of a `struct sample`. */
bool can_unpack_sums(const struct table_decoder *decoder);
/* The cursor is at the first column. Rows come in the order of the first sample of each. */
int unpack_sums(struct table_decoder *decoder);
