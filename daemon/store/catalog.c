/* Reads and writes the tables `marks`, `formats`, `intervals` and `blobs`, and checks what it
 * reads. */
#include "daemon/store/catalog.h"

#include "include/bpf/buckets.h"

#define MAX_ID (INT64_MAX / 1024)
#define MAX_FORMATS 256

_Static_assert(OBJECT_SOURCE == 5 && FRAME_OTHER == 2 && COUNTER_COST == 4 &&
		       META_REACHED_NS == 5 && META_DAMAGED_NS == 10 && BUCKET_SUB_BITS == 5,
	       "stores hold these numbers: add new ones at the end");
_Static_assert(TABLE_COUNTERS == TABLE_COUNT - 1,
	       "the last table must have no stacks: the id of its deep half can be a bundle's");

const struct level levels[LEVEL_COUNT] = {
	{ "raw", 0, 12, 0, 0 },
	{ "minute", NS_PER_MIN, 62, 25 * 60, 128 * 1024 },
	{ "10 minutes", 10 * NS_PER_MIN, 10, 3 * 24 * 6, 32 * 1024 },
	{ "hour", NS_PER_HOUR, 14, 15 * 24, 32 * 1024 },
	{ "day", NS_PER_DAY, 2, 16, 32 * 1024 },
};

static const char select_format[] = "SELECT * FROM formats WHERE id = ?";

int catalog_open(const char *path, enum db_mode mode, struct catalog **ret)
{
	__autofree struct catalog *catalog = calloc(1, sizeof(*catalog));
	__autofree char *description = store_format_describe();
	int r = catalog && description ? db_open(path, mode, &catalog->db) : -ENOMEM;

	if (r < 0)
		return r;
	catalog->blobs = (struct blobs){ .db = catalog->db, .codec = &catalog->codec };
	catalog->format_id = store_format_id(description, strlen(description));
	catalog->description = TAKE(description);
	*ret = TAKE(catalog);
	return 0;
}

void catalog_close(struct catalog *catalog, bool checkpoint)
{
	if (!catalog)
		return;
	(checkpoint ? db_close : db_abandon)(catalog->db);
	blobs_reset(&catalog->blobs);
	blob_codec_free(&catalog->codec);
	vec_foreach(format, &catalog->formats)
		store_format_free(*format);
	vec_free(&catalog->formats);
	free(catalog->description);
	free(catalog);
}

static bool is_time(int64_t ns)
{
	return ns >= -STORE_MAX_TIME && ns <= STORE_MAX_TIME;
}

int catalog_begin(struct catalog *catalog, const char *sql)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_begin(catalog->db, sql);

	catalog->codec.spent = 0;
	memset(catalog->meta, 0, sizeof(catalog->meta));
	if (r == 0)
		r = db_first(catalog->db, "SELECT id, value FROM marks LIMIT 256", NULL, &row);
	for (; r > 0; r = db_step(row)) {
		int64_t key = sqlite3_column_int64(row, 0), value = sqlite3_column_int64(row, 1);

		if (key < 0 || !is_time(value))
			return -EUCLEAN;
		if (key < META_COUNT)
			catalog->meta[key] = value;
	}
	return r;
}

int catalog_end(struct catalog *catalog, int result)
{
	int r = result < 0 ? 0 : blobs_flush(&catalog->blobs);

	blobs_reset(&catalog->blobs);
	blob_codec_free(&catalog->codec);
	return db_end(catalog->db, r < 0 ? r : result);
}

int catalog_set(struct catalog *catalog, enum meta key, int64_t value)
{
	catalog->meta[key] = value;
	return db_run(catalog->db, "REPLACE INTO marks VALUES (?, ?)",
		      DB_VALUES(DB_INT(key), DB_INT(value)));
}

