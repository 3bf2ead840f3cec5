#pragma once

#include "daemon/query/query.h"

/* One line that names who, and what happened to it. It lives as long as the query. */
const char *event_summary(struct query *query, const struct event *event);
