/* Readers, each a transaction on a connection of its own, and what they tell about the store. */
#include "daemon/store/internal.h"
#include "daemon/store/schema.h"

/*
 * A scan of an untrusted file may unpack this much, and so many times the file's size. The bundles
 * of an idle machine reach several hundred times theirs.
 */
#define UNTRUSTED_BYTES (128 * MIB)
#define UNTRUSTED_RATIO 2048

int reader_explain(struct store_reader *reader, int code, const char *verb, struct error *error)
{
	struct store *store = reader->store;

	pthread_mutex_lock(&store->mutex);
	if (code == -EUCLEAN && reader->generation != store->generation)
		error_format(error, "the store was damaged and has been set aside; ask again");
	else
		store_explain(store, code, verb, error);
	pthread_mutex_unlock(&store->mutex);
	return code;
}

static int connect_reader(struct store_reader *reader)
{
	struct store *store = reader->store;
	int64_t since = 0, until = 0;
	int r = 0;

	pthread_mutex_lock(&store->mutex);
	reader->generation = store->generation;
	reader->salvaging = store->salvaging;
	reader->limits = store->limits;
	reader->catalog = TAKE(store->idle);
	if (!reader->catalog)
		r = catalog_open(store->path, store->read_only ? DB_COPY : DB_READ,
				 &reader->catalog);
	/* The first read opens the log, by name, which set_aside() must not change meanwhile. */
	if (r == 0)
		r = catalog_begin(reader->catalog, "BEGIN");
	pthread_mutex_unlock(&store->mutex);
	if (r < 0)
		return r;
	if (store->read_only)
		reader->catalog->codec.budget =
			UNTRUSTED_BYTES + UNTRUSTED_RATIO * store_bytes(store);
	reader->clock_ns = reader->catalog->meta[META_CLOCK_NS];
	r = catalog_reach(reader->catalog, &since, &until);
	if (r <= 0)
		return r;
	reader->since_ns = since - reader->clock_ns;
	reader->until_ns = until - reader->clock_ns;
	return 0;
}

int store_reader_open(struct store *store, struct store_reader **ret, struct error *error)
{
	__autofree struct store_reader *reader = calloc(1, sizeof(*reader));
	int r;

	if (!reader)
		return store_explain(store, -ENOMEM, "read", error);
	reader->store = store;
	r = connect_reader(reader);
	if (r < 0) {
		catalog_close(reader->catalog, false);
		/* A store that could not be made yet has no tables, which is not damage. */
		if (r == -EUCLEAN && !store->read_only && !store->connected)
			r = -ENOSPC;
		return reader_explain(reader, r, "read", error);
	}
	*ret = TAKE(reader);
	return 0;
}

void store_reader_close(struct store_reader *reader)
{
	struct store *store;
	bool reusable;

	if (!reader)
		return;
	store = reader->store;
	reusable = catalog_end(reader->catalog, 0) == 0;
	db_release_memory(reader->catalog->db);
	pthread_mutex_lock(&store->mutex);
	if (reusable && !store->idle && reader->generation == store->generation)
		store->idle = TAKE(reader->catalog);
	pthread_mutex_unlock(&store->mutex);
	catalog_close(reader->catalog, false);
	free(reader);
}

void store_reach(struct store_reader *reader, int64_t *ret_since_ns, int64_t *ret_until_ns)
{
	*ret_since_ns = reader->since_ns;
	*ret_until_ns = reader->until_ns;
}

static int describe_level(struct store_reader *reader, int level, json_t *list)
{
	struct entry first, last;
	int r = catalog_next(reader->catalog, level, 0, &first);
	int64_t bytes;

	if (r > 0)
		r = catalog_last(reader->catalog, level, &last);
	if (r <= 0)
		return r;
	bytes = catalog_level_bytes(reader->catalog, level);
	if (bytes < 0)
		return (int)bytes;
	return json_push(list, json_pack("{ss sI sI sI sI}", "name", levels[level].name, "step_ns",
					 (json_int_t)levels[level].span_ns, "since_ns",
					 (json_int_t)(first.start_ns - reader->clock_ns),
					 "until_ns", (json_int_t)(last.end_ns - reader->clock_ns),
					 "bytes", (json_int_t)bytes));
}

static int describe_history(struct store *store, json_t *about)
{
	struct store_reader *reader = NULL;
	struct error error = { 0 };
	int r = store_reader_open(store, &reader, &error);

	if (!reader)
		return json_put(about, "problem", json_clean_string(error.message));
	for (int level = 0; r == 0 && level < LEVEL_COUNT; level++)
		r = describe_level(reader, level, json_object_get(about, "levels"));
	if (r < 0) {
		reader_explain(reader, r, "read", &error);
		r = json_put(about, "problem", json_clean_string(error.message));
	} else if (json_put(about, "since_ns", json_integer(reader->since_ns)) < 0 ||
		   json_put(about, "until_ns", json_integer(reader->until_ns)) < 0) {
		r = -ENOMEM;
	}
	store_reader_close(reader);
	return r;
}

int store_status(struct store *store, json_t *status)
{
	json_t *about;
	int r;

	pthread_mutex_lock(&store->mutex);
	about = json_pack("{si sb sI sI s[]}", "version", STORE_VERSION, "read_only",
			  store->read_only, "limit_bytes", (json_int_t)store->limits.bytes,
			  "retention_ns", (json_int_t)store->limits.retention_ns, "levels");
	r = json_put(status, "store", about);
	if (r == 0 && store->set_aside[0])
		r = json_put(about, "set_aside", json_clean_string(store->set_aside));
	pthread_mutex_unlock(&store->mutex);
	if (r == 0)
		r = json_put(about, "path", json_clean_string(store->path));
	if (r == 0)
		r = json_put(status, "store_bytes", json_integer((json_int_t)store_bytes(store)));
	return r < 0 ? r : describe_history(store, about);
}
