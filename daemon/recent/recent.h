/*
 * The part of history that is in memory: the open interval, closed intervals that wait to be
 * written, and the places at which queries have cut recent ones.
 *
 * A query's partial drain cuts the open interval into parts. The store gets the parts added up, so
 * it is the same whether anyone asked or not. The parts are kept for ten minutes more, as far as
 * memory allows, so that a later window can begin exactly where an answer ended.
 */
#pragma once

#include "daemon/store/store.h"
#include "lib/bytes.h"

struct recent;

/* Returns NULL if there is no memory. */
struct recent *recent_new(const struct config *config);
void recent_free(struct recent *recent);

/* These are for the writing thread. */

/* Takes over a named interval or part, unless it fails with -ENOMEM. */
int recent_add(struct recent *recent, struct interval *interval);

/* The closed intervals that are not in the store. They are numbered from 0, oldest first. */
struct unwritten {
	size_t count, bytes;
	int64_t until_ns; /* The end of the last, or 0. */
};

struct unwritten recent_unwritten(const struct recent *recent);
/* Lends one of those, until the next call of this or recent_release(). */
int recent_fetch(struct recent *recent, size_t index, const struct interval **ret);
/*
 * Keeps one of those only as spool_pack() packs it, since it has long to wait. The bytes are lent
 * until it is renamed or released.
 */
int recent_pack(struct recent *recent, size_t index, const struct bytes **ret);
/* Lets go of the oldest `count` of those, which have been written or are lost. */
void recent_release(struct recent *recent, size_t count);
/* Forgets the parts of closed intervals, as when their times no longer hold. */
void recent_forget_cuts(struct recent *recent);
/* Does for the intervals in memory what store_rename() does for the rest. True if a packed one
 * changed. */
bool recent_rename(struct recent *recent, const char *key, store_name_fn name, void *data);

/* These work from any thread. */

/* Has the cuts in the open interval kept, since a client is about to learn the time of one. */
void recent_keep_cuts(struct recent *recent);

struct held_interval {
	struct record *record;
	int64_t start_ns, end_ns;
	bool stored; /* The store has it too, without the cuts. */
};

struct held_intervals {
	VEC(struct held_interval) list; /* Oldest first. */
};

/* Keeps all intervals, as they are now, for a query. It implies recent_keep_cuts(). */
int recent_hold(struct recent *recent, struct held_intervals *ret);
void recent_let_go(struct recent *recent, struct held_intervals *held);
/*
 * Adds up the parts of an interval that overlap a scan's window, in the scan's dictionary. The
 * caller frees the rows, on failure too.
 */
int recent_copy(struct recent *recent, const struct held_interval *held, const struct scan *scan,
		struct interval *ret);