/* A description is stored under its hash, so this build's own can be used even if it is lost. */
static int find_format(struct catalog *catalog, int64_t id, const struct store_format **ret)
{
	const char *description = catalog->description;
	__finish sqlite3_stmt *row = NULL;
	int r = 0;

	vec_foreach(format, &catalog->formats) {
		*ret = *format;
		if ((*format)->id == id)
			return 0;
	}
	if (id != FORMAT_VERSION_1 && id != catalog->format_id) {
		r = db_first(catalog->db, select_format, DB_VALUES(DB_INT(id)), &row);
		if (r > 0)
			r = db_text(row, 1, &description);
		if (r == 0 && (store_format_id(description, strlen(description)) != id ||
			       catalog->formats.count >= MAX_FORMATS))
			r = -EUCLEAN;
	}
	if (r == 0)
		r = vec_reserve(&catalog->formats, 1);
	if (r == 0)
		r = store_format_parse(id, description,
				       &catalog->formats.items[catalog->formats.count]);
	if (r == 0)
		*ret = catalog->formats.items[catalog->formats.count++];
	return r == -EBADMSG ? -EUCLEAN : r;
}

/* Version 1 stored sets as integers. The result may be in `buffer`. */
static struct bitset column_bitset(sqlite3_stmt *row, int column, uint8_t buffer[VARINT_MAX_BYTES])
{
	if (sqlite3_column_type(row, column) == SQLITE_BLOB)
		return (struct bitset){ sqlite3_column_blob(row, column),
					(size_t)sqlite3_column_bytes(row, column) };
	return (struct bitset){
		buffer,
		(size_t)(varint_put(buffer, (uint64_t)sqlite3_column_int64(row, column)) - buffer)
	};
}

int catalog_read_entry(struct catalog *catalog, sqlite3_stmt *row, struct entry *ret)
{
	uint8_t buffer[VARINT_MAX_BYTES];
	int r;

	*ret = (struct entry){
		.level = sqlite3_column_int(row, 0),
		.end_ns = sqlite3_column_int64(row, 1),
		.start_ns = sqlite3_column_int64(row, 2),
		.duration_ns = (uint64_t)sqlite3_column_int64(row, 3),
		.id = sqlite3_column_int64(row, 4),
		.setup = sqlite3_column_int64(row, 5),
		.bytes = sqlite3_column_int64(row, 6),
	};
	if (ret->start_ns < 0 || ret->start_ns >= ret->end_ns || !is_time(ret->end_ns) ||
	    ret->duration_ns > STORE_MAX_TIME || ret->id < 0 || ret->id > MAX_ID ||
	    ret->bytes < 0 || ret->bytes > (int64_t)(BLOBS_PER_ID * BLOB_MAX_BYTES))
		return -EUCLEAN;
	/* A file of version 1 is read as it is, without the last column. */
	r = find_format(catalog,
			sqlite3_column_count(row) > 11 ? sqlite3_column_int64(row, 11)
						       : FORMAT_VERSION_1,
			&ret->format);
	if (r < 0)
		return r;
	store_format_tables(ret->format, column_bitset(row, 7, buffer), ret->tables, VARIANT_COUNT);
	store_format_labels(ret->format, column_bitset(row, 8, buffer), ret->labels_dropped, 2);
	store_format_tables(ret->format, column_bitset(row, 9, buffer), &ret->stacks_dropped, 1);
	store_format_tables(ret->format, column_bitset(row, 10, buffer), &ret->leaves_dropped, 1);
	return 0;
}

int catalog_walk(struct catalog *catalog, int level, int64_t since_ns, int64_t until_ns,
		 int (*each)(void *data, const struct entry *entry), void *data)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(catalog->db,
			 "SELECT * FROM intervals WHERE level = ? AND end_ns > ? ORDER BY end_ns",
			 DB_VALUES(DB_INT(level), DB_INT(since_ns)), &row);
	int64_t last_end = 0;

	for (; r > 0; r = db_step(row)) {
		struct entry entry;

		r = catalog_read_entry(catalog, row, &entry);
		if (r < 0)
			return r;
		if (entry.level != level || entry.start_ns < last_end || entry.end_ns <= since_ns)
			return -EUCLEAN;
		if (entry.start_ns >= until_ns)
			return 0;
		last_end = entry.end_ns;
		r = each(data, &entry);
		if (r)
			return r;
	}
	return r;
}

