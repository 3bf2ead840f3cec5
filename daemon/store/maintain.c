/* Decides what the writing thread does for the store between writes. */
#include "daemon/store/internal.h"

/*
 * The log may grow to this part of the limit, but past IDLE_LOG_BYTES only while there is more to
 * do. Every commit changes the same ten or so pages, which a checkpoint writes only once.
 */
#define LOG_FRACTION 128
#define IDLE_LOG_BYTES MIB
/* A transaction takes no more steps once it has done this many, or has handled this much data. */
#define TRANSACTION_STEPS 256
#define TRANSACTION_BYTES (2 * MIB)
/* A commit would end the bundle that small roll-ups are filling, so they may go on for longer. */
#define BUNDLING_BYTES (32 * MIB)

static int step(struct store *store, int64_t now_ns)
{
	/* Nothing is summed or expired during a salvage, while part of history is missing. */
	int r = store->salvage ? salvage_step(store) : 0;

	if (r)
		return r;
	/* Nothing expires during a roll-up, so its sources stay. */
	if (store->rollup) {
		r = rollup_step(store);
		return r < 0 ? r : 1;
	}
	r = expire_step(store, now_ns);
	for (int level = 1; r == 0 && rollup_wanted(store, level); level++)
		r = rollup_start(store, level, false);
	return r;
}

/* Each commit writes several pages however little has changed, so small steps share one. */
int maintain_steps(struct store *store, void *now_ns)
{
	struct catalog *catalog = store->catalog;
	uint64_t spent = 0;

	for (int steps = 1;; steps++) {
		bool alone = store->salvage;
		int r = step(store, *(const int64_t *)now_ns);

		spent += catalog->codec.spent;
		catalog->codec.spent = 0;
		if (r <= 0 || alone || store->vacuumed || steps == TRANSACTION_STEPS ||
		    spent >= (catalog->blobs.bundling ? BUNDLING_BYTES : TRANSACTION_BYTES))
			return r;
	}
}

/* SQLite syncs the log only for a checkpoint. */
static void sync_log(struct store *store, uint64_t bytes)
{
	if (bytes < store->synced_log_bytes)
		store->synced_log_bytes = 0;
	if (bytes - store->synced_log_bytes > LOG_LIMIT_BYTES &&
	    db_sync_log(store->catalog->db) == 0)
		store->synced_log_bytes = bytes;
}

static int empty_log(struct store *store, bool busy)
{
	uint64_t limit = CLAMP(store->limits.bytes / LOG_FRACTION, LOG_LIMIT_BYTES,
			       busy ? UINT64_MAX : IDLE_LOG_BYTES);
	uint64_t bytes = db_size(store->path, "-wal");
	int r;

	if (bytes <= limit && !store->disk_was_full && (busy || !store->vacuumed)) {
		if (!busy)
			sync_log(store, bytes);
		return 0;
	}
	r = db_checkpoint(store->catalog->db);
	if (r == 0) {
		store->vacuumed = store->disk_was_full = false;
		store->synced_log_bytes = 0;
	}
	return r == -EBUSY ? 0 : r;
}

bool store_is_damaged(const struct store *store)
{
	return store->damaged;
}

int store_maintain(struct store *store, int64_t now_ns, struct error *error)
{
	int due, r;

	if (store->read_only)
		return 0;
	clock_watch(&store->clock);
	due = store_transact(store, maintain_steps, &now_ns);
	/* On a full disk this is the one way to get some space back. */
	r = store->catalog ? empty_log(store, due > 0) : 0;
	if (due < 0 || r < 0)
		return store_explain(store, due < 0 ? due : r, "tidy", error);
	if (!due && store->catalog)
		db_release_memory(store->catalog->db);
	return due;
}
