/* The writing thread's connection: it upgrades the store, runs transactions, and handles damage. */
#include <sys/stat.h>

#include "daemon/store/internal.h"
#include "daemon/store/schema.h"
#include "lib/log.h"

/* A store up to this size is checked whole when it is opened; a larger one, as it is used. */
#define CHECKED_BYTES (32 * MIB)
/* A new store that takes no write is no better than the last, and many would fill the disk. */
#define SET_ASIDE_PAUSE_NS (10 * NS_PER_MIN)
#define NAME_CACHE_BYTES (2 * MIB)

int store_explain(struct store *store, int code, const char *verb, struct error *error)
{
	const char *path = store->path;

	if (code == -EUCLEAN && !store->read_only) {
		store->damaged = true;
		return error_set(
			error, code,
			"the store %s is damaged; profd will move what can be read to a new one, so ask again shortly",
			path);
	}
	if (code == -EUCLEAN || code == -EBADMSG)
		return error_set(
			error, code,
			"%s is damaged, or is not a profd store or snapshot; copy it again", path);
	if (code == -E2BIG)
		return error_set(
			error, code,
			"%s unpacks to far more than a real store of its size; refusing to read it",
			path);
	if (code == -ENOSPC)
		return error_set(
			error, code,
			"cannot %s the store %s: the disk is full; free some space, or lower 'store' in the configuration",
			verb, path);
	return error_set(error, code, "cannot %s the store %s: %s", verb, path, strerror(-code));
}

static int prepare_for_writing(const struct store *store, struct db *db)
{
	int version = schema_inspect(db), r = 0;

	if (version < 0 || version > STORE_VERSION)
		return version < 0 ? version : -EPROTO;
	if (!version)
		r = db_script(db, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL");
	else if (db_size(store->path, "") <= CHECKED_BYTES)
		r = db_check(db);
	if (r == 0)
		r = db_script(db, "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 4096");
	if (r == 0)
		r = schema_migrate(db, version, STORE_VERSION);
	if (r == 0 && version && version < STORE_VERSION)
		log_info("upgraded the store from version %d to %d", version, STORE_VERSION);
	return r;
}

static int open_connection(struct store *store)
{
	int r;

	/* SQLite gives the files beside the database the same mode. */
	if (mknod(store->path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		r = -errno;
	else
		r = catalog_open(store->path, DB_WRITE, &store->catalog);
	if (store->catalog)
		r = prepare_for_writing(store, store->catalog->db);
	if (r < 0)
		catalog_close(TAKE(store->catalog), false);
	store->connected = r == 0;
	return r;
}

/* Whatever is in memory may refer to rows that were rolled back. */
static void forget_work(struct store *store)
{
	rollup_free(TAKE(store->rollup));
	salvage_free(TAKE(store->salvage));
	function_cache_trim(&store->names, 0);
	store->collected_ns = 0;
	store->kept = (struct kept_intervals){ 0 };
}

void store_disconnect(struct store *store)
{
	forget_work(store);
	/* The last connection folds the log into the database, if it is the writer's. */
	catalog_close(TAKE(store->idle), false);
	catalog_close(TAKE(store->catalog), !store->damaged);
}

static int move_files(const char *from, const char *to)
{
	/* The log goes first: left behind, it would be taken for the new store's. */
	static const char *const suffixes[] = { "-wal", "-shm", "-journal", "" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char old[PATH_MAX + 96], new[PATH_MAX + 96];

		snprintf(old, sizeof(old), "%s%s", from, suffixes[i]);
		snprintf(new, sizeof(new), "%s%s", to, suffixes[i]);
		if (rename(old, new) < 0 && errno != ENOENT)
			return -errno;
	}
	return 0;
}

static int set_aside(struct store *store)
{
	char aside[sizeof(store->set_aside)], stamp[24];
	time_t now = time(NULL);
	int r, attempt = 0;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){ 0 }));
	do
		snprintf(aside, sizeof(aside), "%s.damaged-%s-%d", store->path, stamp, ++attempt);
	while (access(aside, F_OK) == 0);
	pthread_mutex_lock(&store->mutex);
	store->damaged = true;
	store_disconnect(store);
	unlink(store->salvage_link);
	if (db_size(store->path, "") && symlink(basename(aside), store->salvage_link) < 0)
		log_warning("history cannot be recovered: cannot make %s: %m", store->salvage_link);
	r = move_files(store->path, aside);
	if (r == 0 && access(aside, F_OK) == 0) {
		log_warning(
			"the store was damaged; it is kept as %s, and what can be read goes into a new one",
			aside);
		memcpy(store->set_aside, aside, sizeof(aside));
	} else if (r == 0) {
		log_warning("%s was removed; a new store begins", store->path);
	}
	if (r == 0) {
		store->generation++;
		store->next_set_aside_ns = clock_ns(CLOCK_MONOTONIC) + SET_ASIDE_PAUSE_NS;
		store->damaged = false;
		store->salvaging = true;
		r = open_connection(store);
	}
	pthread_mutex_unlock(&store->mutex);
	return r;
}

int store_connect(struct store *store)
{
	int r = open_connection(store);

	return r == -EUCLEAN ? set_aside(store) : r;
}

static int transact_once(struct store *store, store_work_fn work, void *data)
{
	int r = store->catalog ? 0 : open_connection(store);

	if (r < 0)
		return r;
	r = catalog_begin(store->catalog, "BEGIN IMMEDIATE");
	if (r == 0)
		r = salvage_begin(store);
	if (r == 0)
		r = work(store, data);
	r = catalog_end(store->catalog, r);
	if (r < 0)
		forget_work(store);
	store->disk_was_full |= r == -ENOSPC;
	function_cache_trim(&store->names, (size_t)(NAME_CACHE_BYTES * store->limits.memory_scale));
	return r;
}

int store_transact(struct store *store, store_work_fn work, void *data)
{
	bool paused = clock_ns(CLOCK_MONOTONIC) < store->next_set_aside_ns;
	int r;

	if (store->read_only)
		return -EROFS;
	/* SQLite would go on writing to a file that someone has removed. */
	if (store->catalog && !db_size(store->path, ""))
		store->damaged = true;
	r = store->damaged && !paused ? -EUCLEAN : transact_once(store, work, data);
	if (r != -EUCLEAN && r != -EBADMSG)
		return r;
	r = paused ? -EIO : set_aside(store);
	return r < 0 ? r : transact_once(store, work, data);
}
