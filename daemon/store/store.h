/*
 * The store: one SQLite database of intervals, which are rolled up as they age. One thread
 * writes, through `struct store`; each query reads through a `struct store_reader` of its own.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/config/config.h"
#include "daemon/model/interval.h"
#include "lib/json.h"

/* No stack that a scan returns is deeper, and no stored time is later (the year 2116). */
#define STORE_MAX_DEPTH 1024
#define STORE_MAX_TIME (INT64_MAX / 2)

struct store;
struct store_reader;

/*
 * Opens or creates the store in `config->state_dir`, and locks it against other daemons (-EBUSY).
 * A newer version is refused untouched; a damaged one is set aside and salvaged. With
 * `config->no_collect` it is read-only and untrusted, nothing is created or changed, and
 * `state_dir` may name the file.
 */
int store_open(const struct config *config, struct store **ret, struct error *error);
void store_close(struct store *store);

/* The writing thread only. */

/* New limits on size and age. */
void store_reconfigure(struct store *store, const struct config *config);
/*
 * Writes named intervals, in order, all or none, and does not change them. If the clock was stepped
 * back, stored history neither overlaps nor vanishes.
 */
int store_write(struct store *store, struct interval *const *intervals, size_t count,
		struct error *error);
/* Lends one of several intervals, until the next call, so that only one need be unpacked. */
typedef int (*store_fetch_fn)(void *data, size_t index, const struct interval **ret);
/* One of those, for an array of pointers. */
int store_fetch_from_array(void *intervals, size_t index, const struct interval **ret);
/* As store_write(). With more than one it also does a store_maintain(), which saves a commit. */
int store_write_and_tidy(struct store *store, store_fetch_fn fetch, void *data, size_t count,
			 int64_t now_ns, struct error *error);
/* A little roll-up, expiry or salvage, in one transaction. 1 if more is due, else 0. */
int store_maintain(struct store *store, int64_t now_ns, struct error *error);
/*
 * Loads each object whose key starts with `key`, with its unnamed frames, lets `name` edit them,
 * and saves all but the key. An object with many such frames comes in several batches.
 */
typedef int (*store_name_fn)(void *data, struct dict *dict, uint32_t object);
int store_rename(struct store *store, const char *key, store_name_fn name, void *data,
		 struct error *error);

/* Any thread. */

/* Whether a query has met damage, so that store_maintain() is due. */
bool store_is_damaged(const struct store *store);
/* Adds "store_bytes" and "store" (version, limits, how far back each level reaches). */
int store_status(struct store *store, json_t *status);

/* All scans of one reader see the same state of the store. Cheap: connections are pooled. */
int store_reader_open(struct store *store, struct store_reader **ret, struct error *error);
void store_reader_close(struct store_reader *reader);

/* The tables of an interval. Each signal's samples are one, with the signal's number. */
enum table_kind {
	TABLE_TIMINGS = SIGNAL_COUNT,
	TABLE_LOCK_TIMINGS,
	TABLE_CALLS,
	TABLE_PROBE_EVENTS,
	TABLE_ACCOUNTS,
	TABLE_PROCESSES,
	TABLE_MACHINE,
	TABLE_DISKS,
	TABLE_FILESYSTEMS,
	TABLE_INTERFACES,
	TABLE_EVENTS,
	TABLE_KERNEL_LOG,
	TABLE_SYMPTOMS,
	TABLE_COUNTERS, /* Last, so that it can count what went wrong with the others. */
	TABLE_COUNT
};

/* A choice of tables, with a bit for each. It can be made wider without a change of format. */
typedef uint32_t table_mask;
#define TABLE_BIT(kind) ((table_mask)1 << (kind))
#define ALL_TABLES (TABLE_BIT(TABLE_COUNT) - 1)
_Static_assert(TABLE_COUNT < sizeof(table_mask) * CHAR_BIT, "widen table_mask");

/* The parts of an interval to load. Times, the machine and the counters always are. */
#define PART_SAMPLES(signal) TABLE_BIT(signal)
#define PART_TIMINGS TABLE_BIT(TABLE_TIMINGS)
#define PART_LOCK_TIMINGS TABLE_BIT(TABLE_LOCK_TIMINGS)
#define PART_CALLS TABLE_BIT(TABLE_CALLS)
#define PART_PROBE_EVENTS TABLE_BIT(TABLE_PROBE_EVENTS)
#define PART_ACCOUNTS TABLE_BIT(TABLE_ACCOUNTS)
#define PART_DEVICES                                                                               \
	(TABLE_BIT(TABLE_DISKS) | TABLE_BIT(TABLE_FILESYSTEMS) | TABLE_BIT(TABLE_INTERFACES))
