/* Sums of one number by a key of two ids. A zeroed one is empty. */
#pragma once

#include "daemon/query/pool.h"

struct tally {
	struct tally_key {
		uint32_t name, detail; /* What these are is up to the user. */
	} key;
	uint64_t value;
};

struct tallies {
	TABLE(struct tally) list;
};

static inline int tallies_add(struct pool *pool, struct tallies *tallies, uint32_t name,
			      uint32_t detail, uint64_t value)
{
	struct tally *tally = table_find(pool, &tallies->list, (struct tally_key){ name, detail });

	if (tally)
		tally->value += value;
	return tally ? 0 : -ENOMEM;
}

static inline int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	if (a->value != b->value)
		return COMPARE(b->value, a->value);
	if (a->key.detail != b->key.detail)
		return COMPARE(a->key.detail, b->key.detail);
	return COMPARE(a->key.name, b->key.name);
}

/* Puts the largest first. Nothing may be added afterwards. */
static inline void tallies_sort(struct tallies *tallies)
{
	vec_sort(&tallies->list, compare_tallies);
}
