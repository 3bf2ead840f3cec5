#include "daemon/query/pool.h"

struct pool_block {
	LIST_ENTRY(pool_block) link;
	size_t charged;
	bool has_keys; /* `data` is a struct intern, which has memory of its own. */
	max_align_t data[];
};

static struct pool_block *block_of(void *memory)
{
	return (struct pool_block *)((char *)memory - offsetof(struct pool_block, data));
}

static void set_charge(struct pool *pool, struct pool_block *block, size_t bytes)
{
	pool->limits->charged += bytes - block->charged;
	block->charged = bytes;
}

/* Like reallocarray(). The limits are checked first, so a query never grows far past them. */
static void *resize(struct pool *pool, void *memory, size_t count, size_t size)
{
	struct pool_block *old = memory ? block_of(memory) : NULL, *block = NULL;
	size_t before = old ? old->charged : 0, bytes = sizeof(*block) + count * size;
	struct error unread;

	if (old)
		LIST_REMOVE(old, link);
	pool->limits->charged += bytes - before;
	if (limits_check(pool->limits, &unread) == 0)
		block = old ? realloc(old, bytes) : calloc(1, bytes);
	pool->limits->charged -= bytes - before;
	if (!block) {
		if (old)
			LIST_INSERT_HEAD(&pool->blocks, old, link);
		return NULL;
	}
	LIST_INSERT_HEAD(&pool->blocks, block, link);
	set_charge(pool, block, bytes);
	return block->data;
}

struct pool *pool_new(struct query_limits *limits)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (pool)
		pool->limits = limits;
	return pool;
}

void pool_free(struct pool *pool)
{
	while (pool && !LIST_EMPTY(&pool->blocks))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): releasing a block unlinks it. */
		pool_release(pool, LIST_FIRST(&pool->blocks)->data);
	free(pool);
}

void *pool_alloc(struct pool *pool, size_t count, size_t size)
{
	return resize(pool, NULL, count, size);
}

void pool_release(struct pool *pool, void *memory)
{
	struct pool_block *block;

	if (!memory)
		return;
	block = block_of(memory);
	if (block->has_keys)
		intern_free(memory);
	set_charge(pool, block, 0);
	LIST_REMOVE(block, link);
	free(block);
}

int pool_extend(struct pool *pool, void *items, size_t *count, size_t *room, size_t wanted,
		size_t size)
{
	char *memory;

	memcpy(&memory, items, sizeof(memory));
	if (wanted > *room) {
		/* Spare room is charged too, so there is little of it. */
		size_t grown = wanted + wanted / 4 + 4;

		memory = resize(pool, memory, grown, size);
		if (!memory)
			return -ENOMEM;
		memcpy(items, &memory, sizeof(memory));
		*room = grown;
	}
	memset(memory + *count * size, 0, (wanted - *count) * size);
	*count = wanted;
	return 0;
}

int64_t pool_number(struct pool *pool, struct intern **keys, const void *key, size_t size)
{
	int64_t number;

	if (!*keys) {
		*keys = pool_alloc(pool, 1, sizeof(**keys));
		if (!*keys)
			return -ENOMEM;
		block_of(*keys)->has_keys = true;
	}
	number = intern_add(*keys, key, size);
	if ((size_t)number + 1 == intern_count(*keys))
		set_charge(pool, block_of(*keys), intern_bytes(*keys));
	return number;
}

int pool_histogram_add(struct pool *pool, struct histogram *histogram, uint32_t bucket,
		       uint64_t count, uint64_t sum_ns, uint64_t max_ns)
{
	size_t used = histogram->buckets.count;

	/* With room for one more bucket, histogram_add() does not allocate. */
	if (used == histogram->buckets.capacity &&
	    pool_extend(pool, &histogram->buckets.items, &used, &histogram->buckets.capacity,
			used + 1, sizeof(struct histogram_bucket)) < 0)
		return -ENOMEM;
	return histogram_add(histogram, bucket, count, sum_ns, max_ns);
}
