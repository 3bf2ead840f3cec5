#include "daemon/store/names_write.h"

#include "lib/hash.h"

/* Before compression. The last page is rewritten until it has this much. */
#define PAGE_BYTES (24 * KIB)
/* A longer name may have been cut short when it was stored. */
#define HASHED_NAME_BYTES (BLOB_MAX_TEXT / 2)
/*
 * A program can have thousands of source files in each interval. Their time of last use is set this
 * far ahead, so that their rows are seldom rewritten.
 */
#define SOURCE_USE_AHEAD_NS (30 * NS_PER_MIN)
/* Or programs that ran once would fill the cache, and stay in it. */
#define CACHED_FOR_NS (5 * NS_PER_MIN)

struct cached_object {
	uint32_t id, functions;
	int64_t used_ns;
	struct u64map numbers; /* By a hash of the start and the name. */
};

static uint64_t function_hash(uint64_t start, const char *name, size_t length)
{
	return hash_bytes(name, MIN(length, HASHED_NAME_BYTES)) ^ hash_u64(start);
}

static size_t cached_bytes(const struct cached_object *cached)
{
	return 2 * sizeof(*cached) + cached->numbers.capacity * (sizeof(struct u64map_entry) + 1);
}

static int compare_use(const void *a, const void *b)
{
	return COMPARE(((const struct cached_object *)b)->used_ns,
		       ((const struct cached_object *)a)->used_ns);
}

void function_cache_trim(struct function_cache *cache, size_t bytes)
{
	size_t kept = 0;

	vec_sort(&cache->list, compare_use);
	vec_foreach(cached, &cache->list) {
		if (cached_bytes(cached) <= bytes &&
		    cache->now_ns - cached->used_ns < CACHED_FOR_NS) {
			bytes -= cached_bytes(cached);
			cache->list.items[kept++] = *cached;
		} else {
			u64map_free(&cached->numbers);
		}
	}
	cache->list.count = kept;
	u64map_free(&cache->positions);
	if (!kept)
		vec_free(&cache->list);
}

static int learn_function(void *data, uint64_t start, const char *name, size_t length)
{
	struct cached_object *cached = data;

	return u64map_set(&cached->numbers, function_hash(start, name, length),
			  ++cached->functions);
}

static struct cached_object *find_cached(struct function_cache *cache, uint32_t id)
{
	const uint64_t *position;

	for (size_t i = cache->positions.count; i < cache->list.count; i++)
		if (u64map_set(&cache->positions, cache->list.items[i].id, i) < 0)
			return NULL;
	position = u64map_find(&cache->positions, id);
	if (position)
		return &cache->list.items[*position];
	if (vec_push(&cache->list, (struct cached_object){ .id = id }) < 0)
		return NULL;
	return &cache->list.items[cache->list.count - 1];
}

struct new_function {
	const char *name;
	uint64_t start, hash;
};

struct new_functions {
	VEC(struct new_function) list;
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct new_function *)a)->name,
		      ((const struct new_function *)b)->name);
}

/* Numbers the functions, and adds them to the object's last page and to new ones. */
static int append_functions(struct catalog *catalog, struct cached_object *cached,
			    struct new_functions *new)
{
	__cleanup(bytes_free) struct bytes page = { 0 };
	int first = cached->functions
			    ? names_load_page(catalog, cached->id, cached->functions, &page)
			    : 1;
	int r = MIN(first, 0);

	/* Neighbours in the alphabet compress well. */
	vec_sort(&new->list, compare_names);
	for (size_t i = 0; r == 0 && i < new->list.count && cached->functions < NAMES_MAX; i++) {
		if (page.data.count >= PAGE_BYTES) {
			r = i ? names_save_page(catalog, cached->id, (uint32_t)first, &page) : 0;
			page.data.count = 0;
			first = (int)cached->functions + 1;
		}
		bytes_put(&page, new->list.items[i].start);
		bytes_put_text(&page, new->list.items[i].name);
		if (r == 0)
			r = u64map_set(&cached->numbers, new->list.items[i].hash,
				       ++cached->functions);
	}
	if (r == 0)
		r = names_save_page(catalog, cached->id, (uint32_t)first, &page);
	if (r < 0)
		return r;
	return db_run(catalog->db, "UPDATE objects SET functions = ? WHERE id = ?",
		      DB_VALUES(DB_INT(cached->functions), DB_INT(cached->id)));
}

static bool is_in_function(const struct frame *frame)
{
	return frame->symbol || frame->start;
}

/* Fills in the stored frames, and lists the functions that have no number yet. */
static int number_frames(struct cached_object *cached, const struct frames_to_save *it,
			 struct new_functions *new)
{
	uint32_t flags =
		dict_managed_frame(it->dict, it->ids, MIN(it->count, 1)) ? FUNCTION_MANAGED : 0;

	for (const uint32_t *id = it->ids; id < it->ids + it->count; id++) {
		const struct frame *frame = dict_frame(it->dict, *id);
		struct new_function function = { dict_string(it->dict, frame->symbol), frame->start,
						 0 };
		size_t before = cached->numbers.count;
		const uint64_t *number;

		it->stored[*id] = (struct stored_frame){ cached->id, 0, frame->offset,
							 dict_frame_is_runtime(it->dict, *id) };
		if (!is_in_function(frame))
			continue;
		function.hash = function_hash(frame->start, function.name,
					      intern_size(&it->dict->strings, frame->symbol));
		number = u64map_slot(&cached->numbers, function.hash);
		if (!number ||
		    (cached->numbers.count > before && vec_push(&new->list, function) < 0))
			return -ENOMEM;
		if (*number) {
			it->stored[*id].function = *number | flags;
			it->stored[*id].offset -= frame->start;
		}
	}
	return 0;
}