static int list_one(void *entries, const struct entry *entry)
{
	return vec_push(&((struct entries *)entries)->list, *entry);
}

int catalog_list(struct catalog *catalog, int level, int64_t since_ns, int64_t until_ns,
		 struct entries *ret)
{
	return catalog_walk(catalog, level, since_ns, until_ns, list_one, ret);
}

static int take_one(void *data, const struct entry *entry)
{
	*(struct entry *)data = *entry;
	return 1;
}

int catalog_next(struct catalog *catalog, int level, int64_t after_ns, struct entry *ret)
{
	return catalog_walk(catalog, level, after_ns, INT64_MAX, take_one, ret);
}

int catalog_last(struct catalog *catalog, int level, struct entry *ret)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(catalog->db,
			 "SELECT * FROM intervals WHERE level = ? ORDER BY end_ns DESC LIMIT 1",
			 DB_VALUES(DB_INT(level)), &row);

	if (r <= 0)
		return r;
	r = catalog_read_entry(catalog, row, ret);
	return r < 0 ? r : 1;
}

int catalog_reach(struct catalog *catalog, int64_t *ret_since_ns, int64_t *ret_until_ns)
{
	*ret_since_ns = INT64_MAX;
	*ret_until_ns = 0;
	for (int level = 0; level < LEVEL_COUNT; level++) {
		struct entry first, last;
		int r = catalog_next(catalog, level, 0, &first);

		if (r > 0)
			r = catalog_last(catalog, level, &last);
		if (r < 0)
			return r;
		if (r > 0) {
			*ret_since_ns = MIN(*ret_since_ns, first.start_ns);
			*ret_until_ns = MAX(*ret_until_ns, last.end_ns);
		}
	}
	return *ret_until_ns > 0;
}

int64_t catalog_level_bytes(struct catalog *catalog, int level)
{
	int64_t bytes = 0;
	int r = db_get(catalog->db, "SELECT sum(bytes) FROM intervals WHERE level = ?",
		       DB_VALUES(DB_INT(level)), &bytes);

	return r < 0 ? r : MAX(bytes, 0);
}

static int64_t blob_id(const struct entry *entry, size_t variant, size_t position, size_t half)
{
	return entry->id * BLOBS_PER_ID +
	       (int64_t)((variant * entry->format->tables.count + position) * HALF_COUNT + half);
}

int64_t entry_last_blob(const struct entry *entry)
{
	return (blob_id(entry, VARIANT_COUNT, 0, 0) - 1) | (BLOBS_PER_ID - 1);
}

static struct blob_owner owner_of(const struct entry *entry)
{
	return (struct blob_owner){ entry->level, entry->end_ns, blob_id(entry, 0, 0, 0),
				    entry_last_blob(entry) };
}

int catalog_unbundle(struct catalog *catalog, struct entry *entry)
{
	struct blob_owner owner = owner_of(entry);

	return blobs_unbundle(&catalog->blobs, &owner, &entry->bytes);
}

#define ENTRY_KEY(entry) DB_VALUES(DB_INT((entry)->level), DB_INT((entry)->end_ns))

int catalog_remove(struct catalog *catalog, const struct entry *entry)
{
	struct blob_owner owner = owner_of(entry);
	int r = db_run(catalog->db, "DELETE FROM intervals WHERE level = ? AND end_ns = ?",
		       ENTRY_KEY(entry));

	if (r == 0 && db_changes(catalog->db) != 1)
		return -EUCLEAN;
	return r < 0 ? r : blobs_remove(&catalog->blobs, &owner);
}

