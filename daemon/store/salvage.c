/*
 * Carries all that can be read of a damaged store into the new one, in small steps between writes.
 * Rows keep their ids, so the first step reserves them, before anything new is written. Each step
 * can be done twice, so after a failure or a restart the salvage simply begins again.
 */
#include <sys/statvfs.h>

#include "daemon/store/db_file.h"
#include "daemon/store/internal.h"
#include "lib/log.h"
#include "lib/u64map.h"

#define STEP_BYTES (2 * MIB)
#define MOST_PAGE_FUNCTIONS 8192
/* Ids beyond this are taken for damage. */
#define PLAUSIBLE_OBJECT_ID (MAX_OBJECT_ID / 2)
/* Longer than any interval. */
#define PLAUSIBLE_SPAN_NS (7 * NS_PER_DAY)
/* More than any bundle spans. */
#define PLAUSIBLE_BUNDLE_IDS (INT64_C(1024) * BLOBS_PER_ID)

static const char insert_blob[] = "INSERT OR IGNORE INTO blobs VALUES (?, ?)";

struct salvage {
	struct catalog *catalog;
	struct db_file *file;
	uint64_t file_bytes;
	size_t pass;
	bool waited;		   /* For room on the disk, while expiry may have removed rows. */
	int64_t newest_ns;	   /* No interval ends later, if this is not 0. */
	int64_t least[META_COUNT]; /* What the new store's numbers must reach. */
	struct u64map used_ids;	   /* A bit for each id of an interval that can be read. */
	size_t intervals, failures;
};

void salvage_free(struct salvage *salvage)
{
	if (!salvage)
		return;
	db_file_close(salvage->file);
	u64map_free(&salvage->used_ids);
	free(salvage);
}

static int copy_meta(void *data, const struct db_value *row, size_t columns)
{
	struct salvage *salvage = data;
	int64_t key = row[0].number, value = row[1].number;

	if (columns != 2 || row[1].type != SQLITE_INTEGER || key <= META_LAST_INTERVAL ||
	    key >= META_COUNT || value < -STORE_MAX_TIME ||
	    value > (key == META_LAST_OBJECT ? PLAUSIBLE_OBJECT_ID : STORE_MAX_TIME))
		return 0;
	if (key == META_REACHED_NS)
		salvage->newest_ns = value;
	/* After the first attempt, the new store's numbers are the later ones. */
	return salvage->catalog->meta[META_LAST_INTERVAL]
		       ? 0
		       : catalog_set(salvage->catalog, key, value);
}

static int copy_format(void *data, const struct db_value *row, size_t columns)
{
	if (columns != 2 || row[1].type != SQLITE_TEXT ||
	    store_format_id(row[1].data, (size_t)row[1].number) != row[0].number)
		return 0;
	return db_run(((struct salvage *)data)->catalog->db, INSERT_FORMAT, row);
}

static int copy_object(void *data, const struct db_value *row, size_t columns)
{
	struct salvage *salvage = data;

	if (columns < 11 || row[0].number < 1 || row[0].number > PLAUSIBLE_OBJECT_ID)
		return 0;
	salvage->least[META_LAST_OBJECT] = MAX(salvage->least[META_LAST_OBJECT], row[0].number);
	return db_run(salvage->catalog->db, INSERT_OBJECT, row);
}

/* 1 if the row is an interval that makes sense. */
static int parse_interval(struct salvage *salvage, const struct db_value *row, struct entry *ret)
{
	__finish sqlite3_stmt *values = NULL;
	int r = db_first(salvage->catalog->db, "SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?", row,
			 &values);

	if (r > 0)
		r = catalog_read_entry(salvage->catalog, values, ret);
	if (r < 0)
		return r == -EUCLEAN ? 0 : r;
	return ret->level >= 0 && ret->level < LEVEL_COUNT &&
	       ret->end_ns - ret->start_ns < PLAUSIBLE_SPAN_NS && ret->id < INT64_C(1) << 40 &&
	       (!salvage->newest_ns || ret->end_ns <= salvage->newest_ns);
}

