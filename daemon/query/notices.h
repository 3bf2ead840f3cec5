/* Puts into sentences what a reader must know about a query's window. */
#pragma once

#include "daemon/query/scan.h"

/* For a result with no rows: sets `seen.empty` to why there are no `things` ("samples"). */
void query_explain_empty(struct query *query, const char *things);
/* After the last scan: adds notices of gaps and roll-ups, and those that collectors stored. */
void query_explain_window(struct query *query);
