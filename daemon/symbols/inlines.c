#include "daemon/symbols/inlines.h"

#include "daemon/symbols/describe.h"
#include "daemon/symbols/parse/lines.h"
#include "lib/lock.h"

#define PROBE_PATIENCE_NS (3 * NS_PER_SEC)
/* How long the cache believes that a file has no DWARF, or takes too long; and keeps answers. */
#define NO_DWARF_NS (10 * NS_PER_SEC)
#define TOO_SLOW_NS (5 * NS_PER_MIN)
#define UNUSED_NS (10 * NS_PER_MIN)
#define ENTRIES_MAX 1024

/* What one user has learned of one object. */
struct entry {
	char *key;
	int failure; /* It holds until `retry_ns`. */
	int64_t retry_ns, used_ns;
	struct inline_table table;
};

struct inline_cache {
	pthread_mutex_t lock;
	VEC(struct entry) entries;
	size_t limit_bytes;
};

struct inline_cache *inline_cache_new(size_t limit_bytes)
{
	struct inline_cache *cache = malloc(sizeof(*cache));

	if (cache)
		*cache = (struct inline_cache){ PTHREAD_MUTEX_INITIALIZER,
						.limit_bytes = limit_bytes };
	return cache;
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)b)->used_ns, ((const struct entry *)a)->used_ns);
}

/* Keeps the latest entries that fit, of those used after a time. */
static void trim(struct inline_cache *cache, int64_t since_ns)
{
	size_t left = cache->limit_bytes, kept = 0;

	vec_sort(&cache->entries, latest_first);
	vec_foreach(entry, &cache->entries) {
		size_t bytes = strlen(entry->key) + inline_table_bytes(&entry->table);

		if (entry->used_ns > since_ns && bytes <= left && kept < ENTRIES_MAX) {
			left -= bytes;
			cache->entries.items[kept++] = *entry;
		} else {
			free(entry->key);
			inline_table_free(&entry->table);
		}
	}
	cache->entries.count = kept;
	if (!kept)
		vec_free(&cache->entries);
}

void inline_cache_tidy(struct inline_cache *cache)
{
	LOCKED(&cache->lock);
	trim(cache, clock_ns(CLOCK_MONOTONIC) - UNUSED_NS);
}

void inline_cache_free(struct inline_cache *cache)
{
	if (cache)
		trim(cache, INT64_MAX);
	free(cache);
}

/* Needs the lock. NULL: out of memory. */
static struct entry *entry_of(const struct inline_lookup *lookup, const struct dict *dict,
			      uint32_t object)
{
	struct inline_cache *cache = lookup->symbols->inlines;
	const struct credentials *asker = lookup->asker;
	struct entry *found = NULL;
	__autofree char *key = NULL;

	if (asprintf(&key, "%u:%u:%" PRIx64 ":%s", asker->uid, asker->gid,
		     hash_bytes(asker->groups, asker->group_count * sizeof(gid_t)),
		     dict_string(dict, dict_object(dict, object)->key)) < 0) {
		key = NULL;
		return NULL;
	}
	vec_foreach(entry, &cache->entries)
		found = streq(entry->key, key) ? entry : found;
	if (!found && vec_reserve(&cache->entries, 1) == 0) {
		found = &cache->entries.items[cache->entries.count++];
		*found = (struct entry){ .key = TAKE(key) };
	}
	if (found)
		found->used_ns = clock_ns(CLOCK_MONOTONIC);
	return found;
}

struct inline_lookup inline_lookup_start(struct symbols *symbols, const struct credentials *asker,
					 bool for_query, int64_t most_ns)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	return (struct inline_lookup){
		symbols,
		asker,
		{ symbols->helpers, .for_query = for_query },
		now_ns,
		now_ns + MIN(most_ns, helpers_settings(symbols->helpers)->timeout_ns),
	};
}

void inline_lookup_end(struct inline_lookup *lookup)
{
	helper_stop(&lookup->helper);
	inline_cache_tidy(lookup->symbols->inlines);
}

static int recent_failure(const struct inline_lookup *lookup, const struct object_frames *frames)
{
	LOCKED(&lookup->symbols->inlines->lock);
	const struct entry *entry = entry_of(lookup, frames->dict, frames->object);

	return entry && entry->used_ns < entry->retry_ns ? entry->failure : 0;
}

