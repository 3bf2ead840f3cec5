#include "daemon/query/pool.h"

struct pool_block {
	LIST_ENTRY(pool_block) link;
	size_t charged;
	bool is_index; /* `data` is a struct row_index, which has memory of its own. */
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

/* Like reallocarray(), but asks the limits first. New blocks are zeroed. */
static void *resize(struct pool *pool, void *memory, size_t count, size_t size)
{
	struct pool_block *old = memory ? block_of(memory) : NULL, *block;
	size_t bytes = sizeof(*block) + count * size;

	if (!limits_allow(pool->limits, bytes - (old ? old->charged : 0)))
		return NULL;
	if (old)
		LIST_REMOVE(old, link);
	block = old ? realloc(old, bytes) : calloc(1, bytes);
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
	if (block->is_index)
		row_index_free(memory);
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

int pool_index_last(struct pool *pool, struct row_index **index, struct row_array rows,
		    size_t count)
{
	if (!*index)
		*index = pool_alloc(pool, 1, sizeof(**index));
	if (!*index)
		return -ENOMEM;
	block_of(*index)->is_index = true;
	if (row_index_reserve(*index, rows, count - 1, 1) < 0) {
		/* An index with no slots cannot be searched. */
		pool_release(pool, TAKE(*index));
		return -ENOMEM;
	}
	set_charge(pool, block_of(*index), (*index)->slot_count * sizeof(*(*index)->slots));
	*row_index_slot(*index, rows, (const char *)rows.items + (count - 1) * rows.row_size) =
		(uint32_t)count;
	return 0;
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