#define PART_EVENTS TABLE_BIT(TABLE_EVENTS)
#define PART_KERNEL_LOG TABLE_BIT(TABLE_KERNEL_LOG) /* For root alone. */
#define PART_SYMPTOMS TABLE_BIT(TABLE_SYMPTOMS)
#define PART_PROCESSES TABLE_BIT(TABLE_PROCESSES)

enum detail {
	/*
	 * The fastest. A sample's stack is only its innermost function, followed by its innermost
	 * managed function if that is another.
	 */
	DETAIL_LEAF,
	DETAIL_FUNCTIONS, /* Whole stacks. A named frame's offset is that of its function. */
	DETAIL_OFFSETS,	  /* Whole stacks as they were sampled, where roll-ups have left them. */
};

/* In an interval with more than `rows` samples, a light one may stand for others with its labels.
 */
struct estimate {
	uint32_t rows;
	bool thinned; /* Set by the scan if any does. */
};

/* For a caller that only adds samples up. Several may then come as one row, which is much quicker.
 */
struct summing {
	/* With DETAIL_LEAF: the samples that the caller cannot tell apart. */
	enum {
		SUM_NOTHING,
		SUM_BY_FUNCTION,
		SUM_BY_OBJECT, /* A leaf may be [other], in the object that it was in. */
	} by;
	label_mask labels;	   /* Any other label may be empty. */
	struct estimate *estimate; /* With whole stacks; NULL unless an estimate will do. */
	/*
	 * With whole stacks and no estimate: samples whose labels this refuses may be left out.
	 * It may be NULL. It must not keep the id, or add to the dictionary.
	 */
	bool (*wanted)(const void *data, uint32_t labels);
	const void *data;
};

struct scan {
	int64_t since_ns, until_ns; /* Every interval that overlaps this span is read, whole. */
	table_mask parts;
	enum detail detail;
	/*
	 * A long window is read from coarse intervals where they lie inside it. This is the longest
	 * that the caller can use, if finer ones exist; 0 leaves it to the store.
	 */
	int64_t step_ns;
	bool coarse; /* Read no finer intervals for the sake of the functions and stacks in them. */
	label_mask labels; /* Those that the caller filters or groups by, and so needs. */
	struct summing summing;
	struct dict *dict; /* Receives what the rows refer to. Several scans may share it. */
	/* Ids of label sets are valid only until `each` returns, so the sets do not pile up. */
	bool forget_labels;
	/* Called in order of time. The interval is borrowed. A negative result ends the scan. */
	int (*each)(void *data, const struct interval *interval);
	void *data;

	size_t bytes; /* Set before each call: the memory that the scan holds, beside `dict`. */

	/* Set by the scan: a sentence on what damage may have taken from the window, or NULL. */
	const char *damage;
	/* Set by the scan: what roll-ups had taken from some of the intervals read. */
	label_mask labels_gone;
	bool offsets_gone;
	bool stacks_folded; /* Rare stacks read "[other];leaf". Never set with DETAIL_LEAF. */
	bool leaves_folded; /* Rare functions read "[other]", each in its own object. */
};

int store_scan(struct store_reader *reader, struct scan *scan, struct error *error);
/* The start of the oldest interval and the end of the newest; zeros if there is none. */
void store_reach(struct store_reader *reader, int64_t *ret_since_ns, int64_t *ret_until_ns);

/* A store of its own with the intervals of one window, in a file that has no name. */
struct store_snapshot {
	struct store *store;
	int fd;
	uint64_t bytes;
};

struct snapshot_request {
	int64_t since_ns, until_ns;
	/* Named intervals that are not stored yet, and follow the window. They are added. */
	store_fetch_fn fetch_extra;
	void *extra;
	size_t extra_count;
	const struct kept_inlines *inlines; /* Are added too. May be NULL. */
	const atomic_bool *cancelled;	    /* May be NULL. */
	bool may_have_addresses; /* If not, a window in which version 1 stored any is refused. */
};

/* The snapshot outlives the reader. */
int store_snapshot(struct store_reader *reader, const struct snapshot_request *request,
		   struct store_snapshot *ret, struct error *error);
/* Serves as a cleanup on a zeroed one. */
void store_snapshot_free(struct store_snapshot *snapshot);
