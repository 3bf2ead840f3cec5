#pragma once

#include "daemon/query/blockers.h"
#include "daemon/server/method.h"

/* The path of the file whose lock is "MAJOR:MINOR:INODE", if the asker may read it. The caller
 * frees it. */
char *visible_locked_path(const struct request *request, const struct query *query,
			  const char *lock);

/* Adds the fields of a Blocker of io.profd.blockers that say who it is and what it was doing. */
json_t *put_blocker(json_t *row, struct query *query, const struct blocker *blocker);
/*
 * For the reply of another method, whose query has been run. Adds "blockers": the few that lead
 * each cause, among the waits that pass the query's filter and, unless `call` is NULL, lie inside
 * it.
 */
int put_leading_blockers(json_t *reply, const struct query *query, const char *call,
			 uint64_t slower_than_ns, struct error *error);
