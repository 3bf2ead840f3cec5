/*
 * A connection to SQLite, with its statements cached and its failures as negative errno:
 * -EUCLEAN means that the database is damaged, and -ENOSPC that the disk is full.
 */
#pragma once

#include <sqlite3.h>

#include "lib/vec.h"

enum db_mode {
	DB_WRITE,
	DB_READ,    /* Beside a writer in this process. */
	DB_COPY,    /* An untrusted file that nobody writes. Nothing is locked, made or changed. */
	DB_SCRATCH, /* A new file, with no journal and no syncing. */
};

struct db;

/* The size of a database, or of the file beside it with a suffix such as "-wal". 0 if none. */
uint64_t db_size(const char *path, const char *suffix);

int db_open(const char *path, enum db_mode mode, struct db **ret);
void db_close(struct db *db);
DEFINE_CLEANUP(struct db *, db_close)
/* Closes it, and leaves the write-ahead log as it is. */
void db_abandon(struct db *db);
/* Reads every page. -EUCLEAN if any is damaged. */
int db_check(struct db *db);
/* Moves the log into the database and empties it. -EBUSY, at once, while readers need it. */
int db_checkpoint(struct db *db);
/* Makes what the log has safe from a power failure, and leaves it there. */
int db_sync_log(struct db *db);
void db_release_memory(struct db *db);
/* The rows that the last statement changed. */
int db_changes(struct db *db);

struct db_value {
	int type;
	int64_t number; /* Or the size of a blob or text; -1 if a NUL ends it. */
	const void *data;
};

#define DB_INT(value) ((struct db_value){ SQLITE_INTEGER, (int64_t)(value), NULL })
#define DB_TEXT(text) ((struct db_value){ SQLITE_TEXT, -1, text })
#define DB_BLOB(vec) ((struct db_value){ SQLITE_BLOB, (int64_t)(vec)->count, (vec)->items })
/* The values of a statement's parameters. They are borrowed until it is finished. */
#define DB_VALUES(...) ((const struct db_value[]){ __VA_ARGS__, { 0 } })

/*
 * Starts a statement: 1 for a row, 0 at the end. `sql` is one statement and must be a constant.
 * `values` may be NULL.
 */
int db_first(struct db *db, const char *sql, const struct db_value *values, sqlite3_stmt **ret);
int db_step(sqlite3_stmt *statement);
void db_finish(sqlite3_stmt *statement);
DEFINE_CLEANUP(sqlite3_stmt *, db_finish)
#define __finish __cleanup(db_finishp)

/* Runs a statement to its end. */
int db_run(struct db *db, const char *sql, const struct db_value *values);
/* The first column of the first row: 1 if there is one and it is not NULL, else 0. */
int db_get(struct db *db, const char *sql, const struct db_value *values, int64_t *ret);
/* Runs several statements, which are not cached. */
int db_script(struct db *db, const char *sql);
int db_begin(struct db *db, const char *sql);
/* Commits unless `result` is negative, and returns `result` or a new failure. */
int db_end(struct db *db, int result);

/* These borrow a column of the current row. -ENOMEM is their only failure. */
int db_text(sqlite3_stmt *statement, int column, const char **ret);
int db_blob(sqlite3_stmt *statement, int column, const void **ret, size_t *ret_size);
/* Runs `insert` with the columns of the current row of another connection's statement. */
int db_copy_row(struct db *db, const char *insert, sqlite3_stmt *from);
int db_copy_rows(struct db *from, const char *select, const struct db_value *values, struct db *to,
		 const char *insert);
