/*
 * Names are stored once, by object. Its functions are numbered from 1 in order of arrival and kept
 * in compressed pages, each a run of (start, name); intervals refer to them by number. A function
 * whose start alone is known has the empty name. Names that came late are a list of ranges of
 * offsets, in which readers look up the unnamed frames of all history.
 */
#pragma once

#include "daemon/store/catalog.h"

/* An object with this many functions goes on in a new row, so that the old one can expire. */
#define NAMES_FULL (128 * 1024)
#define NAMES_MAX (1024 * 1024)
#define NAMES_PAGE_BITS 24 /* A page's id has its object above these, and its first function. */
#define NAMES_INLINES_PAGE (NAMES_MAX + 1) /* After those of functions: see inlines.h. */
/* Begins the key of a row that stands in for one that damage destroyed. */
#define LOST_OBJECT_PREFIX "lost:"
#define INSERT_OBJECT "INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

struct late_range {
	uint64_t low, high; /* Both are inside. */
	uint32_t function;
};

struct late_ranges {
	VEC(struct late_range) list; /* Rising, and apart. */
};

/* Loads the page that holds a function, and returns the number of its first. */
int names_load_page(struct catalog *catalog, uint32_t object, uint32_t function, struct bytes *ret);
/* Calls `each` for the functions from `next`, which begins a page, to the object's `last`. */
int names_walk(struct catalog *catalog, uint32_t object, uint32_t next, uint32_t last,
	       int (*each)(void *data, uint64_t start, const char *name, size_t length),
	       void *data);
int names_save_page(struct catalog *catalog, uint32_t object, uint32_t first,
		    const struct bytes *page);
int names_load_late(struct catalog *catalog, uint32_t object, struct late_ranges *ret);
int names_save_late(struct catalog *catalog, uint32_t object, const struct late_ranges *ranges);
/* The function that has come to hold an offset, or 0. */
uint32_t names_find_late(const struct late_ranges *ranges, uint64_t offset);
/* Reads a row of `objects`. Returns its number of functions; -EBADMSG if there is no such row. */
int names_load_object(struct catalog *catalog, uint32_t id, struct dict *dict, struct object *ret);
/* Removes an object and its pages. */
int names_remove(struct db *db, uint32_t object);
/*
 * Copies them to another database, but for its inlined calls, which not everyone may see. Returns
 * the number of pages that are damaged.
 */
int names_copy(struct catalog *from, struct db *to, uint32_t object);
