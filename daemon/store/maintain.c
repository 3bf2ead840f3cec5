/* Decides what the writing thread does for the store between writes. */
#include "daemon/store/internal.h"

/* While there is more to do, the log may grow to this part of the limit. */
#define BUSY_LOG_FRACTION 128
/* A transaction takes no more steps once it has done this many, or has handled this much data. */
#define TRANSACTION_STEPS 128
#define TRANSACTION_BYTES (2 * MIB)

static int step(struct store *store, void *data)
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
	r = expire_step(store, *(const int64_t *)data);
	for (int level = 1; r == 0 && rollup_wanted(store, level); level++)
		r = rollup_start(store, level, false);
	return r;
}

/* Each commit writes several pages however little has changed, so small steps share one. */
static int some_steps(struct store *store, void *data)
{
	for (int steps = 1;; steps++) {
		bool alone = store->salvage;
		int r = step(store, data);

		if (r <= 0 || alone || store->vacuumed || steps == TRANSACTION_STEPS ||
		    store->catalog->codec.spent >= TRANSACTION_BYTES)
			return r;
	}
}

static int empty_log(struct store *store, bool busy)
{
	uint64_t limit = MAX(busy ? store->limits.bytes / BUSY_LOG_FRACTION : 0, LOG_LIMIT_BYTES);
	int r;

	if (db_size(store->path, "-wal") <= limit && (busy || !store->vacuumed))
		return 0;
	r = db_checkpoint(store->catalog->db);
	if (r == 0)
		store->vacuumed = false;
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
	due = store_transact(store, some_steps, &now_ns);
	/* On a full disk this is the one way to get some space back. */
	r = store->catalog ? empty_log(store, due > 0) : 0;
	if (due < 0 || r < 0)
		return store_explain(store, due < 0 ? due : r, "tidy", error);
	if (!due && store->catalog)
		db_release_memory(store->catalog->db);
	return due;
}
