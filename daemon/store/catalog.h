/*
 * One connection's access to the stored intervals and their blobs.
 *
 * Times here are the store's own: wall time plus META_CLOCK_NS, so that they only ever rise. Within
 * a level, intervals never overlap, and each one above level 0 is the sum of a run of those below.
 * Any level may lack some that another has.
 */
#pragma once

#include "daemon/store/blobs.h"
#include "daemon/store/unpack.h"

#define LEVEL_COUNT 5
#define BLOBS_PER_ID 64
#define LOSS_DAMAGED "damaged tables in the store"
#define INSERT_FORMAT "INSERT OR IGNORE INTO formats VALUES (?, ?)"
#define INSERT_INTERVAL                                                                            \
	"INSERT OR IGNORE INTO intervals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

struct level {
	const char *name;
	int64_t span_ns; /* Intervals are gathered in periods of this length. */
	int share;	 /* Its percentage of a full store. */
	/* At the default limits: the intervals that its share should hold, and the rows of one. */
	int intervals, rows;
};

extern const struct level levels[LEVEL_COUNT];

/* The store's few global numbers, in its `marks` table. Add new ones at the end. */
enum meta {
	META_LAST_INTERVAL, /* Ids are never used twice. */
	META_LAST_OBJECT,
	META_CLOCK_NS, /* How far the clock has been stepped back in all. */
	/* A step forward ages nothing: its size, and when all that came before it is due anyway. */
	META_GRACE_NS,
	META_GRACE_END_NS,
	META_REACHED_NS, /* One for each level: the end of the last interval that it was given. */
	/* History up to this time is known to have been damaged, so blobs and names may be missing.
	 */
	META_DAMAGED_NS = META_REACHED_NS + LEVEL_COUNT,
	META_GAPS_NS, /* The same, for damage that lost whole intervals. */
	META_COUNT
};

struct catalog {
	struct db *db;
	struct blob_codec codec;
	struct blobs blobs;
	int64_t meta[META_COUNT];
	char *description; /* Of the format that this build writes. */
	int64_t format_id;
	VEC(struct store_format *) formats; /* Those that it has met. */
};

int catalog_open(const char *path, enum db_mode mode, struct catalog **ret);
/* Without `checkpoint` it leaves the write-ahead log as it is. Accepts NULL. */
void catalog_close(struct catalog *catalog, bool checkpoint);
/* Begins a transaction with `sql`, and loads `meta`. */
int catalog_begin(struct catalog *catalog, const char *sql);
/* As db_end(). */
int catalog_end(struct catalog *catalog, int result);
int catalog_set(struct catalog *catalog, enum meta key, int64_t value);

/* A roll-up that must drop labels from a table stores it again with them, and with fewer leaves. */
enum variant {
	VARIANT_MAIN,
	VARIANT_LABELS,
	VARIANT_COUNT
};

/* A row of `intervals`. The masks are in this build's numbering. */
struct entry {
	int level;
	int64_t end_ns, start_ns;
	uint64_t duration_ns;
	int64_t id;
	int64_t setup; /* A hash of the boot, kernel, event, frequency and format. */
	int64_t bytes;
	const struct store_format *format;	   /* Lasts as long as the catalog. */
	table_mask tables[VARIANT_COUNT];	   /* Those that have rows. */
	table_mask stacks_dropped, leaves_dropped; /* From the main variant. */
	label_mask
		labels_dropped[2]; /* From both variants: of the CPU's table, and of any other. */
};

struct entries {
	VEC(struct entry) list;
};

/* Reads and checks a row. -EUCLEAN if it makes no sense, or its format is lost. */
int catalog_read_entry(struct catalog *catalog, sqlite3_stmt *row, struct entry *ret);
/* Calls `each` for the intervals of a level that overlap a span, until it returns other than 0. */
int catalog_walk(struct catalog *catalog, int level, int64_t since_ns, int64_t until_ns,
		 int (*each)(void *data, const struct entry *entry), void *data);
/* Appends them. */
int catalog_list(struct catalog *catalog, int level, int64_t since_ns, int64_t until_ns,
		 struct entries *ret);
/* The first interval of a level that ends after a time, or the last of all. 1 if there is one. */
int catalog_next(struct catalog *catalog, int level, int64_t after_ns, struct entry *ret);
int catalog_last(struct catalog *catalog, int level, struct entry *ret);
/* From the start of the oldest interval to the end of the newest. 1 if there is any. */
int catalog_reach(struct catalog *catalog, int64_t *ret_since_ns, int64_t *ret_until_ns);
/* The bytes of all of a level's blobs, or a negative errno. */
int64_t catalog_level_bytes(struct catalog *catalog, int level);
/* An interval's blobs have ids from `id` times BLOBS_PER_ID up to this, which is for a bundle. */
int64_t entry_last_blob(const struct entry *entry);

/* Lets an interval stay while later ones of its level are removed. It may then take more bytes. */
int catalog_unbundle(struct catalog *catalog, struct entry *entry);
int catalog_remove(struct catalog *catalog, const struct entry *entry);
/* Copies an interval with its format and blobs, without unpacking its tables. */
int catalog_copy(struct catalog *from, struct catalog *to, const struct entry *entry,
		 bool with_kernel_log);

/* An interval that is not saved yet. Zero it, and fill in the entry's level, times and setup. */
struct packed_interval {
	struct entry entry;
	struct bytes
		blobs[VARIANT_COUNT * TABLE_COUNT * HALF_COUNT]; /* In the order of their ids. */
};

void packed_interval_free(struct packed_interval *packed);
/* Packs and compresses a table, if it has rows. */
int catalog_pack_table(struct catalog *catalog, struct packed_interval *packed,
		       enum variant variant, const struct table *table,
		       const struct stored_frame *stored);
int catalog_save(struct catalog *catalog, struct packed_interval *packed);

/* Appends the rows that an interval has of a table. -EBADMSG if its blobs are damaged. */
int catalog_load_table(struct catalog *catalog, const struct unpacker *unpacker,
		       const struct entry *entry, enum variant variant, struct table *table);
/* Calls `each` for every frame in every blob of an interval. Returns the number of damaged blobs.
 */
int catalog_walk_frames(struct catalog *catalog, const struct entry *entry,
			int (*each)(void *data, const struct stored_frame *frame), void *data);
/* Expands the blob that `sql` selects by its id. If there is none, -EBADMSG unless `optional`. */
int catalog_load_blob(struct catalog *catalog, const char *sql, int64_t id, bool optional,
		      struct bytes *ret);
