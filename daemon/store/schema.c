#include "daemon/store/schema.h"

#define APPLICATION_ID 0x70726f66 /* "prof" */

/* The first step makes version 1 of an empty database. A released step is never edited. */
static const char *const steps[STORE_VERSION] = {
	"CREATE TABLE marks (id INTEGER PRIMARY KEY, value INTEGER NOT NULL);"
	"CREATE TABLE intervals (level INTEGER, end_ns INTEGER, start_ns INTEGER,"
	" duration_ns INTEGER, id INTEGER, setup INTEGER, bytes INTEGER, tables INTEGER,"
	" labels_gone INTEGER, stacks_folded INTEGER, leaves_folded INTEGER,"
	" PRIMARY KEY (level, end_ns)) WITHOUT ROWID;"
	"CREATE TABLE blobs (id INTEGER PRIMARY KEY, data BLOB NOT NULL);"
	"CREATE TABLE objects (id INTEGER PRIMARY KEY, key TEXT, name TEXT, path TEXT,"
	" build_id TEXT, problem TEXT, kind INTEGER, functions INTEGER,"
	" last_ns INTEGER, bare_since_ns INTEGER, bare_until_ns INTEGER);"
	"CREATE INDEX objects_by_key ON objects (key);"
	"CREATE TABLE names (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
	/* This rewrites no row, so older intervals have the format NULL, which reads as 0. */
	"ALTER TABLE intervals ADD format INTEGER;"
	"ALTER TABLE objects ADD runtime TEXT;"
	"CREATE TABLE formats (id INTEGER PRIMARY KEY, description TEXT NOT NULL)",
};

int schema_migrate(struct db *db, int from, int to)
{
	char stamp[96];
	int r;

	if (from == to)
		return 0;
	snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %d",
		 APPLICATION_ID, to);
	r = db_begin(db, "BEGIN IMMEDIATE");
	for (int i = from; r == 0 && i < to; i++)
		r = db_script(db, steps[i]);
	return db_end(db, r < 0 ? r : db_script(db, stamp));
}

/* Compares the definitions in two databases. Anything extra, such as a trigger, is a difference. */
static int compare_tables(struct db *db, struct db *model)
{
	static const char list[] =
		"SELECT replace(sql, ' ', '') FROM sqlite_schema ORDER BY name LIMIT 256";
	__finish sqlite3_stmt *ours = NULL;
	__finish sqlite3_stmt *theirs = NULL;
	int expected = db_first(model, list, NULL, &ours),
	    found = db_first(db, list, NULL, &theirs);

	for (; expected > 0 && found > 0; expected = db_step(ours), found = db_step(theirs)) {
		const char *a, *b;

		if (db_text(ours, 0, &a) < 0 || db_text(theirs, 0, &b) < 0)
			return -ENOMEM;
		if (!streq(a, b))
			return -EUCLEAN;
	}
	if (expected < 0 || found < 0)
		return MIN(expected, found);
	return expected == found ? 0 : -EUCLEAN;
}

int schema_inspect(struct db *db)
{
	__cleanup(db_closep) struct db *model = NULL;
	int64_t version = 0, application = 0;
	int r = db_get(db, "PRAGMA user_version", NULL, &version);

	if (r >= 0)
		r = db_get(db, "PRAGMA application_id", NULL, &application);
	if (r < 0)
		return r;
	if (version < 0 || application != (version ? APPLICATION_ID : 0))
		return -EUCLEAN;
	if (version > STORE_VERSION)
		return (int)version;
	r = db_open(":memory:", DB_SCRATCH, &model);
	if (r == 0)
		r = schema_migrate(model, 0, (int)version);
	if (r == 0)
		r = compare_tables(db, model);
	return r < 0 ? r : (int)version;
}
