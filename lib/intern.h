/*
 * A set of byte strings, numbered 0, 1, 2... in order of arrival. With a struct as the string it
 * is also the way to group: the id indexes a parallel array. A zeroed one is empty.
 *
 * Stored bytes never move, are aligned to 8, and are followed by a NUL.
 */
#pragma once

#include "lib/vec.h"

struct intern_item {
	const void *data;
	uint32_t size, hash;
};

struct intern {
	VEC(struct intern_item) list;
	uint32_t *slots; /* 0 if free. */
	size_t slot_count;
	struct intern_block *block;
	size_t block_bytes;
};

/* The string's id, or -ENOMEM. It is new if it equals the count before the call. */
int64_t intern_add(struct intern *set, const void *data, size_t size);
/* The string's id, or -ENOENT. */
int64_t intern_find(const struct intern *set, const void *data, size_t size);
/* Makes adding the string a little later quicker, in a set that is larger than the cache. */
void intern_prefetch(const struct intern *set, const void *data, size_t size);
/* Memory in use. */
size_t intern_bytes(const struct intern *set);
/* Forgets all but the first `count` strings. The ids of the others will be given out again. */
void intern_truncate(struct intern *set, size_t count);
/* Leaves the set empty and usable. */
void intern_free(struct intern *set);

static inline size_t intern_count(const struct intern *set)
{
	return set->list.count;
}

static inline const void *intern_data(const struct intern *set, size_t id)
{
	return set->list.items[id].data;
}

static inline size_t intern_size(const struct intern *set, size_t id)
{
	return set->list.items[id].size;
}
