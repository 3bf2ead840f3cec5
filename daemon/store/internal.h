/* What the files of the store share. Each calls only into those that are listed before it. */
#pragma once

#include <pthread.h>

#include "daemon/store/clock.h"
#include "daemon/store/names_write.h"

#define STORE_FILE "profd.db"
/* The write-ahead log is synced when it has grown by this much. In a small store it is emptied too.
 */
#define LOG_LIMIT_BYTES (128 * KIB)
/* A snapshot or a salvage leaves this much of the disk for the store to go on with. */
#define SPARE_DISK_BYTES (4 * MIB)

struct limits {
	uint64_t bytes;
	uint64_t kept_bytes; /* The part of those for incidents that are past their expiry. */
	int64_t retention_ns;
	uint32_t slowest;    /* Calls to keep for each probe. */
	double memory_scale; /* 1 at the default limit on memory. */
};

struct store {
	char path[PATH_MAX + sizeof("/" STORE_FILE)];
	char salvage_link[PATH_MAX + 32]; /* Leads to a damaged store until it has been salvaged. */
	int lock_fd;
	bool read_only;
	atomic_bool damaged;   /* Any thread may notice; the writing thread sets the store aside. */
	atomic_bool connected; /* The writer has opened the file, so it has its tables. */
	atomic_bool salvaging;
	atomic_int snapshots;

	/* The writing thread's own. */
	struct catalog *catalog; /* NULL while it cannot be opened. */
	struct function_cache names;
	struct store_clock clock;
	struct rollup *rollup;
	struct salvage *salvage;
	int64_t collected_ns;	   /* No object was last used before this. */
	int64_t next_set_aside_ns; /* The earliest time for that, by the monotonic clock. */
	uint64_t synced_log_bytes;
	bool shrinking;	    /* It was over its limit, and is not yet well under. */
	bool vacuumed;	    /* The file will be shorter once the log is emptied. */
	bool disk_was_full; /* Since the log was last emptied. */
	/* The raw intervals that end by this time have been kept for incidents. See keep.c. */
	struct kept_intervals {
		int64_t until_ns, bytes;
	} kept;

	/* Guards the rest, which only the writing thread changes, but for `idle`. */
	pthread_mutex_t mutex;
	struct limits limits;
	struct catalog *idle; /* A reader's connection, kept for the next. */
	uint64_t generation;  /* Rises when the file is replaced. */
	char set_aside[PATH_MAX + 64];
};

struct store_reader {
	struct store *store;
	struct catalog *catalog;
	uint64_t generation;
	bool salvaging;
	struct limits limits;
	int64_t clock_ns;	    /* META_CLOCK_NS */
	int64_t since_ns, until_ns; /* What store_reach() gives. */
};

/* The bytes of the database and its log. */
static inline uint64_t store_bytes(const struct store *store)
{
	return db_size(store->path, "") + db_size(store->path, "-wal");
}

/* plan.c */

/* Chooses the intervals that a scan reads: in order, with no time twice and none left out. */
int plan_scan(struct store_reader *reader, const struct scan *scan, struct entries *ret);

/* rollup.c */

/* False for a level whose intervals are too long for the limit on age. */
bool rollup_wanted(const struct store *store, int level);
/* Begins to sum the next intervals below a level: 1 if their period is over, or if `early`. */
int rollup_start(struct store *store, int level, bool early);
/* Does a small piece of the roll-up that was begun, and ends it after the last. */
int rollup_step(struct store *store);
void rollup_free(struct rollup *rollup);

/* keep.c */

struct kept_span {
	int64_t since_ns, until_ns;
};

/* The spans to keep, as far as one pass of expiry has looked ahead. Zero it, and free the list. */
struct kept_spans {
	VEC(struct kept_span) list;
	int64_t known_until_ns;
};

/* For the first raw interval after `kept.until_ns`. 1 if it is kept, and expiry is to pass it over.
 */
int keep_if_incident(struct store *store, struct kept_spans *spans, struct entry *entry);
/* These remove the oldest kept interval, and return 1: if it ends by a time; or if it must go. */
int keep_remove_oldest(struct store *store, int64_t until_ns);
int keep_within_limits(struct store *store, int64_t cutoff_ns);

/* expire.c */

/* Removes a little of what is too old, too much or unused. 1 if it did anything. */
int expire_step(struct store *store, int64_t now_ns);

/* salvage.c */

/* Sets `store->salvage`, if a damaged store is waiting for that. It must come before any write. */
int salvage_begin(struct store *store);
/* 1 if it did anything; 0 while the disk has no room. */
int salvage_step(struct store *store);
void salvage_free(struct salvage *salvage);

/* transaction.c */

/* Fills in the message for a failure to "read" or "write" the store, and returns the code. */
int store_explain(struct store *store, int code, const char *verb, struct error *error);
/* Opens the writing thread's connection. A damaged store is set aside. */
int store_connect(struct store *store);
void store_disconnect(struct store *store);
/*
 * Runs `work` in a transaction of the writing thread, and returns its result. If the store turns
 * out to be damaged, sets it aside and tries once more, on a new one.
 */
typedef int (*store_work_fn)(struct store *store, void *data);
int store_transact(struct store *store, store_work_fn work, void *data);

/* maintain.c */

/* The work of store_maintain(), in the caller's transaction. `now_ns` points to an int64_t. */
int maintain_steps(struct store *store, void *now_ns);

/* write.c */

int save_interval(struct catalog *catalog, struct function_cache *names, struct store_clock *clock,
		  const struct interval *interval);

/* reader.c */

/* store_explain() for a reader, whose file may have been set aside since it was opened. */
int reader_explain(struct store_reader *reader, int code, const char *verb, struct error *error);