static int reserve_interval(void *data, const struct db_value *row, size_t columns)
{
	struct salvage *salvage = data;
	int64_t *least = salvage->least;
	struct entry entry = { 0 };
	int r = parse_interval(salvage, row, &entry);

	if (r <= 0)
		return r;
	least[META_REACHED_NS] = MAX(least[META_REACHED_NS], entry.end_ns);
	least[META_REACHED_NS + entry.level] =
		MAX(least[META_REACHED_NS + entry.level], entry.end_ns);
	for (int64_t id = entry.id; id <= entry_last_blob(&entry) / BLOBS_PER_ID; id++) {
		uint64_t *bits = u64map_slot(&salvage->used_ids, (uint64_t)id / 64);

		if (!bits)
			return -ENOMEM;
		*bits |= UINT64_C(1) << id % 64;
		least[META_LAST_INTERVAL] = MAX(least[META_LAST_INTERVAL], id);
	}
	return 0;
}

/* If the object's own row is lost, one is made, so that its names can be read and will expire. */
static int copy_names(void *data, const struct db_value *row, size_t columns)
{
	static const char stand_in[] =
		"INSERT INTO objects VALUES (?1, '" LOST_OBJECT_PREFIX
		"' || ?1, '[unknown]', '', '', '', ?2, ?3, ?4, 0, 0, '') "
		"ON CONFLICT (id) DO UPDATE SET functions = max(functions, ?3) WHERE key = excluded.key";
	struct salvage *salvage = data;
	int64_t object = row[0].number >> NAMES_PAGE_BITS, *meta = salvage->catalog->meta;
	int64_t functions =
		MIN(row[0].number % (1 << NAMES_PAGE_BITS) + MOST_PAGE_FUNCTIONS, NAMES_MAX);
	int r;

	if (columns != 2 || object < 1 || object > salvage->least[META_LAST_OBJECT])
		return 0;
	r = db_run(salvage->catalog->db, stand_in,
		   DB_VALUES(DB_INT(object), DB_INT(OBJECT_FILE), DB_INT(functions),
			     DB_INT(meta[META_DAMAGED_NS])));
	return r < 0 ? r
		     : db_run(salvage->catalog->db, "INSERT OR IGNORE INTO names VALUES (?, ?)",
			      row);
}

static bool is_used(const struct salvage *salvage, uint64_t interval_id)
{
	const uint64_t *bits = u64map_find(&salvage->used_ids, interval_id / 64);

	return bits && *bits >> interval_id % 64 & 1;
}

/* If the last interval of a bundle is lost, the bundle goes to the last one that is not. */
static int move_bundle(struct salvage *salvage, const struct db_value *row)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	int64_t first_id = blobs_bundle_first_id(&salvage->catalog->codec, row[1].data,
						 (size_t)row[1].number, &plain);

	if (first_id < 0)
		return first_id == -EBADMSG ? 0 : (int)first_id;
	for (int64_t id = row[0].number; id > first_id && row[0].number - id < PLAUSIBLE_BUNDLE_IDS;
	     id -= BLOBS_PER_ID)
		if (is_used(salvage, (uint64_t)id / BLOBS_PER_ID))
			return db_run(salvage->catalog->db, insert_blob,
				      DB_VALUES(DB_INT(id), row[1]));
	return 0;
}

static int copy_blob(void *data, const struct db_value *row, size_t columns)
{
	struct salvage *salvage = data;

	if (columns != 2)
		return 0;
	if (is_used(salvage, (uint64_t)row[0].number / BLOBS_PER_ID))
		return db_run(salvage->catalog->db, insert_blob, row);
	return row[0].number % BLOBS_PER_ID == BLOBS_PER_ID - 1 && row[1].type == SQLITE_BLOB
		       ? move_bundle(salvage, row)
		       : 0;
}

static int copy_interval(void *data, const struct db_value *row, size_t columns)
{
	struct salvage *salvage = data;
	struct entry entry = { 0 }, next = { .start_ns = INT64_MAX };
	int sound = parse_interval(salvage, row, &entry);
	int r = sound > 0 ? catalog_next(salvage->catalog, entry.level, entry.start_ns, &next)
			  : sound;

	if (r < 0)
		return r;
	if (!sound || (next.start_ns < entry.end_ns && next.id != entry.id)) {
		salvage->failures++;
		return 0;
	}
	salvage->intervals++;
	return db_run(salvage->catalog->db, INSERT_INTERVAL, row);
}

