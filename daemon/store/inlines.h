/*
 * Inlined calls that were looked up while their files were there, and kept for an incident or a
 * snapshot. Each object's are one more page of its names, and go when it does.
 */
#pragma once

#include "daemon/store/store.h"
#include "lib/inlined.h"

struct bytes;
struct catalog;

/* The most that is kept of one object, before compression. */
#define INLINE_TABLE_KEPT_MAX (8 * MIB)

struct object_inlines {
	const char *key; /* Borrowed. */
	/* Some are from a file that not everyone may read. They are for the store's owner alone. */
	bool restricted;
	struct inline_table table;
};

struct kept_inlines {
	VEC(struct object_inlines) list;
};

/* Fills the empty table of `ret->key`, if the store has one that this user may see. */
int store_read_inlines(struct store_reader *reader, uid_t user, struct object_inlines *ret);
/* The same from an untrusted page. One that is damaged leaves the table empty. */
int inlines_unpack(const struct bytes *page, uid_t user, struct object_inlines *ret);
/* The writing thread only. Each table replaces that of its object. */
int store_keep_inlines(struct store *store, const struct kept_inlines *inlines,
		       struct error *error);
/* The same inside a transaction. */
int inlines_save(struct catalog *catalog, const struct kept_inlines *inlines);

/* Calls `each` with the span of every interval in a window that still has its offsets. */
int store_each_raw_span(struct store_reader *reader, int64_t since_ns, int64_t until_ns,
			int (*each)(void *data, int64_t start_ns, int64_t end_ns), void *data);