int names_save_frames(struct catalog *catalog, struct function_cache *cache, uint32_t object,
		      uint32_t functions, const struct frames_to_save *frames)
{
	struct cached_object *cached = find_cached(cache, object);
	__cleanup(vec_free) struct new_functions new = { 0 };
	int r;

	if (!cached)
		return -ENOMEM;
	cached->used_ns = cache->now_ns;
	r = names_walk(catalog, object, cached->functions + 1, functions, learn_function, cached);
	if (r == 0)
		r = number_frames(cached, frames, &new);
	if (r < 0 || !new.list.count)
		return r;
	r = append_functions(catalog, cached, &new);
	return r < 0 ? r : number_frames(cached, frames, &new);
}

/* The row notes when frames were in no known function, since store_rename() must look for those. */
static int save_object_row(struct catalog *catalog, int64_t id, const struct frames_to_save *frames,
			   const struct entry *entry)
{
	/* Old frames stay unnamed until store_rename(), so their problem stays too. */
	static const char upsert[] =
		"INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 0, ?8, ?9, ?10, ?11) "
		"ON CONFLICT (id) DO UPDATE SET name = ?3, path = iif(?4 = '', path, ?4), "
		"build_id = iif(?5 = '', build_id, ?5), problem = iif(?6 = '', problem, ?6), "
		"last_ns = ?8, bare_since_ns = min(bare_since_ns, ?9), "
		"bare_until_ns = max(bare_until_ns, ?10), runtime = iif(?11 = '', runtime, ?11)";
	const struct dict *dict = frames->dict;
	const struct object *object = dict_object(dict, dict_frame(dict, frames->ids[0])->object);
	int64_t last_ns = entry->end_ns + (object->kind == OBJECT_SOURCE ? SOURCE_USE_AHEAD_NS : 0);
	bool bare = false;

	if (id < 1 || id > MAX_OBJECT_ID)
		return -EUCLEAN;
	for (size_t i = 0; i < frames->count; i++)
		bare |= !is_in_function(dict_frame(dict, frames->ids[i]));
	return db_run(catalog->db, upsert,
		      DB_VALUES(DB_INT(id), DB_TEXT(dict_string(dict, object->key)),
				DB_TEXT(dict_string(dict, object->name)),
				DB_TEXT(dict_string(dict, object->path)),
				DB_TEXT(dict_string(dict, object->build_id)),
				DB_TEXT(dict_string(dict, object->problem)), DB_INT(object->kind),
				DB_INT(last_ns), DB_INT(bare ? entry->start_ns : STORE_MAX_TIME),
				DB_INT(bare ? entry->end_ns : 0),
				DB_TEXT(dict_string(dict, object->runtime))));
}

/* Uses the newest row with the object's key, unless that is full or its names are damaged. */
static int save_object(struct catalog *catalog, struct function_cache *cache, const char *key,
		       const struct frames_to_save *frames, const struct entry *entry)
{
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(
		catalog->db,
		"SELECT id, functions, last_ns FROM objects WHERE key = ? ORDER BY id DESC LIMIT 1",
		DB_VALUES(DB_TEXT(key)), &row);
	int64_t id = r > 0 ? sqlite3_column_int64(row, 0) : 0;
	int64_t functions = r > 0 ? sqlite3_column_int64(row, 1) : -1;
	bool is_current = r > 0 && sqlite3_column_int64(row, 2) >= entry->end_ns;

	if (r < 0)
		return r;
	db_finish(TAKE(row));
	r = -EBADMSG;
	if (functions >= 0 && functions < NAMES_FULL)
		r = names_save_frames(catalog, cache, (uint32_t)id, (uint32_t)functions, frames);
	if (r != -EBADMSG)
		return r < 0 || is_current ? r : save_object_row(catalog, id, frames, entry);
	id = catalog->meta[META_LAST_OBJECT] + 1;
	r = catalog_set(catalog, META_LAST_OBJECT, id);
	if (r == 0)
		r = save_object_row(catalog, id, frames, entry);
	return r < 0 ? r : names_save_frames(catalog, cache, (uint32_t)id, 0, frames);
}

int names_save(struct catalog *catalog, struct function_cache *cache, const struct dict *dict,
	       const struct entry *entry, struct stored_frame *stored)
{
	__autofree uint32_t *ends = calloc(dict->objects.count + 1, sizeof(*ends));
	__autofree uint32_t *ids = calloc(dict->frames.count, sizeof(*ids));
	int r = 0;

	if (!ends || !ids)
		return -ENOMEM;
	cache->now_ns = entry->end_ns;
	for (uint32_t frame = 0; frame <= FRAME_OTHER; frame++)
		stored[frame] = (struct stored_frame){ .offset = frame };
	/* A counting sort of the frames by object. */
	for (uint32_t frame = FRAME_OTHER + 1; frame < dict->frames.count; frame++)
		ends[dict_frame(dict, frame)->object + 1]++;
	for (size_t object = 1; object < dict->objects.count; object++)
		ends[object] += ends[object - 1];
	for (uint32_t frame = FRAME_OTHER + 1; frame < dict->frames.count; frame++)
		ids[ends[dict_frame(dict, frame)->object]++] = frame;

	for (uint32_t object = 0, first = 0; r == 0 && object < dict->objects.count;
	     first = ends[object++]) {
		struct frames_to_save frames = { dict, ids + first, ends[object] - first, stored };

		if (frames.count)
			r = save_object(catalog, cache,
					dict_string(dict, dict_object(dict, object)->key), &frames,
					entry);
	}
	return r;
}
