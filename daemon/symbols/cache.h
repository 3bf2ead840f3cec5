/* The tables on disk, in STATE_DIR/symbols, each named by its file's key and its kind. */
#pragma once

#include <limits.h>

#include "daemon/symbols/key.h"

#define CACHE_DIRECTORY "symbols"
/* Below the state directory too: where `profctl symbols fetch` installs debug files. */
#define FETCHED_DIRECTORY "debug"

/* Of a cache's limit: the room that a trim makes for new tables, and the most that one may take. */
#define CACHE_SLACK(limit) ((limit) / 32)
#define CACHE_TABLE_MAX(limit) ((limit) / 4 * 3)

enum cache_kind {
	CACHE_NAMES,   /* From the file alone. */
	CACHE_DEBUG,   /* From the file and its debug file. */
	CACHE_HISTORY, /* From a debug file alone. */
	CACHE_UNWIND,  /* Holds NO_UNWIND_TABLE if the file has none. */
};

#define NO_UNWIND_TABLE "no unwind table\n"

/*
 * A descriptor, or a negative errno. Counts as a use. Tables are not synced, so a power cut can
 * leave a broken one, which is removed and gives -EBADMSG.
 * -ENODATA stands for NO_UNWIND_TABLE.
 */
int cache_open(const char *state_dir, const struct file_key *key, enum cache_kind kind);
bool cache_has(const char *state_dir, const struct file_key *key, enum cache_kind kind);
void cache_remove(const char *state_dir, const struct file_key *key, enum cache_kind kind);

/*
 * Writes a small table in its place, unless there is one. That costs less than a draft, but can
 * leave a table half written, which its next reader removes. Returns the bytes added on disk, or a
 * negative errno: -EEXIST if it met such a table.
 */
int64_t cache_put(const char *state_dir, const struct file_key *key, enum cache_kind kind,
		  const void *table, size_t size);

/* A table that is being written. Zero it and give it __cleanup(cache_draft_discard). */
struct cache_draft {
	int fd;
	char path[PATH_MAX];
};

int cache_draft_open(const char *state_dir, struct cache_draft *draft);
/* Returns the table's size on disk, or a negative errno. */
int64_t cache_draft_commit(struct cache_draft *draft, const char *state_dir,
			   const struct file_key *key, enum cache_kind kind);
void cache_draft_discard(struct cache_draft *draft);

/* Calls `each` with the key of every table of one kind. */
int cache_list(const char *state_dir, enum cache_kind kind,
	       void (*each)(void *data, const struct file_key *key), void *data);
/* Removes the tables that were used longest ago, until the rest fit, with the slack. */
int cache_trim(const char *state_dir, uint64_t limit);