/* Takes a table out of the list of those that an interval has. */
static int unlist_table(struct catalog *catalog, const struct entry *entry, int position)
{
	__cleanup(bytes_free) struct bytes bits = { 0 };
	uint8_t buffer[VARINT_MAX_BYTES];
	struct bitset set;
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(catalog->db, "SELECT tables FROM intervals WHERE level = ? AND end_ns = ?",
			 ENTRY_KEY(entry), &row);

	if (r <= 0)
		return r ?: -EUCLEAN;
	set = column_bitset(row, 0, buffer);
	for (size_t i = 0; i < set.size; i++) {
		unsigned int cleared = i == (size_t)position / 7 ? 1U << position % 7 : 0;

		if (vec_push(&bits.data, (uint8_t)(set.bytes[i] & ~cleared)) < 0)
			return -ENOMEM;
	}
	return db_run(catalog->db, "UPDATE intervals SET tables = ? WHERE level = ? AND end_ns = ?",
		      DB_VALUES(DB_BLOB(&bits.data), DB_INT(entry->level), DB_INT(entry->end_ns)));
}

int catalog_copy(struct catalog *from, struct catalog *to, const struct entry *entry,
		 bool with_kernel_log)
{
	int log = with_kernel_log ? -1 : entry->format->positions[TABLE_KERNEL_LOG];
	struct blob_owner owner = owner_of(entry);
	int r = db_copy_rows(from->db, "SELECT * FROM intervals WHERE level = ? AND end_ns = ?",
			     ENTRY_KEY(entry), to->db, INSERT_INTERVAL);

	/* The log's blob is never copied, since a deleted one would stay in the file's free pages.
	 */
	if (r == 0)
		r = blobs_copy(&from->blobs, &to->blobs, &owner,
			       log < 0 ? -1 : blob_id(entry, VARIANT_MAIN, (size_t)log, HALF_FLAT));
	if (r == 0 && entry->format->id != FORMAT_VERSION_1)
		r = db_copy_rows(from->db, select_format, DB_VALUES(DB_INT(entry->format->id)),
				 to->db, INSERT_FORMAT);
	if (r == 0 && log >= 0 && entry->tables[VARIANT_MAIN] & PART_KERNEL_LOG)
		r = unlist_table(to, entry, log);
	return r;
}

void packed_interval_free(struct packed_interval *packed)
{
	for (size_t i = 0; i < ARRAY_SIZE(packed->blobs); i++)
		bytes_free(&packed->blobs[i]);
}

int catalog_pack_table(struct catalog *catalog, struct packed_interval *packed,
		       enum variant variant, const struct table *table,
		       const struct stored_frame *stored)
{
	struct bytes *halves =
		&packed->blobs[((size_t)variant * TABLE_COUNT + table->kind) * HALF_COUNT];
	table_mask bit = TABLE_BIT(table->kind);
	int r;

	if (!table->rows.count)
		return 0;
	r = table_pack(table, stored, &catalog->codec, halves);
	if (r < 0) {
		bytes_free(&halves[HALF_FLAT]);
		bytes_free(&halves[HALF_DEEP]);
		return r;
	}
	packed->entry.tables[variant] |= bit;
	if (variant == VARIANT_MAIN) {
		packed->entry.stacks_dropped |= table->dropped.stacks ? bit : 0;
		packed->entry.leaves_dropped |= table->dropped.leaves ? bit : 0;
	}
	return 0;
}

/* Two masks of `width` bits, one after the other, as a bitset in `buffer`. */
static struct db_value bitset_value(uint64_t first, uint64_t second, int width,
				    uint8_t buffer[2 * VARINT_MAX_BYTES])
{
	int64_t size = 0;

	for (unsigned __int128 bits = first | (unsigned __int128)second << width; bits; bits >>= 7)
		buffer[size++] = (uint8_t)bits | (bits >= 0x80 ? 0x80 : 0);
	return (struct db_value){ SQLITE_BLOB, size, buffer };
}

