/* Opens, locks and closes the store. */
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/store/internal.h"
#include "daemon/store/schema.h"
#include "lib/log.h"

/* The version of the file, found without changing it or anything beside it. */
static int inspect(const struct store *store)
{
	__cleanup(db_closep) struct db *db = NULL;
	int r = db_open(store->path, DB_COPY, &db);

	return r < 0 ? r : schema_inspect(db);
}

static int lock_directory(struct store *store, const char *directory, struct error *error)
{
	store->lock_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->lock_fd < 0)
		return error_set(error, -errno,
				 "cannot open the state directory %s: %m; check --state-dir",
				 directory);
	if (flock(store->lock_fd, (store->read_only ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0 &&
	    errno == EWOULDBLOCK)
		return error_set(
			error, -EBUSY,
			"another profd is using the store in %s; stop it, or choose another --state-dir",
			directory);
	return 0;
}

static int refuse_newer(const struct store *store, int version, struct error *error)
{
	return error_set(
		error, -EPROTO,
		"%s has store version %d, newer than this profd's version %d; upgrade profd%s",
		store->path, version, STORE_VERSION,
		store->read_only ? "" : ", or choose another --state-dir");
}

static int open_for_writing(struct store *store, const char *directory, struct error *error)
{
	int r;

	if (mkdir(directory, 0700) < 0 && errno != EEXIST)
		return error_set(error, -errno,
				 "cannot make the state directory %s: %m; check --state-dir",
				 directory);
	r = lock_directory(store, directory, error);
	if (r < 0)
		return r;
	snprintf(store->path, sizeof(store->path), "%s/" STORE_FILE, directory);
	snprintf(store->salvage_link, sizeof(store->salvage_link), "%s.salvage", store->path);
	store->salvaging = access(store->salvage_link, R_OK) == 0;
	r = db_size(store->path, "") ? inspect(store) : 0;
	if (r > STORE_VERSION)
		return refuse_newer(store, r, error);
	r = store_connect(store);
	if (r < 0)
		store_explain(store, r, "open", error);
	if (r != -ENOSPC)
		return r;
	/* Collection can go on, and each write tries again. */
	log_warning("%s", error->message);
	return 0;
}

static int open_for_reading(struct store *store, const char *path, struct error *error)
{
	char copy[sizeof(store->path)];
	struct stat st;
	bool directory = stat(path, &st) == 0 && S_ISDIR(st.st_mode);
	__autoclose int fd = -1;
	int r = 0;

	snprintf(store->path, sizeof(store->path), directory ? "%s/" STORE_FILE : "%s", path);
	fd = open(store->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return error_set(error, -errno,
				 "cannot read %s: %m; name a snapshot or a state directory",
				 store->path);
	if (!S_ISREG(st.st_mode))
		return error_set(error, -EINVAL,
				 "%s is not a regular file; save the snapshot in one first",
				 store->path);
	if (streq(store->path, STORE_FILE) || has_suffix(store->path, "/" STORE_FILE))
		r = lock_directory(store, dirname(memcpy(copy, store->path, sizeof(copy))), error);
	if (r == -EBUSY)
		return r;
	r = inspect(store);
	if (r > STORE_VERSION)
		return refuse_newer(store, r, error);
	return r > 0 ? 0 : store_explain(store, r < 0 ? r : -EUCLEAN, "read", error);
}

int store_open(const struct config *config, struct store **ret, struct error *error)
{
	struct store *store = calloc(1, sizeof(*store));
	int r;

	if (!store)
		return error_set(error, -ENOMEM, "cannot open the store: out of memory");
	store->lock_fd = -1;
	store->read_only = config->no_collect;
	clock_watch(&store->clock);
	pthread_mutex_init(&store->mutex, NULL);
	store_reconfigure(store, config);
	r = (store->read_only ? open_for_reading : open_for_writing)(store, config->state_dir,
								     error);
	if (r < 0)
		store_close(store);
	else
		*ret = store;
	return r;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	store_disconnect(store);
	closep(&store->lock_fd);
	pthread_mutex_destroy(&store->mutex);
	free(store);
}

void store_reconfigure(struct store *store, const struct config *config)
{
	pthread_mutex_lock(&store->mutex);
	store->limits = (struct limits){
		.bytes = config->store - config_cache_bytes(config),
		.kept_bytes =
			(uint64_t)((double)config->store * MIN(config->incidents.keep, 50) / 100),
		.retention_ns = CLAMP(config->retention, 1, STORE_MAX_TIME),
		.slowest = config->latency.slowest,
		.memory_scale = (double)config_scale(config, KIB) / KIB,
	};
	store->clock.retention_ns = store->limits.retention_ns;
	pthread_mutex_unlock(&store->mutex);
}
