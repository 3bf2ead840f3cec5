/* Opens SQLite as defensively as it allows, and wraps the little of it that the store uses. */
#include "daemon/store/db.h"

#include <ctype.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/store/blob.h"

#define BUSY_TIMEOUT_MS 2000
#define STEPS_PER_TICK 4096

struct cached_statement {
	const char *sql;
	sqlite3_stmt *statement;
};

struct db {
	sqlite3 *handle;
	VEC(struct cached_statement) statements;
	/* Damaged pages can make a walk endless. No statement needs more steps than these. */
	uint64_t ticks, tick_limit;
};

static int errno_of(sqlite3 *handle, int code)
{
	int cause = handle ? sqlite3_system_errno(handle) : 0;

	switch (code & 0xff) {
	case SQLITE_OK:
	case SQLITE_DONE:
		return 0;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
	case SQLITE_PROTOCOL:
		return -EBUSY;
	case SQLITE_PERM:
	case SQLITE_READONLY:
		return -EROFS;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
	case SQLITE_CONSTRAINT:
	case SQLITE_INTERRUPT:
	case SQLITE_MISMATCH:
	case SQLITE_TOOBIG:
	case SQLITE_ERROR: /* The statements are right, so the schema is wrong. */
		return -EUCLEAN;
	default:
		if (code == SQLITE_IOERR_NOMEM)
			return -ENOMEM;
		if (cause == ENOSPC || cause == EDQUOT || code == SQLITE_IOERR_SHMSIZE)
			return -ENOSPC;
		return (code & 0xff) == SQLITE_CANTOPEN && cause ? -cause : -EIO;
	}
}

static int tick(void *data)
{
	struct db *db = data;

	return ++db->ticks > db->tick_limit;
}

uint64_t db_size(const char *path, const char *suffix)
{
	char name[PATH_MAX + 8];
	struct stat st;

	snprintf(name, sizeof(name), "%s%s", path, suffix);
	return stat(name, &st) == 0 && S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
}

static char *uri_of(const char *path, const char *options)
{
	char *uri = malloc(sizeof("file:?") + 3 * strlen(path) + strlen(options)), *out = uri;

	if (!uri)
		return NULL;
	out = stpcpy(out, "file:");
	for (; *path; path++)
		out += sprintf(out, isalnum((uint8_t)*path) ? "%c" : "%%%02x", (uint8_t)*path);
	sprintf(out, "?%s", options);
	return uri;
}

static const char *options_of(const char *path, enum db_mode mode)
{
	if (mode != DB_COPY)
		return mode == DB_READ ? "mode=ro" : "mode=rwc";
	/* With no locks, and in exclusive mode, SQLite indexes the log in memory, not in a file. */
	return db_size(path, "-wal") ? "mode=ro&vfs=unix-none" : "mode=ro&immutable=1";
}

static int configure(struct db *db, enum db_mode mode)
{
	static const char *const pragmas[] = {
		[DB_WRITE] = "PRAGMA cache_size = -256; PRAGMA synchronous = NORMAL;"
			     "PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 0",
		[DB_READ] = "PRAGMA cache_size = -128",
		[DB_COPY] = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -512",
		[DB_SCRATCH] = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
			       "PRAGMA cache_size = -256",
	};
	static const char common[] =
		"PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0; PRAGMA temp_store = MEMORY";
	sqlite3 *handle = db->handle;
	int r;

	sqlite3_busy_timeout(handle, BUSY_TIMEOUT_MS);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, mode != DB_SCRATCH, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, mode != DB_WRITE, NULL);
	sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, BLOB_MAX_BYTES + MIB);
	sqlite3_limit(handle, SQLITE_LIMIT_SQL_LENGTH, 16 * KIB);
	sqlite3_limit(handle, SQLITE_LIMIT_EXPR_DEPTH, 32);
	sqlite3_limit(handle, SQLITE_LIMIT_ATTACHED, 0);
	sqlite3_drop_modules(handle, NULL);
	if (mode == DB_COPY)
		sqlite3_progress_handler(handle, STEPS_PER_TICK, tick, db);
	r = db_script(db, pragmas[mode]);
	return r < 0 ? r : db_script(db, common);
}

int db_open(const char *path, enum db_mode mode, struct db **ret)
{
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI |
		    SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
	__cleanup(db_closep) struct db *db = calloc(1, sizeof(*db));
	__autofree char *uri = uri_of(path, options_of(path, mode));
	int r;

	if (!db || !uri)
		return -ENOMEM;
	db->tick_limit = 16 + (db_size(path, "") + db_size(path, "-wal")) / KIB;
	r = sqlite3_open_v2(uri, &db->handle, flags, NULL);
	r = r == SQLITE_OK ? configure(db, mode) : errno_of(db->handle, r);
	if (r < 0) {
		db_abandon(TAKE(db));
		return r;
	}
	*ret = TAKE(db);
	return 0;
}

void db_close(struct db *db)
{
	if (!db)
		return;
	vec_foreach(cached, &db->statements)
		sqlite3_finalize(cached->statement);
	vec_free(&db->statements);
	sqlite3_close(db->handle);
	free(db);
}

void db_abandon(struct db *db)
{
	if (db && db->handle)
		sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	db_close(db);
}

