/* Keeps the store within its limits on age and size, and gives the freed space back. */
#include "daemon/store/internal.h"

/* The most that one step removes. */
#define STEP_INTERVALS 256
#define STEP_OBJECTS 128
#define STEP_BYTES (4 * MIB)

/* The percentage of the store that the names of code which no longer runs may take. */
#define DEAD_NAMES_SHARE 25

struct file_usage {
	int64_t file_bytes, free_bytes;
};

static int measure_file(struct db *db, struct file_usage *ret)
{
	static const char *const pragmas[] = { "PRAGMA page_size", "PRAGMA page_count",
					       "PRAGMA freelist_count" };
	int64_t values[ARRAY_SIZE(pragmas)] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(pragmas); i++) {
		int r = db_get(db, pragmas[i], NULL, &values[i]);

		if (r < 0)
			return r;
	}
	*ret = (struct file_usage){ values[0] * values[1], values[0] * values[2] };
	return 0;
}

/* The limit is on all the files, so this leaves room for the log and for the next write. */
static int64_t database_limit(const struct store *store)
{
	uint64_t limit = store->limits.bytes;

	return (int64_t)(limit - MIN(MAX(limit / 64, 2 * LOG_LIMIT_BYTES), limit / 2));
}

/* Removes a level's oldest intervals that end by `until_ns`, until `bytes` are gone. */
static int remove_oldest(struct store *store, int level, int64_t until_ns, int64_t bytes)
{
	__cleanup(vec_free) struct kept_spans spans = { 0 };
	struct catalog *catalog = store->catalog;
	int removed = 0;

	for (bytes = MIN(bytes, (int64_t)STEP_BYTES); bytes > 0 && removed < STEP_INTERVALS;
	     removed++) {
		struct entry entry;
		int r = catalog_next(catalog, level, level ? 0 : store->kept.until_ns, &entry);

		if (r <= 0 || entry.end_ns > until_ns)
			return r < 0 ? r : removed > 0;
		r = level ? 0 : keep_if_incident(store, &spans, &entry);
		if (r == 0)
			r = catalog_remove(catalog, &entry);
		if (r < 0)
			return r;
		bytes -= entry.bytes;
		blob_charge(&catalog->codec, (uint64_t)entry.bytes);
	}
	return removed > 0;
}

static int collect_objects(struct store *store)
{
	__finish sqlite3_stmt *row = NULL;
	uint32_t ids[STEP_OBJECTS];
	int64_t since, until;
	int r = catalog_reach(store->catalog, &since, &until);
	size_t count = 0;

	if (r < 0 || since == store->collected_ns)
		return MIN(r, 0);
	r = db_first(store->catalog->db, "SELECT id FROM objects WHERE last_ns <= ?",
		     DB_VALUES(DB_INT(since)), &row);
	for (; r > 0 && count < STEP_OBJECTS; r = db_step(row))
		ids[count++] = (uint32_t)sqlite3_column_int64(row, 0);
	if (r == 0)
		store->collected_ns = since;
	if (row)
		db_finish(TAKE(row));
	for (size_t i = 0; r >= 0 && i < count; i++)
		r = names_remove(store->catalog->db, ids[i]);
	return r < 0 ? r : count > 0;
}

struct level_usage {
	int64_t bytes[LEVEL_COUNT];
	struct entry oldest[LEVEL_COUNT]; /* With `end_ns` 0 if none may go. */
	int64_t total;
};

/* What is kept for incidents has a share of its own, and counts in no level. */
static int measure_levels(struct store *store, struct level_usage *ret)
{
	struct catalog *catalog = store->catalog;

	*ret = (struct level_usage){ 0 };
	for (int level = 0; level < LEVEL_COUNT; level++) {
		int64_t bytes = catalog_level_bytes(catalog, level);
		int r = bytes < 0 ? (int)bytes
				  : catalog_next(catalog, level, level ? 0 : store->kept.until_ns,
						 &ret->oldest[level]);

		if (r < 0)
			return r;
		ret->bytes[level] = level ? bytes : MAX(bytes - store->kept.bytes, 0);
		ret->total += bytes;
	}
	/* The newest interval stays, however small the limit. */
	if (ret->oldest[0].end_ns == catalog->meta[META_REACHED_NS])
		ret->oldest[0].end_ns = 0;
	return 0;
}

/*
 * Names are removed only with the oldest history. Where new programs come all the time, their names
 * would take room from every level, so the oldest intervals are removed to free those names.
 */