static int insert_entry(struct catalog *catalog, const struct entry *entry)
{
	uint8_t sets[4][2 * VARINT_MAX_BYTES];
	int r = db_run(
		catalog->db, INSERT_INTERVAL,
		DB_VALUES(DB_INT(entry->level), DB_INT(entry->end_ns), DB_INT(entry->start_ns),
			  DB_INT(entry->duration_ns), DB_INT(entry->id), DB_INT(entry->setup),
			  DB_INT(entry->bytes),
			  bitset_value(entry->tables[0], entry->tables[1], TABLE_COUNT, sets[0]),
			  bitset_value(entry->labels_dropped[0], entry->labels_dropped[1],
				       LABEL_COUNT, sets[1]),
			  bitset_value(entry->stacks_dropped, 0, 0, sets[2]),
			  bitset_value(entry->leaves_dropped, 0, 0, sets[3]),
			  DB_INT(catalog->format_id)));

	if (r == 0 && db_changes(catalog->db) != 1)
		return -EUCLEAN;
	return r < 0 ? r
		     : db_run(catalog->db, INSERT_FORMAT,
			      DB_VALUES(DB_INT(catalog->format_id), DB_TEXT(catalog->description)));
}

int catalog_save(struct catalog *catalog, struct packed_interval *packed)
{
	struct entry *entry = &packed->entry;
	struct blob_owner owner;
	int r = find_format(catalog, catalog->format_id, &entry->format);

	entry->id = catalog->meta[META_LAST_INTERVAL] + 1;
	if (entry->id < 1 || entry->id > MAX_ID)
		return -EUCLEAN;
	if (r < 0)
		return r;
	owner = owner_of(entry);
	for (size_t i = 0; i < ARRAY_SIZE(packed->blobs); i++)
		entry->bytes += (int64_t)packed->blobs[i].data.count;
	/* With more than 16 tables, an interval takes several ids. */
	r = catalog_set(catalog, META_LAST_INTERVAL, owner.last_id / BLOBS_PER_ID);
	if (r == 0)
		r = insert_entry(catalog, entry);
	return r < 0 ? r
		     : blobs_add(&catalog->blobs, &owner, packed->blobs, ARRAY_SIZE(packed->blobs));
}

int catalog_load_blob(struct catalog *catalog, const char *sql, int64_t id, bool optional,
		      struct bytes *ret)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(catalog->db, sql, DB_VALUES(DB_INT(id)), &row);
	const void *blob;
	size_t size;

	if (r <= 0)
		return r < 0 || optional ? r : -EBADMSG;
	r = db_blob(row, 0, &blob, &size);
	return r < 0 ? r : blob_expand(&catalog->codec, blob, size, ret);
}

int catalog_load_table(struct catalog *catalog, const struct unpacker *unpacker,
		       const struct entry *entry, enum variant variant, struct table *table)
{
	size_t needed = table_has_stacks(table) && unpacker->detail != DETAIL_LEAF ? 2 : 1;
	size_t position = (size_t)entry->format->positions[table->kind];
	struct blob_owner owner = owner_of(entry);
	struct bytes halves[HALF_COUNT] = { 0 };
	int r = 0;

	if (!(entry->tables[variant] & TABLE_BIT(table->kind)))
		return 0;
	for (size_t half = 0; r == 0 && half < needed; half++)
		r = blobs_load(&catalog->blobs, &owner, blob_id(entry, variant, position, half),
			       &halves[half]);
	if (r == 0)
		r = table_unpack(table, unpacker, entry->format, halves);
	bytes_free(&halves[HALF_FLAT]);
	bytes_free(&halves[HALF_DEEP]);
	return r;
}

struct frame_walk {
	int (*each)(void *data, const struct stored_frame *frame);
	void *data;
	struct stored_frames frames;
};

static int walk_blob(void *data, struct cursor plain)
{
	struct frame_walk *walk = data;
	int r = frames_unpack(&plain, &walk->frames);

	for (size_t i = 0; r == 0 && i < walk->frames.list.count; i++)
		r = walk->each(walk->data, &walk->frames.list.items[i]);
	return r;
}

int catalog_walk_frames(struct catalog *catalog, const struct entry *entry,
			int (*each)(void *data, const struct stored_frame *frame), void *data)
{
	struct frame_walk walk = { each, .data = data };
	struct blob_owner owner = owner_of(entry);
	int r = blobs_walk(&catalog->blobs, &owner, walk_blob, &walk);

	vec_free(&walk.frames.list);
	return r;
}
