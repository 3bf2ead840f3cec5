/*
 * Gives history the names that came late. No interval is rewritten: the unnamed offsets of an
 * object are gathered, named, and saved as ranges beside its functions.
 */
#include "daemon/store/internal.h"

#define BATCH_FRAMES 16384

struct rename_request {
	const char *key;
	store_name_fn name;
	void *data;
	int refusal; /* The first failure of `name`, which is no failure of the store. */
};

struct unnamed_offset {
	uint64_t offset;
	uint32_t function; /* What it is known to be in, or 0. */
	bool is_start;	   /* Of a function without a name. */
};

struct renamer {
	struct store *store;
	struct catalog *catalog;
	struct rename_request *request;
	uint32_t object;
	VEC(struct unnamed_offset) offsets;
	size_t deduplicate_at;
	VEC(bool) named; /* By function. */
	struct late_ranges ranges;
};

static void renamer_free(struct renamer *renamer)
{
	vec_free(&renamer->offsets);
	vec_free(&renamer->named);
	vec_free(&renamer->ranges.list);
}

static int compare_offsets(const void *left, const void *right)
{
	const struct unnamed_offset *a = left, *b = right;

	return a->offset != b->offset ? COMPARE(a->offset, b->offset)
				      : COMPARE(b->is_start, a->is_start);
}

static void deduplicate(struct renamer *renamer)
{
	size_t kept = 0;

	vec_sort(&renamer->offsets, compare_offsets);
	vec_foreach(it, &renamer->offsets)
		if (!kept || renamer->offsets.items[kept - 1].offset != it->offset)
			renamer->offsets.items[kept++] = *it;
	renamer->offsets.count = kept;
	renamer->deduplicate_at = 2 * kept + BATCH_FRAMES;
}

static int note_frame(void *data, const struct stored_frame *frame)
{
	struct renamer *renamer = data;

	if (frame->object != renamer->object || frame->function || frame->offset == OFFSET_OTHER)
		return 0;
	if (renamer->offsets.count >= renamer->deduplicate_at)
		deduplicate(renamer);
	return vec_push(&renamer->offsets, (struct unnamed_offset){ .offset = frame->offset });
}

static int note_interval(void *data, const struct entry *entry)
{
	int r = catalog_walk_frames(((struct renamer *)data)->catalog, entry, note_frame, data);

	return MIN(r, 0);
}

static int note_function(void *data, uint64_t start, const char *name, size_t length)
{
	struct renamer *renamer = data;

	if (!length && vec_push(&renamer->offsets, (struct unnamed_offset){ start, 0, true }) < 0)
		return -ENOMEM;
	return vec_push(&renamer->named, length > 0);
}

static int gather_offsets(struct renamer *renamer, uint32_t functions, int64_t since_ns,
			  int64_t until_ns)
{
	int r = vec_push(&renamer->named, false);

	if (r == 0)
		r = names_walk(renamer->catalog, renamer->object, 1, functions, note_function,
			       renamer);
	for (int level = 0; r == 0 && level < LEVEL_COUNT; level++)
		r = catalog_walk(renamer->catalog, level, since_ns, until_ns, note_interval,
				 renamer);
	if (r == 0)
		r = names_load_late(renamer->catalog, renamer->object, &renamer->ranges);
	deduplicate(renamer);
	vec_foreach(it, &renamer->offsets)
		it->function = names_find_late(&renamer->ranges, it->offset);
	return r;
}

static int save_object(struct renamer *renamer, const struct dict *dict,
		       const struct object *object)
{
	return db_run(
		renamer->catalog->db,
		"UPDATE objects SET name = ?, path = ?, build_id = ?, problem = ?, runtime = ? WHERE id = ?",
		DB_VALUES(DB_TEXT(dict_string(dict, object->name)),
			  DB_TEXT(dict_string(dict, object->path)),
			  DB_TEXT(dict_string(dict, object->build_id)),
			  DB_TEXT(dict_string(dict, object->problem)),
			  DB_TEXT(dict_string(dict, object->runtime)), DB_INT(renamer->object)));
}

static int save_names(struct renamer *renamer, const struct dict *dict, uint32_t functions,
		      struct unnamed_offset *offsets, const uint32_t *frames, size_t count)
{
	__autofree struct stored_frame *stored = calloc(dict->frames.count, sizeof(*stored));
	int r = stored ? names_save_frames(renamer->catalog, &renamer->store->names,
					   renamer->object, functions,
					   &(struct frames_to_save){ dict, frames, count, stored })
		       : -ENOMEM;

