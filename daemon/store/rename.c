/*
 * Gives history the names that came late. No interval is rewritten: the unnamed places of an object
 * are gathered, named, and saved as ranges beside its functions.
 */
#include "daemon/store/internal.h"

#define BATCH_FRAMES 16384

struct request {
	const char *key;
	store_name_fn name;
	void *data;
	int refusal; /* The first failure of `name`, which is no failure of the store. */
};

struct place {
	uint64_t offset;
	uint32_t function; /* What it is known to be in, or 0. */
	bool is_start;	   /* Of a function without a name. */
};

struct renamer {
	struct name_writer writer;
	struct request *request;
	uint32_t object;
	VEC(struct place) places;
	size_t tidy_at;
	VEC(bool) named; /* By function. */
	struct late_ranges ranges;
};

static void renamer_free(struct renamer *renamer)
{
	vec_free(&renamer->places);
	vec_free(&renamer->named);
	vec_free(&renamer->ranges.list);
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(b->is_start, a->is_start);
}

static void tidy_places(struct renamer *renamer)
{
	size_t kept = 0;

	vec_sort(&renamer->places, compare_places);
	vec_foreach(place, &renamer->places)
		if (!kept || renamer->places.items[kept - 1].offset != place->offset)
			renamer->places.items[kept++] = *place;
	renamer->places.count = kept;
	renamer->tidy_at = 2 * kept + BATCH_FRAMES;
}

static int note_site(void *data, const struct site *site)
{
	struct renamer *renamer = data;

	if (site->object != renamer->object || site->function || site->offset == SITE_OTHER)
		return 0;
	if (renamer->places.count >= renamer->tidy_at)
		tidy_places(renamer);
	return vec_push(&renamer->places, (struct place){ .offset = site->offset });
}

static int note_interval(void *data, const struct entry *entry)
{
	const struct name_writer *writer = &((struct renamer *)data)->writer;

	return catalog_walk_sites(writer->db, writer->zipper, entry, note_site, data);
}

static int note_function(void *data, uint64_t start, const char *name, size_t length)
{
	struct renamer *renamer = data;

	if (!length && vec_push(&renamer->places, (struct place){ start, 0, true }) < 0)
		return -ENOMEM;
	return vec_push(&renamer->named, length > 0);
}

static int gather_places(struct renamer *renamer, uint32_t functions, int64_t since_ns,
			 int64_t until_ns)
{
	const struct name_writer *writer = &renamer->writer;
	int r = vec_push(&renamer->named, false);

	r = r
		    ?: names_walk(writer->db, writer->zipper, renamer->object, 1, functions,
				  note_function, renamer);
	for (int level = 0; r == 0 && level < LEVEL_COUNT; level++)
		r = catalog_walk(writer->db, level, since_ns, until_ns, note_interval, renamer);
	r = r ?: names_load_late(writer->db, writer->zipper, renamer->object, &renamer->ranges);
	tidy_places(renamer);
	vec_foreach(place, &renamer->places)
		place->function = names_find_late(&renamer->ranges, place->offset);
	return r;
}

static int save_object(struct renamer *renamer, const struct dict *dict,
		       const struct object *object)
{
	return db_run(
		renamer->writer.db,
		"UPDATE objects SET name = ?, path = ?, build_id = ?, problem = ? WHERE id = ?",
		DB_VALUES(DB_TEXT(dict_string(dict, object->name)),
			  DB_TEXT(dict_string(dict, object->path)),
			  DB_TEXT(dict_string(dict, object->build_id)),
			  DB_TEXT(dict_string(dict, object->problem)), DB_INT(renamer->object)));
}

static int save_names(struct renamer *renamer, const struct dict *dict, uint32_t functions,
		      struct place *places, const uint32_t *frames, size_t count)
{
	__autofree struct site *sites = calloc(dict->frames.count, sizeof(*sites));
	int r = sites ? names_save_frames(&renamer->writer, renamer->object, functions, dict,
					  frames, count, sites)
		      : -ENOMEM;

	for (size_t i = 0; r == 0 && i < count; i++)
		if (sites[frames[i]].function)
			places[i].function = sites[frames[i]].function;
	return r;
}

