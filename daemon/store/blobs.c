/*
 * An expanded bundle has BUNDLE_MARK and the first id of its first interval. Then, for each blob,
 * it has the difference of its id from the one before, its size, and its expanded bytes. Nothing in
 * it depends on the id of its own row, so the salvage can move it.
 */
#include "daemon/store/blobs.h"

/* Any other blob begins with a count that is smaller. */
#define BUNDLE_MARK BLOB_MAX_BYTES
/* To read one interval, its whole bundle is expanded; and one damaged page loses all of it. */
#define BUNDLE_MAX_BYTES (384 * KIB)
#define BUNDLE_MAX_INTERVALS 64
#define BUNDLE_MIN_INTERVALS 4

static const char insert_blob[] = "INSERT INTO blobs VALUES (?, ?)";
static const char select_own[] = "SELECT * FROM blobs WHERE id >= ? AND id < ? AND id != ?";

struct waiting_blob {
	int64_t id;
	int64_t position;    /* In its interval. */
	size_t offset, size; /* In `compressed`. */
};

static void clear_run(struct blobs *blobs)
{
	vec_free(&blobs->run);
	vec_free(&blobs->waiting);
	bytes_free(&blobs->compressed);
	blobs->plain_bytes = 0;
}

void blobs_reset(struct blobs *blobs)
{
	clear_run(blobs);
	blobs->bundling = false;
	bytes_free(&blobs->bundle);
	blobs->bundle_first_id = blobs->bundle_id = 0;
}

static int insert(struct db *db, int64_t id, const void *blob, size_t size)
{
	return db_run(db, insert_blob, DB_VALUES(DB_INT(id), { SQLITE_BLOB, (int64_t)size, blob }));
}

static int set_size(struct db *db, const struct blob_owner *owner, int64_t bytes)
{
	return db_run(db, "UPDATE intervals SET bytes = ? WHERE level = ? AND end_ns = ?",
		      DB_VALUES(DB_INT(bytes), DB_INT(owner->level), DB_INT(owner->end_ns)));
}

static int compare_positions(const void *left, const void *right)
{
	const struct waiting_blob *a = left, *b = right;

	return a->position != b->position ? COMPARE(a->position, b->position)
					  : COMPARE(a->id, b->id);
}

/* The copies of one table lie together, since they are the most alike. */
static int pack_bundle(struct blobs *blobs, struct bytes *ret)
{
	__cleanup(bytes_free) struct bytes whole = { 0 };
	__cleanup(bytes_free) struct bytes plain = { 0 };
	int64_t previous = blobs->run.items[0].first_id;
	int r = vec_reserve(&whole.data, blobs->plain_bytes + 8 * blobs->waiting.count);

	bytes_put(&whole, BUNDLE_MARK);
	bytes_put(&whole, (uint64_t)previous);
	vec_sort(&blobs->waiting, compare_positions);
	vec_foreach(blob, &blobs->waiting) {
		if (r == 0)
			r = blob_expand(blobs->codec, blobs->compressed.data.items + blob->offset,
					blob->size, &plain);
		bytes_put_signed(&whole, (uint64_t)(blob->id - previous));
		bytes_put_sized(&whole, &plain);
		previous = blob->id;
	}
	return r < 0 ? r : blob_compress(blobs->codec, &whole, NULL, 0, ret);
}

/* 0 if a bundle would not halve the size, which is too little to make up for slower reading. */
static int insert_bundle(struct blobs *blobs)
{
	__cleanup(bytes_free) struct bytes bundle = { 0 };
	int r = pack_bundle(blobs, &bundle);

	if (r < 0 || bundle.data.count > blobs->compressed.data.count / 2)
		return r;
	r = insert(blobs->db, blobs->run.items[blobs->run.count - 1].last_id, bundle.data.items,
		   bundle.data.count);
	vec_foreach(owner, &blobs->run)
		if (r == 0)
			r = set_size(blobs->db, owner,
				     (int64_t)(bundle.data.count / blobs->run.count + 1));
	return r < 0 ? r : 1;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct waiting_blob *)a)->id, ((const struct waiting_blob *)b)->id);
}

