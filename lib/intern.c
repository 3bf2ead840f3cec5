#include "lib/intern.h"

#include "lib/hash.h"

struct intern_block {
	struct intern_block *previous;
	size_t used, size;
	char bytes[];
};

/* A slot has id + 1 in the bits that number the slots, and the hash's other bits above them. */
static uint32_t slot_for(size_t slot_count, size_t id, uint32_t hash)
{
	return (hash & ~(uint32_t)(slot_count - 1)) | ((uint32_t)id + 1);
}

static uint32_t id_at(const struct intern *set, size_t at)
{
	return (set->slots[at] & (uint32_t)(set->slot_count - 1)) - 1;
}

static size_t probe(const struct intern *set, const void *data, size_t size, uint32_t hash)
{
	size_t mask = set->slot_count - 1, at = hash & mask;

	for (; set->slots[at]; at = (at + 1) & mask) {
		const struct intern_item *item = &set->list.items[id_at(set, at)];

		if ((set->slots[at] ^ hash) <= mask && item->hash == hash && item->size == size &&
		    (!size || memcmp(item->data, data, size) == 0))
			break;
	}
	return at;
}

static int grow_slots(struct intern *set)
{
	size_t count = MAX(set->slot_count * 2, 64);
	uint32_t *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	for (size_t id = 0; id < set->list.count; id++) {
		size_t at = set->list.items[id].hash & (count - 1);

		while (slots[at])
			at = (at + 1) & (count - 1);
		slots[at] = slot_for(count, id, set->list.items[id].hash);
	}
	free(set->slots);
	set->slots = slots;
	set->slot_count = count;
	return 0;
}

static const void *copy_in(struct intern *set, const void *data, size_t size)
{
	size_t needed = (size + 8) & ~(size_t)7;
	struct intern_block *block = set->block;
	char *copy;

	if (!block || block->size - block->used < needed) {
		size_t room = MAX(needed, CLAMP(set->block_bytes, KIB, 256 * KIB));

		block = malloc(sizeof(*block) + room);
		if (!block)
			return NULL;
		*block = (struct intern_block){ .previous = set->block, .size = room };
		set->block = block;
		set->block_bytes += room;
	}
	copy = block->bytes + block->used;
	block->used += needed;
	if (size)
		memcpy(copy, data, size);
	copy[size] = '\0';
	return copy;
}

int64_t intern_add(struct intern *set, const void *data, size_t size)
{
	uint32_t hash = (uint32_t)hash_bytes(data, size);
	const void *copy;
	size_t at;

	if (size > INT32_MAX || set->list.count >= INT32_MAX)
		return -ENOMEM;
	if (set->list.count * 2 >= set->slot_count && grow_slots(set) < 0)
		return -ENOMEM;
	at = probe(set, data, size, hash);
	if (set->slots[at])
		return id_at(set, at);
	copy = vec_reserve(&set->list, 1) < 0 ? NULL : copy_in(set, data, size);
	if (!copy)
		return -ENOMEM;
	set->list.items[set->list.count++] = (struct intern_item){ copy, (uint32_t)size, hash };
	set->slots[at] = slot_for(set->slot_count, set->list.count - 1, hash);
	return id_at(set, at);
}

int64_t intern_find(const struct intern *set, const void *data, size_t size)
{
	size_t at;

	if (!set->list.count)
		return -ENOENT;
	at = probe(set, data, size, (uint32_t)hash_bytes(data, size));
	return set->slots[at] ? (int64_t)id_at(set, at) : -ENOENT;
}

void intern_prefetch(const struct intern *set, const void *data, size_t size)
{
	if (set->slots)
		__builtin_prefetch(
			&set->slots[(uint32_t)hash_bytes(data, size) & (set->slot_count - 1)]);
}

size_t intern_bytes(const struct intern *set)
{
	return set->block_bytes + set->list.capacity * sizeof(struct intern_item) +
	       set->slot_count * sizeof(*set->slots);
}

static void drop_block(struct intern *set)
{
	struct intern_block *block = set->block;

	set->block = block->previous;
	set->block_bytes -= block->size;
	free(block);
}

/* The newest goes first, so no string that stays was ever probed past a slot that is freed. */
void intern_truncate(struct intern *set, size_t count)
{
	for (; set->list.count > count; set->list.count--) {
		const struct intern_item *last = &set->list.items[set->list.count - 1];

		set->slots[probe(set, last->data, last->size, last->hash)] = 0;
		while (!set->block->used)
			drop_block(set);
		set->block->used = (size_t)((const char *)last->data - set->block->bytes);
	}
}

void intern_free(struct intern *set)
{
	while (set->block)
		drop_block(set);
	vec_free(&set->list);
	free(set->slots);
	*set = (struct intern){ 0 };
}
