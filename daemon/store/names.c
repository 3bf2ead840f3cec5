#include "daemon/store/names.h"

/* A kind of object that a later build adds is read as a file. */
#define OBJECT_KIND_BOUND 64

static const char insert_page[] = "REPLACE INTO names VALUES (?, ?)";
static const char select_page[] = "SELECT data FROM names WHERE id = ?";
static const char select_object[] = "SELECT * FROM objects WHERE id = ?";

/* Page 0 has the late ranges. */
static int64_t page_id(uint32_t object, uint32_t function)
{
	return (int64_t)object << NAMES_PAGE_BITS | function;
}

#define PAGES(object, last) DB_VALUES(DB_INT(page_id(object, 0)), DB_INT(page_id(object, last)))

int names_load_page(struct catalog *catalog, uint32_t object, uint32_t function, struct bytes *ret)
{
	int64_t base = page_id(object, 0), id = 0;
	int r = db_get(catalog->db, "SELECT max(id) FROM names WHERE id <= ?",
		       DB_VALUES(DB_INT(base + function)), &id);

	if (r < 0)
		return r;
	if (id <= base || id > base + function)
		return -EBADMSG;
	r = catalog_load_blob(catalog, select_page, id, false, ret);
	return r < 0 ? r : (int)(id - base);
}

int names_walk(struct catalog *catalog, uint32_t object, uint32_t next, uint32_t last,
	       int (*each)(void *data, uint64_t start, const char *name, size_t length), void *data)
{
	__cleanup(bytes_free) struct bytes page = { 0 };

	while (next <= last) {
		int r = names_load_page(catalog, object, next, &page);
		struct cursor cursor = cursor_over(&page);

		if (r != (int)next)
			return r < 0 ? r : -EBADMSG;
		for (; cursor.at != cursor.end; next++) {
			uint64_t start = cursor_get(&cursor);
			size_t length;
			const char *name = cursor_get_text(&cursor, &length);

			r = cursor.failed ? -EBADMSG : each(data, start, name, length);
			if (r < 0)
				return r;
		}
	}
	return next == last + 1 ? 0 : -EBADMSG;
}

int names_save_page(struct catalog *catalog, uint32_t object, uint32_t first,
		    const struct bytes *page)
{
	__cleanup(bytes_free) struct bytes blob = { 0 };
	int r = blob_compress(&catalog->codec, page, NULL, 0, &blob);

	if (r < 0)
		return r;
	return db_run(catalog->db, insert_page,
		      DB_VALUES(DB_INT(page_id(object, first)), DB_BLOB(&blob.data)));
}

int names_load_late(struct catalog *catalog, uint32_t object, struct late_ranges *ret)
{
	__cleanup(bytes_free) struct bytes page = { 0 };
	int r = catalog_load_blob(catalog, select_page, page_id(object, 0), true, &page);
	struct cursor cursor = cursor_over(&page);
	size_t count = cursor_get_count(&cursor, 3);
	struct late_range range = { 0 };

	if (r < 0 || !page.data.count)
		return r;
	r = blob_charge(&catalog->codec, count * sizeof(range));
	for (size_t i = 0; r == 0 && i < count; i++) {
		range.low = range.high + cursor_get(&cursor);
		range.high = range.low + cursor_get(&cursor);
		range.function = (uint32_t)cursor_get_below(&cursor, NAMES_MAX + 1);
		r = vec_push(&ret->list, range);
	}
	return cursor.failed ? -EBADMSG : r;
}

int names_save_late(struct catalog *catalog, uint32_t object, const struct late_ranges *ranges)
{
	__cleanup(bytes_free) struct bytes page = { 0 };
	uint64_t last = 0;

	bytes_put(&page, ranges->list.count);
	vec_foreach(range, &ranges->list) {
		bytes_put(&page, range->low - last);
		bytes_put(&page, range->high - range->low);
		bytes_put(&page, range->function);
		last = range->high;
	}
	return names_save_page(catalog, object, 0, &page);
}

static int compare_with_range(const void *key, const void *item)
{
	const struct late_range *range = item;
	uint64_t offset = *(const uint64_t *)key;

	return offset < range->low ? -1 : offset > range->high;
}

uint32_t names_find_late(const struct late_ranges *ranges, uint64_t offset)
{
	const struct late_range *range;

	if (!ranges->list.count)
		return 0;
	range = bsearch(&offset, ranges->list.items, ranges->list.count, sizeof(*range),
			compare_with_range);
	return range ? range->function : 0;
}

int names_load_object(struct catalog *catalog, uint32_t id, struct dict *dict, struct object *ret)
{
	/* By column. A file of version 1 lacks the last. */
	uint32_t *const strings[] = {
		NULL,		&ret->key,     &ret->name,	    &ret->path,
		&ret->build_id, &ret->problem, [11] = &ret->runtime
	};
	__finish sqlite3_stmt *row = NULL;
	int r = db_first(catalog->db, select_object, DB_VALUES(DB_INT(id)), &row);
	int64_t kind, functions;

	if (r <= 0)
		return r < 0 ? r : -EBADMSG;
	for (int i = 0; i < (int)ARRAY_SIZE(strings); i++) {
		const char *text = "";

		if (strings[i] && i < sqlite3_column_count(row) && db_text(row, i, &text) < 0)
			return -ENOMEM;
		if (strings[i])
			*strings[i] = dict_add_field(dict, text, BLOB_MAX_TEXT);
	}
	kind = sqlite3_column_int64(row, 6);
	functions = sqlite3_column_int64(row, 7);
	if (kind < 0 || kind >= OBJECT_KIND_BOUND || functions < 0 || functions > NAMES_MAX)
		return -EBADMSG;
	ret->kind = kind <= OBJECT_SOURCE ? (enum object_kind)kind : OBJECT_FILE;
	return dict->failed ? -ENOMEM : (int)functions;
}

int names_remove(struct db *db, uint32_t object)
{
	int r = db_run(db, "DELETE FROM objects WHERE id = ?", DB_VALUES(DB_INT(object)));

	if (r == 0 && db_changes(db) != 1)
		return -EUCLEAN;
	return r < 0 ? r
		     : db_run(db, "DELETE FROM names WHERE id BETWEEN ? AND ?",
			      PAGES(object, NAMES_INLINES_PAGE));
}

int names_copy(struct catalog *from, struct db *to, uint32_t object)
{
	int r = db_copy_rows(from->db, select_object, DB_VALUES(DB_INT(object)), to, INSERT_OBJECT);
	__cleanup(bytes_free) struct bytes page = { 0 };
	__finish sqlite3_stmt *row = NULL;
	int damaged = 0;

	if (r == 0)
		r = db_first(from->db, "SELECT * FROM names WHERE id BETWEEN ? AND ?",
			     PAGES(object, NAMES_MAX), &row);
	for (; r > 0; r = db_step(row)) {
		r = catalog_load_blob(from, select_page, sqlite3_column_int64(row, 0), false,
				      &page);
		damaged += r == -EBADMSG;
		if (r == 0 || r == -EBADMSG)
			r = db_copy_row(to, insert_page, row);
		if (r < 0)
			return r;
	}
	return r < 0 ? r : damaged;
}