/* Intervals come last, so that a query never finds one without its blobs and names. */
static const struct {
	const char *table;
	db_row_fn copy;
} passes[] = {
	{ "marks", copy_meta },		{ "formats", copy_format },
	{ "objects", copy_object },	{ "intervals", reserve_interval },
	{ "names", copy_names },	{ "blobs", copy_blob },
	{ "intervals", copy_interval },
};

#define FIRST_STEP_PASSES 4

/* The new store has its tables on the same root pages, so the old one's schema is not needed. */
static int start_pass(struct salvage *salvage)
{
	int64_t root = 0;
	int r = db_get(salvage->catalog->db, "SELECT rootpage FROM sqlite_schema WHERE name = ?",
		       DB_VALUES(DB_TEXT(passes[salvage->pass].table)), &root);

	return r < 0 ? r : db_file_start(salvage->file, (uint32_t)root);
}

/* Reads up to pass `end`, or about `bytes`. */
static int run_passes(struct salvage *salvage, size_t end, int64_t bytes)
{
	while (salvage->pass < end && bytes > 0) {
		int64_t r = db_file_read(salvage->file, passes[salvage->pass].copy, salvage);

		bytes -= r;
		if (r == 0 && ++salvage->pass < ARRAY_SIZE(passes))
			r = start_pass(salvage);
		if (r < 0)
			return (int)r;
	}
	return 0;
}

int salvage_begin(struct store *store)
{
	struct salvage *salvage;
	char path[PATH_MAX];
	int r;

	store->salvaging =
		store->salvage || (realpath(store->salvage_link, path) && access(path, R_OK) == 0);
	if (store->salvage || !store->salvaging)
		return 0;
	salvage = store->salvage = calloc(1, sizeof(*salvage));
	r = salvage ? db_file_open(path, &salvage->file) : -ENOMEM;
	if (r < 0)
		return r;
	salvage->catalog = store->catalog;
	salvage->file_bytes = db_size(path, "");
	r = start_pass(salvage);
	if (r == 0)
		r = run_passes(salvage, FIRST_STEP_PASSES, INT64_MAX);
	if (!store->catalog->meta[META_LAST_INTERVAL])
		salvage->least[META_DAMAGED_NS] =
			MAX(MAX(salvage->least[META_REACHED_NS], salvage->newest_ns), 1);
	for (int key = 0; r == 0 && key < META_COUNT; key++)
		if (salvage->least[key] > MAX(store->catalog->meta[key], 0))
			r = catalog_set(store->catalog, key, salvage->least[key]);
	salvage->least[META_LAST_OBJECT] = store->catalog->meta[META_LAST_OBJECT];
	return r;
}

static bool has_room(const struct store *store)
{
	struct statvfs disk;

	return statvfs(store->path, &disk) < 0 || !disk.f_blocks ||
	       (uint64_t)disk.f_bavail * disk.f_frsize + store_bytes(store) >=
		       store->salvage->file_bytes + SPARE_DISK_BYTES;
}

int salvage_step(struct store *store)
{
	struct salvage *salvage = store->salvage;
	struct catalog *catalog = store->catalog;
	int r;

	if (salvage->pass == ARRAY_SIZE(passes)) {
		log_info("recovered %zu intervals from the damaged store", salvage->intervals);
		r = unlink(store->salvage_link) < 0 ? -errno : 1;
		salvage_free(TAKE(store->salvage));
		return r;
	}
	if (!has_room(store)) {
		if (!salvage->waited)
			log_warning(
				"recovering history from the damaged store needs %s free on the disk",
				format_size(salvage->file_bytes + SPARE_DISK_BYTES).text);
		salvage->waited = true;
		return 0;
	}
	if (salvage->waited) {
		salvage_free(TAKE(store->salvage));
		return 1;
	}
	r = run_passes(salvage, ARRAY_SIZE(passes), STEP_BYTES);
	if (r == 0 && salvage->pass == ARRAY_SIZE(passes) &&
	    salvage->failures + db_file_failures(salvage->file))
		r = catalog_set(catalog, META_GAPS_NS, catalog->meta[META_DAMAGED_NS]);
	return r < 0 ? r : 1;
}
