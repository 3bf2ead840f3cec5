/*
 * Leaves out the frames of a language runtime's own code that lie inside the outermost managed
 * frame, so that time in an interpreter belongs to the function that it runs. Every scan does this,
 * unless the filter has `native`.
 */
#pragma once

#include "daemon/query/query.h"

/* Replaces the stacks of an interval's rows, which the query's current scan has read. */
int native_hide(struct query *query, struct interval *interval);
