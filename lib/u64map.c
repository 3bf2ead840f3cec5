/* Linear probing; removal shifts entries back, so there are no tombstones. */
#include "lib/u64map.h"

#include "lib/hash.h"

static size_t first_slot(const struct u64map *map, uint64_t key)
{
	/* Salted by size: copying one table into a smaller one in order would cluster. */
	return hash_u64(key + map->capacity) & (map->capacity - 1);
}

static size_t probe(const struct u64map *map, uint64_t key)
{
	size_t at = first_slot(map, key);

	while (map->used[at] && map->entries[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return at;
}

static int grow(struct u64map *map)
{
	struct u64map grown = { .count = map->count, .capacity = MAX(map->capacity * 2, 16) };

	grown.entries = calloc(grown.capacity, sizeof(*grown.entries) + sizeof(*grown.used));
	if (!grown.entries)
		return -ENOMEM;
	grown.used = (bool *)(grown.entries + grown.capacity);
	u64map_foreach(entry, map) {
		size_t at = probe(&grown, entry->key);

		grown.entries[at] = *entry;
		grown.used[at] = true;
	}
	free(map->entries);
	*map = grown;
	return 0;
}

uint64_t *u64map_find(const struct u64map *map, uint64_t key)
{
	size_t at;

	if (!map->count)
		return NULL;
	at = probe(map, key);
	return map->used[at] ? &map->entries[at].value : NULL;
}

uint64_t *u64map_slot(struct u64map *map, uint64_t key)
{
	size_t at = map->capacity ? probe(map, key) : 0;

	if (map->capacity && map->used[at])
		return &map->entries[at].value;
	if (map->count * 4 >= map->capacity * 3 && grow(map) < 0)
		return NULL;
	at = probe(map, key);
	map->used[at] = true;
	map->entries[at] = (struct u64map_entry){ .key = key };
	map->count++;
	return &map->entries[at].value;
}

int u64map_set(struct u64map *map, uint64_t key, uint64_t value)
{
	uint64_t *slot = u64map_slot(map, key);

	if (!slot)
		return -ENOMEM;
	*slot = value;
	return 0;
}

bool u64map_remove(struct u64map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, hole;

	if (!u64map_find(map, key))
		return false;
	hole = probe(map, key);
	for (size_t at = (hole + 1) & mask; map->used[at]; at = (at + 1) & mask) {
		size_t first = first_slot(map, map->entries[at].key);

		if (((at - first) & mask) >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->used[hole] = false;
	map->count--;
	return true;
}

void u64map_free(struct u64map *map)
{
	free(map->entries);
	*map = (struct u64map){ 0 };
}

struct u64map_entry *u64map_next(const struct u64map *map, const struct u64map_entry *after)
{
	for (size_t at = after ? (size_t)(after - map->entries) + 1 : 0; at < map->capacity; at++)
		if (map->used[at])
			return &map->entries[at];
	return NULL;
}
