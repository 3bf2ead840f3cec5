#include "daemon/symbols/runtimes/name_cache.h"

#define GENERATION_NS (10 * NS_PER_MIN)
#define FIELDS 3

static void generation_free(struct name_generation *generation)
{
	dict_free(TAKE(generation->dict));
	u64map_free(&generation->lists);
}

void name_cache_free(struct name_cache *cache)
{
	generation_free(&cache->newer);
	generation_free(&cache->older);
}

void name_cache_age(struct name_cache *cache)
{
	const struct name_generation *newer = &cache->newer;
	size_t bytes = newer->lists.capacity * sizeof(struct u64map_entry) +
		       (newer->dict ? dict_bytes(newer->dict) : 0);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (bytes < cache->limit / 2 && now_ns - cache->newer_since_ns < GENERATION_NS)
		return;
	generation_free(&cache->older);
	cache->older = cache->newer;
	cache->newer = (struct name_generation){ 0 };
	cache->newer_since_ns = now_ns;
}

static void add(struct name_generation *generation, uint64_t key, const struct source_frame *frames,
		size_t count)
{
	struct dict *dict = generation->dict ?: dict_new();
	uint32_t list[FIELDS * INLINED_MAX], id;

	generation->dict = dict;
	if (!dict)
		return;
	for (size_t i = 0; i < count; i++) {
		list[FIELDS * i] = dict_add_string(dict, frames[i].name);
		list[FIELDS * i + 1] = dict_add_string(dict, frames[i].file);
		list[FIELDS * i + 2] = frames[i].line;
	}
	id = dict_add_stack(dict, list, FIELDS * count);
	if (!dict->failed)
		u64map_set(&generation->lists, key, id);
}

void name_cache_add(struct name_cache *cache, uint64_t key, const struct reader_answer *answer)
{
	const char *at = answer->frames, *end = at + answer->size;
	struct source_frame frames[INLINED_MAX];
	size_t count = 0;

	if (!answer->found || (answer->size && end[-1]))
		return;
	for (; at < end && count < INLINED_MAX; count++) {
		struct source_frame *frame = &frames[count];

		if ((size_t)(end - at) <= sizeof(frame->line))
			return;
		memcpy(&frame->line, at, sizeof(frame->line));
		frame->name = at + sizeof(frame->line);
		frame->file = strchr(frame->name, '\0') + 1;
		if (frame->file == end || !frame->name[0])
			return;
		at = strchr(frame->file, '\0') + 1;
	}
	name_cache_age(cache);
	add(&cache->newer, key, frames, count);
}

void name_cache_copy_function(struct name_cache *cache, uint64_t key, uint64_t from)
{
	struct source_frame frames[INLINED_MAX];

	if (name_cache_get(cache, from, frames) != 1)
		return;
	frames[0].line = 0;
	add(&cache->newer, key, frames, 1);
}

bool name_cache_has(struct name_cache *cache, uint64_t key)
{
	struct source_frame frames[INLINED_MAX];

	return u64map_find(&cache->newer.lists, key) || name_cache_get(cache, key, frames) >= 0;
}

int name_cache_get(struct name_cache *cache, uint64_t key,
		   struct source_frame ret[static INLINED_MAX])
{
	const struct name_generation *generation =
		u64map_find(&cache->newer.lists, key) ? &cache->newer : &cache->older;
	const uint64_t *id = u64map_find(&generation->lists, key);
	const uint32_t *list;
	size_t size;

	if (!id)
		return -ENOENT;
	list = dict_stack(generation->dict, (uint32_t)*id, &size);
	for (size_t i = 0; i < size / FIELDS; i++, list += FIELDS)
		ret[i] = (struct source_frame){ dict_string(generation->dict, list[0]),
						dict_string(generation->dict, list[1]), list[2] };
	if (generation == &cache->older)
		add(&cache->newer, key, ret, size / FIELDS);
	return (int)(size / FIELDS);
}
