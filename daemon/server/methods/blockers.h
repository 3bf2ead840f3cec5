#pragma once

#include "daemon/query/blockers.h"
#include "daemon/server/reply.h"

/* Adds the fields of a Blocker of io.profd.blockers that say who it is and what it was doing. */
json_t *put_blocker(json_t *row, struct query *query, const struct blocker *blocker);