int blobs_flush(struct blobs *blobs)
{
	int r = blobs->run.count >= BUNDLE_MIN_INTERVALS ? insert_bundle(blobs) : 0;

	vec_sort(&blobs->waiting, compare_ids); /* SQLite fills its pages best in this order. */
	vec_foreach(blob, &blobs->waiting)
		if (r == 0)
			r = insert(blobs->db, blob->id, blobs->compressed.data.items + blob->offset,
				   blob->size);
	clear_run(blobs);
	return MIN(r, 0);
}

static bool is_small(size_t plain_bytes)
{
	return plain_bytes <= BUNDLE_MAX_BYTES / BUNDLE_MIN_INTERVALS;
}

/* A run has no gap in its ids, so no other row can come to lie inside it. */
static bool continues_run(const struct blobs *blobs, const struct blob_owner *owner,
			  size_t plain_bytes)
{
	const struct blob_owner *last = &blobs->run.items[blobs->run.count - 1];

	return owner->level == last->level && owner->first_id == last->last_id + 1 &&
	       blobs->run.count < BUNDLE_MAX_INTERVALS && is_small(plain_bytes) &&
	       blobs->plain_bytes + plain_bytes <= BUNDLE_MAX_BYTES;
}

/* Readies for an interval whose blobs, of this size when expanded, are then given to add_blob(). */
static int add_owner(struct blobs *blobs, const struct blob_owner *owner, size_t plain_bytes)
{
	int r = blobs->run.count && !continues_run(blobs, owner, plain_bytes) ? blobs_flush(blobs)
									      : 0;

	if (r < 0 || !is_small(plain_bytes))
		return r;
	blobs->bundling |= blobs->run.count > 0;
	blobs->plain_bytes += plain_bytes;
	return vec_push(&blobs->run, *owner);
}

/* A large interval has ended the run, and its blobs do not wait. */
static int add_blob(struct blobs *blobs, int64_t id, const struct bytes *blob)
{
	struct waiting_blob waiting = { id, .offset = blobs->compressed.data.count,
					.size = blob->data.count };

	if (!blobs->run.count)
		return insert(blobs->db, id, blob->data.items, blob->data.count);
	waiting.position = id - blobs->run.items[blobs->run.count - 1].first_id;
	bytes_put_raw(&blobs->compressed, blob->data.items, blob->data.count);
	return blobs->compressed.failed ? -ENOMEM : vec_push(&blobs->waiting, waiting);
}

int blobs_add(struct blobs *blobs, const struct blob_owner *owner, const struct bytes *list,
	      size_t count)
{
	size_t plain_bytes = 0;
	int r;

	for (size_t i = 0; i < count; i++)
		plain_bytes += blob_plain_size(list[i].data.items, list[i].data.count);
	r = add_owner(blobs, owner, plain_bytes);
	for (size_t i = 0; r == 0 && i < count; i++)
		if (list[i].data.count)
			r = add_blob(blobs, owner->first_id + (int64_t)i, &list[i]);
	return r;
}

static int flush_if_waiting(struct blobs *blobs, const struct blob_owner *owner)
{
	return blobs->run.count && owner->first_id >= blobs->run.items[0].first_id
		       ? blobs_flush(blobs)
		       : 0;
}

static int expand_row(struct blobs *blobs, sqlite3_stmt *row, struct bytes *ret)
{
	const void *blob;
	size_t size;
	int r = db_blob(row, 1, &blob, &size);

	return r < 0 ? r : blob_expand(blobs->codec, blob, size, ret);
}

static bool is_in_last_bundle(const struct blobs *blobs, const struct blob_owner *owner)
{
	return owner->first_id >= blobs->bundle_first_id && owner->last_id <= blobs->bundle_id;
}

int64_t blobs_bundle_first_id(struct blob_codec *codec, const void *blob, size_t size,
			      struct bytes *ret_plain)
{
	int r = blob_plain_size(blob, size) <= 2 * BUNDLE_MAX_BYTES
			? blob_expand(codec, blob, size, ret_plain)
			: -EBADMSG;
	struct cursor cursor = cursor_over(ret_plain);
	int64_t first_id;

	if (r < 0 || cursor_get(&cursor) != BUNDLE_MARK)
		return r ?: -EBADMSG;
	first_id = (int64_t)cursor_get_below(&cursor, INT64_MAX);
	return cursor.failed ? -EBADMSG : first_id;
}