static int name_batch(struct renamer *renamer, struct place *places, size_t count)
{
	__autofree uint32_t *frames = calloc(count + 1, sizeof(*frames));
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct request *request = renamer->request;
	struct object object;
	int functions = frames && dict ? names_load_object(renamer->writer.db, renamer->object,
							   dict, &object)
				       : -ENOMEM;
	uint32_t id;
	int r;

	if (functions < 0)
		return functions;
	id = dict_add_object(dict, &object);
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = places[i].offset;

		frames[i] = dict_add_frame(
			dict, &(struct frame){ id, .offset = offset,
					       .start = places[i].is_start ? offset : 0 });
	}
	r = dict->failed ? 0 : request->name(request->data, dict, id);
	if (dict->failed)
		return -ENOMEM;
	if (r < 0) {
		request->refusal = r;
		return 0;
	}
	return save_names(renamer, dict, (uint32_t)functions, places, frames, count)
		       ?: save_object(renamer, dict, dict_object(dict, id));
}

static int save_ranges(struct renamer *renamer)
{
	struct late_ranges *ranges = &renamer->ranges;
	uint32_t open = 0;

	ranges->list.count = 0;
	vec_sort(&renamer->places, compare_places);
	vec_foreach(place, &renamer->places) {
		if (open && open == place->function)
			ranges->list.items[ranges->list.count - 1].high = place->offset;
		else if (place->function &&
			 vec_push(&ranges->list, (struct late_range){ place->offset, place->offset,
								      place->function }) < 0)
			return -ENOMEM;
		open = place->function;
	}
	if (!ranges->list.count)
		return 0;
	return names_save_late(renamer->writer.db, renamer->writer.zipper, renamer->object, ranges);
}

/* Moves the places that still lack a name to the front, and counts them. */
static size_t sift_places(struct renamer *renamer)
{
	size_t count = 0;

	vec_foreach(place, &renamer->places) {
		struct place unnamed = *place;

		if (place->function < renamer->named.count && renamer->named.items[place->function])
			continue;
		*place = renamer->places.items[count];
		renamer->places.items[count++] = unnamed;
	}
	return count;
}

struct match {
	uint32_t id, functions;
	int64_t bare_since_ns, bare_until_ns;
};

static int rename_object(const struct name_writer *writer, struct request *request,
			 const struct match *match)
{
	__cleanup(renamer_free) struct renamer renamer = { .writer = *writer,
							   .request = request,
							   .object = match->id };
	int r = gather_places(&renamer, match->functions, match->bare_since_ns,
			      match->bare_until_ns);
	size_t count = sift_places(&renamer);

	if (r == 0 && !count)
		return name_batch(&renamer, NULL, 0);
	for (size_t done = 0; r == 0 && done < count; done += BATCH_FRAMES)
		r = name_batch(&renamer, renamer.places.items + done,
			       MIN(count - done, BATCH_FRAMES));
	return r ?: save_ranges(&renamer);
}

static int rename_matches(struct store *store, struct marks *marks, void *data)
{
	static const char select[] =
		"SELECT id, functions, bare_since_ns, bare_until_ns FROM objects "
		"WHERE key >= ?1 AND key < ?1 || x'ff'";
	__cleanup(zipper_free) struct zipper zipper = { 0 };
	__cleanup(vec_free) VEC(struct match) matches = { 0 };
	struct name_writer writer = { store->db, &zipper, marks, &store->names };
	struct request *request = data;
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(store->db, select, DB_VALUES(DB_TEXT(request->key)), &row);

	while (r > 0) {
		struct match match = { (uint32_t)sqlite3_column_int64(row, 0),
				       (uint32_t)sqlite3_column_int64(row, 1),
				       sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3) };

		r = vec_push(&matches, match) ?: db_step(row);
	}
	for (size_t i = 0; r == 0 && i < matches.count; i++)
		r = rename_object(&writer, request, &matches.items[i]);
	return r;
}

int store_rename(struct store *store, const char *key, store_name_fn name, void *data,
		 struct error *error)
{
	struct request request = { key, name, data, 0 };
	int r = store_transact(store, rename_matches, &request);

	return r < 0 ? store_explain(store, r, "write", error) : request.refusal;
}
