/*
 * Keeps the stacks that programs sent. Neighbouring frames are mostly near each other, so each word
 * is stored as its distance from the last, seven bits to a byte.
 */
#include "daemon/collect/stacks/cache.h"
#include "lib/varint.h"

#define ENTRY_OVERHEAD 48 /* The allocator's and the hash table's. */

static size_t pack(const __u64 *words, size_t count, uint8_t *packed)
{
	uint8_t *out = packed;

	for (size_t i = 0; i < count; i++)
		out = varint_put(out, zigzag_encode(words[i] - (i ? words[i - 1] : 0)));
	return (size_t)(out - packed);
}

void stack_cache_unpack(const struct cached_stack *stack, uint64_t ret[static STACK_WORDS])
{
	const uint8_t *at = stack->packed, *end = at + stack->size;
	uint64_t step;

	for (size_t i = 0; i < stack->words && varint_get(&at, end, &step); i++)
		ret[i] = (i ? ret[i - 1] : 0) + zigzag_decode(step);
}

void stack_cache_to_record(const struct cached_stack *stack, uint64_t id, struct stack_record *ret)
{
	uint64_t words[STACK_WORDS];

	stack_cache_unpack(stack, words);
	memcpy(ret->word, words, stack->words * sizeof(*words));
	ret->id = id;
	ret->end = stack->end;
	ret->kernel_words = stack->kernel_words;
	ret->words = stack->words;
}

static struct cached_stack *stack_at(uint64_t value)
{
	return (struct cached_stack *)(uintptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

static size_t cost_of(size_t packed_size)
{
	return sizeof(struct cached_stack) + packed_size + ENTRY_OVERHEAD;
}

struct cached_stack *stack_cache_find(const struct stack_cache *cache, uint64_t id)
{
	const uint64_t *value = u64map_find(&cache->by_id, id);

	return value ? stack_at(*value) : NULL;
}

/* NULL if it does not fit. */
static struct cached_stack *new_stack(const struct stack_cache *cache,
				      const struct stack_record *record)
{
	uint8_t packed[STACK_WORDS * VARINT_MAX_BYTES];
	size_t size = pack(record->word, record->words, packed);
	struct cached_stack *stack =
		cache->bytes + cost_of(size) > cache->limit ? NULL : malloc(sizeof(*stack) + size);

	if (!stack)
		return NULL;
	*stack = (struct cached_stack){ .used = cache->epoch,
					.kernel_words = record->kernel_words,
					.words = record->words,
					.size = (uint16_t)size,
					.end = (uint8_t)record->end };
	memcpy(stack->packed, packed, size);
	return stack;
}

void stack_cache_add(struct stack_cache *cache, const struct stack_record *record)
{
	struct cached_stack *stack = stack_cache_find(cache, record->id);

	if (stack) {
		stack->used = cache->epoch;
		return;
	}
	stack = new_stack(cache, record);
	if (stack && u64map_set(&cache->by_id, record->id, (uintptr_t)stack) == 0)
		cache->bytes +=
			cost_of(stack->size); /* NOLINT(clang-analyzer-unix.Malloc): kept. */
	else
		free(stack);
}

void stack_cache_replace(struct stack_cache *cache, const struct stack_record *record)
{
	uint64_t *slot = u64map_find(&cache->by_id, record->id);
	struct cached_stack *old = stack_at(*slot), *stack = new_stack(cache, record);

	if (!stack)
		return;
	stack->used = old->used;
	cache->bytes += cost_of(stack->size) - cost_of(old->size);
	free(old);
	*slot = (uintptr_t)stack;
} /* NOLINT(clang-analyzer-unix.Malloc): it is kept. */

/* Makes a new table, so that the memory of a burst comes back. */
void stack_cache_expire(struct stack_cache *cache, uint32_t epoch)
{
	struct u64map kept = { 0 };

	u64map_foreach(entry, &cache->by_id) {
		struct cached_stack *stack = stack_at(entry->value);

		if (stack->used >= epoch && u64map_set(&kept, entry->key, entry->value) == 0)
			continue;
		cache->bytes -= cost_of(stack->size);
		free(stack);
	}
	u64map_free(&cache->by_id);
	cache->by_id = kept;
}

void stack_cache_free(struct stack_cache *cache)
{
	stack_cache_expire(cache, UINT32_MAX);
}