int db_check(struct db *db)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(db, "PRAGMA quick_check(1)", NULL, &row);
	const char *verdict = "";

	if (r > 0)
		r = db_text(row, 0, &verdict);
	return r < 0 || streq(verdict, "ok") ? r : -EUCLEAN;
}

int db_checkpoint(struct db *db)
{
	int code;

	sqlite3_busy_timeout(db->handle, 0);
	code = sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
	return errno_of(db->handle, code);
}

int db_sync_log(struct db *db)
{
	sqlite3_file *log = NULL;
	int code = sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);

	if (code == SQLITE_OK && log && log->pMethods)
		code = log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
	return errno_of(db->handle, code);
}

void db_release_memory(struct db *db)
{
	sqlite3_db_release_memory(db->handle);
}

int db_changes(struct db *db)
{
	return sqlite3_changes(db->handle);
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **ret)
{
	int r;

	db->ticks = 0;
	vec_foreach(cached, &db->statements) {
		if (cached->sql == sql) {
			*ret = cached->statement;
			return 0;
		}
	}
	if (vec_reserve(&db->statements, 1) < 0)
		return -ENOMEM;
	r = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, ret, NULL);
	if (r != SQLITE_OK)
		return errno_of(db->handle, r);
	return vec_push(&db->statements, (struct cached_statement){ sql, *ret });
}

static int start(struct db *db, const char *sql, const struct db_value *values, sqlite3_stmt **ret)
{
	int r = prepare(db, sql, ret);

	for (int i = 0; r == 0 && values && values[i].type; i++) {
		const struct db_value *value = &values[i];

		if (value->type == SQLITE_INTEGER)
			r = sqlite3_bind_int64(*ret, i + 1, value->number);
		else if (value->type == SQLITE_TEXT)
			r = sqlite3_bind_text(*ret, i + 1, value->data, (int)value->number,
					      SQLITE_STATIC);
		else if (value->type == SQLITE_BLOB)
			r = sqlite3_bind_blob64(*ret, i + 1, value->data, (uint64_t)value->number,
						SQLITE_STATIC);
		r = errno_of(db->handle, r);
	}
	return r;
}

int db_step(sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	return code == SQLITE_ROW ? 1 : errno_of(sqlite3_db_handle(statement), code);
}

int db_first(struct db *db, const char *sql, const struct db_value *values, sqlite3_stmt **ret)
{
	int r = start(db, sql, values, ret);

	return r < 0 ? r : db_step(*ret);
}

void db_finish(sqlite3_stmt *statement)
{
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
}

int db_run(struct db *db, const char *sql, const struct db_value *values)
{
	__finish sqlite3_stmt *statement = NULL;
	int r = db_first(db, sql, values, &statement);

	while (r > 0)
		r = db_step(statement);
	return r;
}

int db_get(struct db *db, const char *sql, const struct db_value *values, int64_t *ret)
{
	__finish sqlite3_stmt *statement = NULL;
	int r = db_first(db, sql, values, &statement);

	if (r <= 0 || sqlite3_column_type(statement, 0) == SQLITE_NULL)
		return MIN(r, 0);
	*ret = sqlite3_column_int64(statement, 0);
	return 1;
}

int db_script(struct db *db, const char *sql)
{
	db->ticks = 0;
	return errno_of(db->handle, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

/* Some failures roll back by themselves. */
static int roll_back(struct db *db)
{
	return sqlite3_get_autocommit(db->handle) ? 0 : db_run(db, "ROLLBACK", NULL);
}

int db_begin(struct db *db, const char *sql)
{
	/* The last ROLLBACK may have failed for want of memory. */
	int r = roll_back(db);

	return r < 0 ? r : db_run(db, sql, NULL);
}

int db_end(struct db *db, int result)
{
	int r = result < 0 ? result : db_run(db, "COMMIT", NULL);

	roll_back(db);
	return r < 0 ? r : result;
}

static int check_column(sqlite3_stmt *statement, const void *data)
{
	return !data && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM ? -ENOMEM : 0;
}

int db_text(sqlite3_stmt *statement, int column, const char **ret)
{
	const char *text = (const char *)sqlite3_column_text(statement, column);

	*ret = text ?: "";
	return check_column(statement, text);
}

int db_blob(sqlite3_stmt *statement, int column, const void **ret, size_t *ret_size)
{
	*ret = sqlite3_column_blob(statement, column);
	*ret_size = *ret ? (size_t)sqlite3_column_bytes(statement, column) : 0;
	return check_column(statement, *ret);
}

int db_copy_row(struct db *db, const char *insert, sqlite3_stmt *from)
{
	__finish sqlite3_stmt *statement = NULL;
	int r = start(db, insert, NULL, &statement);

	for (int i = 0; r == 0 && i < sqlite3_column_count(from); i++)
		r = errno_of(db->handle,
			     sqlite3_bind_value(statement, i + 1, sqlite3_column_value(from, i)));
	return r < 0 ? r : db_step(statement);
}

int db_copy_rows(struct db *from, const char *select, const struct db_value *values, struct db *to,
		 const char *insert)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(from, select, values, &row);

	for (; r > 0; r = db_step(row)) {
		r = db_copy_row(to, insert, row);
		if (r < 0)
			break;
	}
	return r;
}
