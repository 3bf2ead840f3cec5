#pragma once

#include "daemon/server/reply.h"

/* Adds "events": the gravest of the query's window, in brief, for a timeline to mark. */
int put_event_marks(json_t *reply, const struct query *query, struct error *error);
