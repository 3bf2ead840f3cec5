/*
 * The files that samples have met, by the id that BPF gives them. Each is read into the cache in
 * the background, the newest first, while it is still there. Any thread.
 */
#pragma once

#include "daemon/symbols/helper/pool.h"
#include "daemon/symbols/hooks.h"
#include "daemon/symbols/problem.h"

struct files;

/* NULL: out of memory. */
struct files *files_new(const struct config *config, const struct symbols_hooks *hooks,
			const struct helper_settings *settings, struct helper_pool *pool);
/* The pool has stopped. Accepts NULL. */
void files_free(struct files *files);

void files_seen(struct files *files, const struct code_notice *notice);

struct file_state {
	enum problem problem; /* If there is none, the cache has a table for `key`. */
	struct file_key key;
	char path[PATH_MAX]; /* Empty if the id is not known. */
};

/*
 * What is known of a file. Until `deadline_ns` on the monotonic clock it waits for one that is
 * being read, though only once for each. One that is not ready then is reported late when it is.
 */
void files_get(struct files *files, uint64_t id, int64_t deadline_ns, struct file_state *ret);
/* Reads a file again, because its table has left the cache. */
void files_reload(struct files *files, uint64_t id);
/* Has the cache trimmed if need be. Call it after each interval has been named. */
void files_tidy(struct files *files);
/* Where a file with this content was last met. Leaves *ret alone if none is remembered. */
void files_find_mapping(struct files *files, const struct file_key *key, struct code_mapping *ret);

/* Looks again for the debug file of a stored object, in the background. */
int files_recheck(struct files *files, const struct file_key *key, const char *path);
/* Starts whatever is due that may bring late names, and waits for it, but not past the deadline. */
void files_catch_up(struct files *files, int64_t deadline_ns);

/* Stored objects that may have names now: a file that was not ready, or all with one key. */
struct late_file {
	uint64_t id; /* 0 if it is the key. */
	struct file_key key;
};

bool files_next_late(struct files *files, struct late_file *ret);

struct files_status {
	size_t known, queued, failed;
};

struct files_status files_status(struct files *files);