/* No row lies between an interval's ids and its bundle. -EBADMSG if the next is not its bundle. */
static int load_bundle(struct blobs *blobs, const struct blob_owner *owner)
{
	__finish sqlite3_stmt *row = NULL;
	const void *blob;
	int64_t first_id;
	size_t size;
	int r;

	if (is_in_last_bundle(blobs, owner))
		return 0;
	blobs->bundle_first_id = blobs->bundle_id = 0;
	r = db_first(blobs->db, "SELECT * FROM blobs WHERE id >= ? ORDER BY id LIMIT 1",
		     DB_VALUES(DB_INT(owner->last_id)), &row);
	if (r <= 0)
		return r ?: -EBADMSG;
	r = db_blob(row, 1, &blob, &size);
	first_id = r < 0 ? r : blobs_bundle_first_id(blobs->codec, blob, size, &blobs->bundle);
	if (first_id < 0)
		return (int)first_id;
	blobs->bundle_first_id = first_id;
	blobs->bundle_id = sqlite3_column_int64(row, 0);
	return is_in_last_bundle(blobs, owner) ? 0 : -EBADMSG;
}

struct bundled_blob {
	uint64_t id;
	struct cursor plain;
	struct cursor rest; /* Of the bundle. */
};

/* What comes before the first blob of the bundle that is loaded. */
static struct bundled_blob bundle_start(const struct blobs *blobs)
{
	struct bundled_blob blob = { .rest = cursor_over(&blobs->bundle) };

	cursor_get(&blob.rest);
	blob.id = cursor_get(&blob.rest);
	return blob;
}

static size_t plain_size(const struct bundled_blob *blob)
{
	return (size_t)(blob->plain.end - blob->plain.at);
}

/*
 * Moves to the next blob whose id is in a range, and returns 1; or 0 at the end. The work is
 * charged, since a hostile file can have any number of intervals that share the same blobs.
 */
static int bundle_next(struct blobs *blobs, struct bundled_blob *blob, int64_t first_id,
		       int64_t last_id)
{
	uint64_t passed = 0;
	bool found = false;

	for (; !found && blob->rest.at != blob->rest.end; passed++) {
		blob->id += cursor_get_signed(&blob->rest);
		blob->plain = cursor_get_sized(&blob->rest);
		found = blob->id >= (uint64_t)first_id && blob->id <= (uint64_t)last_id &&
			plain_size(blob);
	}
	return blob_charge(blobs->codec, passed + (found ? plain_size(blob) : 0)) ?: found;
}

static int next_of_owner(struct blobs *blobs, struct bundled_blob *blob,
			 const struct blob_owner *owner)
{
	return bundle_next(blobs, blob, owner->first_id, owner->last_id - 1);
}

static int copy_plain(const struct bundled_blob *blob, struct bytes *ret)
{
	ret->data.count = 0;
	bytes_put_raw(ret, blob->plain.at, plain_size(blob));
	return ret->failed ? -ENOMEM : 0;
}

int blobs_load(struct blobs *blobs, const struct blob_owner *owner, int64_t id, struct bytes *ret)
{
	__finish sqlite3_stmt *row = NULL;
	struct bundled_blob blob;
	int r = flush_if_waiting(blobs, owner);

	if (r == 0 && !is_in_last_bundle(blobs, owner))
		r = db_first(blobs->db, "SELECT * FROM blobs WHERE id = ?", DB_VALUES(DB_INT(id)),
			     &row);
	if (r > 0)
		return expand_row(blobs, row, ret);
	if (r == 0)
		r = load_bundle(blobs, owner);
	if (r < 0)
		return r;
	blob = bundle_start(blobs);
	r = bundle_next(blobs, &blob, id, id);
	return r > 0 ? copy_plain(&blob, ret) : r ?: -EBADMSG;
}

/* 1 if an interval has no rows of its own, in which case its bundle has been loaded. */
static int is_bundled(struct blobs *blobs, const struct blob_owner *owner)
{
	int64_t id;
	int r = flush_if_waiting(blobs, owner);

	if (r == 0)
		r = db_get(blobs->db, "SELECT id FROM blobs WHERE id >= ? AND id < ? LIMIT 1",
			   DB_VALUES(DB_INT(owner->first_id), DB_INT(owner->last_id)), &id);
	if (r != 0)
		return MIN(r, 0);
	r = load_bundle(blobs, owner);
	return r < 0 ? r : 1;
}

#define OWN_ROWS(owner, skipped_id)                                                                \
	DB_VALUES(DB_INT((owner)->first_id), DB_INT((owner)->last_id), DB_INT(skipped_id))

