/* The SQL tables of the database, its version, and the way from each version to the next. */
#pragma once

#include "daemon/store/db.h"

#define STORE_VERSION 2

/*
 * The version of a database, which is 0 if it is empty and may be above STORE_VERSION. -EUCLEAN
 * unless an older or equal one has exactly the tables of its version.
 */
int schema_inspect(struct db *db);
/* Brings a database from one version to a later one, all at once or not at all. */
int schema_migrate(struct db *db, int from, int to);