	for (size_t i = 0; r == 0 && i < count; i++)
		if (stored[frames[i]].function)
			offsets[i].function = stored[frames[i]].function;
	return r;
}

static int name_batch(struct renamer *renamer, struct unnamed_offset *offsets, size_t count)
{
	__autofree uint32_t *frames = calloc(count + 1, sizeof(*frames));
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct rename_request *request = renamer->request;
	struct object object;
	int functions =
		frames && dict ? names_load_object(renamer->catalog, renamer->object, dict, &object)
			       : -ENOMEM;
	uint32_t id;
	int r;

	if (functions < 0)
		return functions;
	id = dict_add_object(dict, &object);
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = offsets[i].offset;

		frames[i] = dict_add_frame(
			dict, &(struct frame){ id, .offset = offset,
					       .start = offsets[i].is_start ? offset : 0 });
	}
	r = dict->failed ? 0 : request->name(request->data, dict, id);
	if (dict->failed)
		return -ENOMEM;
	if (r < 0) {
		request->refusal = r;
		return 0;
	}
	r = save_names(renamer, dict, (uint32_t)functions, offsets, frames, count);
	return r < 0 ? r : save_object(renamer, dict, dict_object(dict, id));
}

static int save_ranges(struct renamer *renamer)
{
	struct late_ranges *ranges = &renamer->ranges;
	uint32_t open = 0;

	ranges->list.count = 0;
	vec_sort(&renamer->offsets, compare_offsets);
	vec_foreach(it, &renamer->offsets) {
		if (open && open == it->function)
			ranges->list.items[ranges->list.count - 1].high = it->offset;
		else if (it->function &&
			 vec_push(&ranges->list,
				  (struct late_range){ it->offset, it->offset, it->function }) < 0)
			return -ENOMEM;
		open = it->function;
	}
	if (!ranges->list.count)
		return 0;
	return names_save_late(renamer->catalog, renamer->object, ranges);
}

/* Moves the offsets that still lack a name to the front, and counts them. */
static size_t partition_unnamed(struct renamer *renamer)
{
	size_t count = 0;

	vec_foreach(it, &renamer->offsets) {
		struct unnamed_offset unnamed = *it;

		if (it->function < renamer->named.count && renamer->named.items[it->function])
			continue;
		*it = renamer->offsets.items[count];
		renamer->offsets.items[count++] = unnamed;
	}
	return count;
}

struct match {
	uint32_t id, functions;
	int64_t bare_since_ns, bare_until_ns;
};

static int rename_object(struct store *store, struct rename_request *request,
			 const struct match *match)
{
	__cleanup(renamer_free) struct renamer renamer = {
		.store = store, .catalog = store->catalog, .request = request, .object = match->id
	};
	int r = gather_offsets(&renamer, match->functions, match->bare_since_ns,
			       match->bare_until_ns);
	size_t count = partition_unnamed(&renamer);

	if (r == 0 && !count)
		return name_batch(&renamer, NULL, 0);
	for (size_t done = 0; r == 0 && done < count; done += BATCH_FRAMES)
		r = name_batch(&renamer, renamer.offsets.items + done,
			       MIN(count - done, BATCH_FRAMES));
	return r < 0 ? r : save_ranges(&renamer);
}

static int rename_matches(struct store *store, void *data)
{
	static const char select[] =
		"SELECT id, functions, bare_since_ns, bare_until_ns FROM objects "
		"WHERE key >= ?1 AND key < ?1 || x'ff'";
	__cleanup(vec_free) VEC(struct match) matches = { 0 };
	struct rename_request *request = data;
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(store->catalog->db, select, DB_VALUES(DB_TEXT(request->key)), &row);

	while (r > 0) {
		struct match match = { (uint32_t)sqlite3_column_int64(row, 0),
				       (uint32_t)sqlite3_column_int64(row, 1),
				       sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3) };

		r = vec_push(&matches, match) < 0 ? -ENOMEM : db_step(row);
	}
	/* An object whose names are damaged stays as it is. */
	for (size_t i = 0; (r == 0 || r == -EBADMSG) && i < matches.count; i++)
		r = rename_object(store, request, &matches.items[i]);
	return r == -EBADMSG ? 0 : r;
}

int store_rename(struct store *store, const char *key, store_name_fn name, void *data,
		 struct error *error)
{
	struct rename_request request = { key, name, data, 0 };
	int r = store_transact(store, rename_matches, &request);

	return r < 0 ? store_explain(store, r, "write", error) : request.refusal;
}