static void note_failure(const struct inline_lookup *lookup, const struct object_frames *frames,
			 int failure, int64_t holds_ns)
{
	LOCKED(&lookup->symbols->inlines->lock);
	struct entry *entry = entry_of(lookup, frames->dict, frames->object);

	if (!entry)
		return;
	entry->failure = failure;
	entry->retry_ns = entry->used_ns + holds_ns;
}

static int ask(struct inline_lookup *lookup, const struct object_frames *frames,
	       struct records *ret_answers)
{
	struct helper_call call = HELPER_CALL(HELPER_SOURCE_LINES);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int r;

	if (!describe_dwarf(lookup->symbols, frames->dict, frames->object, &call.request))
		return -ENODATA;
	r = recent_failure(lookup, frames);
	if (r < 0 || now_ns >= lookup->deadline_ns)
		return r < 0 ? r : HELPER_TIMED_OUT;
	call.request.asker = *lookup->asker;
	call.request.only_inlined = true;
	call.patience_ns = PROBE_PATIENCE_NS;
	call.deadline_ns = lookup->deadline_ns;
	r = frames_ask(frames, &lookup->helper, &call, ret_answers);
	if (r == -ENODATA || r == -ENOENT) {
		note_failure(lookup, frames, -ENODATA, NO_DWARF_NS);
		return -ENODATA;
	}
	/* A file is to blame only if most of the time was its own. */
	if (r == HELPER_TIMED_OUT &&
	    clock_ns(CLOCK_MONOTONIC) - now_ns > (lookup->deadline_ns - lookup->started_ns) / 2)
		note_failure(lookup, frames, r, TOO_SLOW_NS);
	return r;
}

int inline_lookup_probe(struct inline_lookup *lookup, struct dict *dict, uint32_t object)
{
	__cleanup(records_free) struct records none = { 0 };

	return ask(lookup, &(struct object_frames){ .dict = dict, .object = object }, &none);
}

/* Reads the records of lines_answer_inlined(). A frame that has none has no inlined call. */
static int read_answers(const struct object_frames *frames, const struct records *answers,
			struct inline_table *table)
{
	struct inline_chain chain = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < frames->count; i++)
		r = inline_table_set(table, dict_frame(frames->dict, frames->ids[i])->offset,
				     &chain);
	for (size_t i = 0; r == 0 && i < answers->list.count; i++) {
		const struct record *answer = &answers->list.items[i];
		uint64_t offset = dict_frame(frames->dict, frames->ids[answer->index])->offset;

		if (!answer->name[0])
			chain.depth = MIN(chain.depth, answer->number);
		else if (chain.depth < INLINE_DEPTH_MAX)
			chain.names[chain.depth++] = answer->name;
		if (answer->number == IN_SPLIT_UNIT)
			u64map_remove(&table->by_offset, offset);
		else if (i + 1 == answers->list.count || !answer[1].name[0])
			r = inline_table_set(table, offset, &chain);
	}
	return r;
}

/* Copies what `to` lacks of some frames, between a caller's table and the cache's. */
static int exchange(const struct inline_lookup *lookup, const struct object_frames *frames,
		    struct inline_table *table, bool to_cache)
{
	LOCKED(&lookup->symbols->inlines->lock);
	struct entry *entry = entry_of(lookup, frames->dict, frames->object);
	int r = entry ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < frames->count; i++) {
		uint64_t offset = dict_frame(frames->dict, frames->ids[i])->offset;
		struct inline_chain chain;

		if (inline_table_get(to_cache ? table : &entry->table, offset, &chain))
			r = inline_table_set(to_cache ? &entry->table : table, offset, &chain);
	}
	return r;
}

int inline_lookup_frames(struct inline_lookup *lookup, const struct object_frames *frames,
			 struct inline_table *table)
{
	__autofree uint32_t *ids = calloc(frames->count + 1, sizeof(*ids));
	__cleanup(records_free) struct records answers = { 0 };
	struct object_frames missing = { frames->dict, frames->object, .ids = ids };
	int r = ids ? exchange(lookup, frames, table, false) : -ENOMEM;

	for (size_t i = 0; r == 0 && i < frames->count; i++)
		if (!u64map_find(&table->by_offset,
				 dict_frame(frames->dict, frames->ids[i])->offset))
			ids[missing.count++] = frames->ids[i];
	if (r < 0 || !missing.count)
		return r;
	r = ask(lookup, &missing, &answers);
	if (r == 0)
		r = read_answers(&missing, &answers, table);
	return r < 0 ? r : exchange(lookup, &missing, table, true);
}
