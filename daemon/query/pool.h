/*
 * The memory of one query. What is taken from a pool counts towards the query's limit, and is freed
 * with the pool, so results need no destructors. Taking memory fails (NULL or -ENOMEM) when it runs
 * out or would pass the limit; query_check() then says which.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/query/limits.h"
#include "lib/histogram.h"
#include "lib/row_index.h"

struct pool {
	struct query_limits *limits;
	LIST_HEAD(, pool_block) blocks;
};

struct pool *pool_new(struct query_limits *limits);
/* Accepts NULL. */
void pool_free(struct pool *pool);

/* Returns zeroed memory. */
void *pool_alloc(struct pool *pool, size_t count, size_t size);
/* Frees memory, or an array's items, before the query ends. Accepts NULL. */
void pool_release(struct pool *pool, void *memory);

/* A growable array in a pool, for vec_foreach() and vec_sort(). A zeroed one is empty. */
#define ARRAY(type)                                                                                \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, room;                                                                \
	}

/* The address of an item. If the array is too short for the index, it grows by zeroed items. */
#define array_at(pool, array, index)                                                               \
	({                                                                                         \
		size_t at_ = (index);                                                              \
		at_ < (array)->count ||                                                            \
				pool_extend(pool, &(array)->items, &(array)->count,                \
					    &(array)->room, at_ + 1, sizeof(*(array)->items)) == 0 \
			? &(array)->items[at_]                                                     \
			: NULL;                                                                    \
	})

#define array_push(pool, array, ...)                                                               \
	({                                                                                         \
		__typeof__(*(array)->items) item_ = (__VA_ARGS__);                                 \
		__typeof__(item_) *last_ = array_at(pool, array, (array)->count);                  \
		if (last_)                                                                         \
			*last_ = item_;                                                            \
		last_ ? 0 : -ENOMEM;                                                               \
	})

/* An array whose rows are found by key. Once it is sorted, rows can no longer be found. */
#define TABLE(type)                                                                                \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, room;                                                                \
		struct row_index *index;                                                           \
	}

/* The row that has this key, or NULL. A key is a row's first member, and has no padding. */
#define table_get(table, ...)                                                                      \
	({                                                                                         \
		__auto_type key_ = (__VA_ARGS__);                                                  \
		struct row_array rows_ = { (table)->items, sizeof(*(table)->items),                \
					   sizeof(key_) };                                         \
		uint32_t number_ = (table)->items && (table)->index                                \
					   ? *row_index_slot((table)->index, rows_, &key_)         \
					   : 0;                                                    \
		number_ ? &(table)->items[number_ - 1] : NULL;                                     \
	})

/* The same, but if there is no such row, it appends one with all else zeroed. */
#define table_find(pool, table, ...)                                                               \
	({                                                                                         \
		__auto_type wanted_ = (__VA_ARGS__);                                               \
		__auto_type row_ = table_get(table, wanted_);                                      \
		if (!row_ && (row_ = array_at(pool, table, (table)->count))) {                     \
			struct row_array all_ = { (table)->items, sizeof(*row_),                   \
						  sizeof(wanted_) };                               \
			memcpy(row_, &wanted_, sizeof(wanted_));                                   \
			if (pool_index_last(pool, &(table)->index, all_, (table)->count) < 0)      \
				row_ = NULL;                                                       \
		}                                                                                  \
		row_;                                                                              \
	})

/* Empties a table, and frees its memory before the query ends. */
#define table_clear(pool, table)                                                                   \
	({                                                                                         \
		pool_release(pool, (table)->items);                                                \
		pool_release(pool, (table)->index);                                                \
		memset(table, 0, sizeof(*(table)));                                                \
	})

/* Sorts with a comparison that takes a third argument. */
#define array_sort(array, compare, data)                                                           \
	((array)->count                                                                            \
		 ? qsort_r((array)->items, (array)->count, sizeof(*(array)->items), compare, data) \
		 : (void)0)

/* histogram_add(), for a histogram that keeps its buckets in the pool. */
int pool_histogram_add(struct pool *pool, struct histogram *histogram, uint32_t bucket,
		       uint64_t count, uint64_t sum_ns, uint64_t max_ns);

/* These two serve the macros above. */
int pool_extend(struct pool *pool, void *items, size_t *count, size_t *room, size_t wanted,
		size_t size);
int pool_index_last(struct pool *pool, struct row_index **index, struct row_array rows,
		    size_t count);