static int walk_rows(struct blobs *blobs, const struct blob_owner *owner,
		     int (*each)(void *data, struct cursor plain), void *data)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(blobs->db, select_own, OWN_ROWS(owner, -1), &row), damaged = 0;

	for (; r > 0; r = db_step(row)) {
		r = expand_row(blobs, row, &plain);
		if (r == 0)
			r = each(data, cursor_over(&plain));
		if (r < 0 && r != -EBADMSG)
			return r;
		damaged += r < 0;
	}
	return r < 0 ? r : damaged;
}

int blobs_walk(struct blobs *blobs, const struct blob_owner *owner,
	       int (*each)(void *data, struct cursor plain), void *data)
{
	int r = is_bundled(blobs, owner), damaged = 0;
	struct bundled_blob blob;

	if (r <= 0)
		return r == -EBADMSG ? 1 : r ?: walk_rows(blobs, owner, each, data);
	for (blob = bundle_start(blobs); (r = next_of_owner(blobs, &blob, owner)) > 0;) {
		r = each(data, blob.plain);
		if (r < 0 && r != -EBADMSG)
			return r;
		damaged += r < 0;
	}
	return r ?: damaged;
}

int blobs_remove(struct blobs *blobs, const struct blob_owner *owner)
{
	int r = flush_if_waiting(blobs, owner);

	return r < 0 ? r
		     : db_run(blobs->db, "DELETE FROM blobs WHERE id BETWEEN ? AND ?",
			      DB_VALUES(DB_INT(owner->first_id), DB_INT(owner->last_id)));
}

/* Gives an interval's part of the loaded bundle to add_blob(), and returns its compressed size. */
static int64_t extract(struct blobs *from, struct blobs *to, const struct blob_owner *owner,
		       int64_t skipped_id)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	__cleanup(bytes_free) struct bytes compressed = { 0 };
	struct bundled_blob blob = bundle_start(from);
	int64_t bytes = 0;
	int r;

	while ((r = next_of_owner(from, &blob, owner)) > 0) {
		if ((int64_t)blob.id == skipped_id)
			continue;
		r = copy_plain(&blob, &plain);
		if (r == 0)
			r = blob_compress(to->codec, &plain, NULL, 0, &compressed);
		if (r == 0)
			r = add_blob(to, (int64_t)blob.id, &compressed);
		if (r < 0)
			return r;
		bytes += (int64_t)compressed.data.count;
	}
	if (r == 0)
		r = set_size(to->db, owner, bytes);
	return r < 0 ? r : bytes;
}

int blobs_unbundle(struct blobs *blobs, const struct blob_owner *owner, int64_t *bytes)
{
	int64_t r = is_bundled(blobs, owner);

	if (r <= 0)
		return r == -EBADMSG ? 0 : (int)r;
	r = blobs_flush(blobs); /* Without a run, each blob becomes a row. */
	if (r == 0)
		r = extract(blobs, blobs, owner, -1);
	if (r < 0)
		return (int)r;
	*bytes = r;
	return db_run(blobs->db, "DELETE FROM blobs WHERE id = ?",
		      DB_VALUES(DB_INT(owner->last_id)));
}

/* The copies are bundled anew, so that they take no more room than the originals. */
static int copy_bundled(struct blobs *from, struct blobs *to, const struct blob_owner *owner,
			int64_t skipped_id)
{
	struct bundled_blob blob = bundle_start(from);
	size_t plain_bytes = 0;
	int64_t r;

	while ((r = next_of_owner(from, &blob, owner)) > 0)
		plain_bytes += plain_size(&blob);
	if (r == 0)
		r = add_owner(to, owner, plain_bytes);
	if (r == 0)
		r = extract(from, to, owner, skipped_id);
	return r < 0 ? (int)r : 0;
}

int blobs_copy(struct blobs *from, struct blobs *to, const struct blob_owner *owner,
	       int64_t skipped_id)
{
	int r = is_bundled(from, owner);

	if (r > 0)
		return copy_bundled(from, to, owner, skipped_id);
	if (r < 0) /* Damage shows in the copy as missing blobs. */
		return r == -EBADMSG ? 0 : r;
	return db_copy_rows(from->db, select_own, OWN_ROWS(owner, skipped_id), to->db, insert_blob);
}