static int make_room_from_names(struct store *store, const struct level_usage *usage, int64_t used)
{
	static const char estimate[] =
		"SELECT count(*) * 400 + sum(functions) * 20 FROM objects WHERE last_ns <= ?";
	int64_t allowed = database_limit(store) * DEAD_NAMES_SHARE / 100, dead = 0;
	const struct entry *oldest = NULL;
	int r = 0;

	if (used - usage->total > allowed)
		r = db_get(store->catalog->db, estimate,
			   DB_VALUES(DB_INT(usage->oldest[0].start_ns)), &dead);
	if (r < 0 || dead <= allowed)
		return MIN(r, 0);
	for (const struct entry *it = usage->oldest; it < usage->oldest + LEVEL_COUNT; it++)
		if (it->end_ns && (!oldest || it->start_ns <= oldest->start_ns))
			oldest = it;
	r = keep_remove_oldest(store, oldest ? oldest->end_ns : INT64_MAX);
	if (r)
		return r;
	r = oldest ? catalog_remove(store->catalog, oldest) : 0;
	return r < 0 ? r : oldest != NULL;
}

/*
 * A level that does not reach as far back as it should may have a third more than its share. Hours
 * may have over twice theirs: where they end, a timeline has only days.
 */
static double fullness(const struct level_usage *usage, const int64_t *meta, int level)
{
	int64_t reach_ns = meta[META_REACHED_NS] - usage->oldest[level].start_ns;
	bool short_reach = reach_ns < levels[level].span_ns * levels[level].intervals;
	double allowance = levels[level].span_ns == NS_PER_HOUR ? 2.4 : 4.0 / 3;

	return (double)usage->bytes[level] / levels[level].share / (short_reach ? allowance : 1);
}

/* Takes from the level that is furthest over its share, but only what a coarser level has too. */
static int make_room(struct store *store, int64_t used, int64_t excess)
{
	const int64_t *meta = store->catalog->meta;
	int64_t until_ns = INT64_MAX;
	struct level_usage usage;
	int r = measure_levels(store, &usage), fullest = -1;

	if (r == 0)
		r = make_room_from_names(store, &usage, used);
	if (r)
		return r;
	for (int level = 0; level < LEVEL_COUNT; level++)
		if (usage.oldest[level].end_ns &&
		    (fullest < 0 ||
		     fullness(&usage, meta, level) > fullness(&usage, meta, fullest)))
			fullest = level;
	if (fullest < 0)
		return keep_remove_oldest(store, INT64_MAX);
	if (rollup_wanted(store, fullest + 1)) {
		until_ns = meta[META_REACHED_NS + fullest + 1];
		if (usage.oldest[fullest].end_ns > until_ns)
			return rollup_start(store, fullest + 1, true);
	}
	if (fullest == 0)
		until_ns = MIN(until_ns, meta[META_REACHED_NS] - 1);
	return remove_oldest(store, fullest, until_ns, MIN(excess, usage.bytes[fullest] / 8 + 1));
}

static int enforce_size(struct store *store)
{
	int64_t limit = database_limit(store), goal = limit - limit / 128, used;
	struct file_usage usage;
	int r = measure_file(store->catalog->db, &usage);

	if (r < 0)
		return r;
	used = usage.file_bytes - usage.free_bytes;
	if (used > (store->shrinking ? goal : limit))
		r = make_room(store, used, used - goal);
	store->shrinking = r > 0;
	if (r)
		return r;
	/* A few free pages are left for the next writes. */
	if (!usage.free_bytes ||
	    (usage.file_bytes <= limit && usage.free_bytes * 8 <= usage.file_bytes))
		return 0;
	store->vacuumed = true;
	r = db_run(store->catalog->db, "PRAGMA incremental_vacuum(512)", NULL);
	used = usage.file_bytes;
	if (r == 0)
		r = measure_file(store->catalog->db, &usage);
	return r < 0 ? r : usage.file_bytes < used;
}

int expire_step(struct store *store, int64_t now_ns)
{
	int64_t cutoff = clock_cutoff(&store->clock, store->catalog, now_ns);
	int r = keep_within_limits(store, cutoff);

	for (int level = 0; r == 0 && level < LEVEL_COUNT; level++)
		r = remove_oldest(store, level, cutoff, STEP_BYTES);
	if (r == 0)
		r = collect_objects(store);
	return r != 0 ? r : enforce_size(store);
}
