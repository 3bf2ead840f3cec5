/*
 * A page is the flag `restricted` and three lists, each after its length: names; chains, each a
 * length and the numbers of its names; and pairs of an offset and the number of its chain.
 */
#include "daemon/store/inlines.h"

#include "daemon/store/internal.h"

#define LIST_MAX (512 * 1024)

static void pack(const struct object_inlines *inlines, struct bytes *page)
{
	const struct inline_table *table = &inlines->table;

	bytes_put(page, inlines->restricted);
	bytes_put(page, intern_count(&table->names));
	for (size_t i = 0; i < intern_count(&table->names); i++)
		bytes_put_text(page, intern_data(&table->names, i));
	bytes_put(page, intern_count(&table->chains));
	for (size_t i = 0; i < intern_count(&table->chains); i++) {
		const uint32_t *names = intern_data(&table->chains, i);
		size_t depth = intern_size(&table->chains, i) / sizeof(*names);

		bytes_put(page, depth);
		for (size_t j = 0; j < depth; j++)
			bytes_put(page, names[j]);
	}
	bytes_put(page, table->by_offset.count);
	u64map_foreach(entry, &table->by_offset) {
		bytes_put(page, entry->key);
		bytes_put(page, entry->value);
	}
}

/* A short entry takes far more room in memory, so a hostile file could otherwise take a lot. */
static size_t get_length(struct cursor *cursor)
{
	size_t length = cursor_get_count(cursor, 1);

	return length <= LIST_MAX ? length : cursor_fail(cursor);
}

static int unpack(struct cursor *cursor, struct inline_table *table)
{
	int64_t r = 0;

	for (size_t left = get_length(cursor); r >= 0 && left--;) {
		size_t length;
		const char *name = cursor_get_text(cursor, &length);

		r = cursor->failed ? -EBADMSG : intern_add(&table->names, name, length);
	}
	for (size_t left = get_length(cursor); r >= 0 && left--;) {
		uint32_t names[INLINE_DEPTH_MAX] = { 0 };
		size_t depth = cursor_get_below(cursor, INLINE_DEPTH_MAX + 1);

		for (size_t i = 0; i < depth; i++)
			names[i] = (uint32_t)cursor_get_below(cursor, intern_count(&table->names));
		r = intern_add(&table->chains, names, depth * sizeof(*names));
	}
	for (size_t left = get_length(cursor); r >= 0 && left--;) {
		uint64_t offset = cursor_get(cursor);

		r = u64map_set(&table->by_offset, offset,
			       cursor_get_below(cursor, intern_count(&table->chains)));
	}
	return cursor->failed ? -EBADMSG : (int)MIN(r, 0);
}

int inlines_unpack(const struct bytes *page, uid_t user, struct object_inlines *ret)
{
	struct cursor cursor = cursor_over(page);
	bool restricted = cursor_get(&cursor);
	int r;

	if (page->data.count > INLINE_TABLE_KEPT_MAX ||
	    (restricted && user != 0 && user != geteuid()))
		return 0;
	ret->restricted = restricted;
	r = unpack(&cursor, &ret->table);
	if (r < 0)
		inline_table_free(&ret->table);
	return r == -ENOMEM ? r : 0;
}

int store_read_inlines(struct store_reader *reader, uid_t user, struct object_inlines *ret)
{
	/* An object with very many functions has several rows. */
	static const char newest[] =
		"SELECT max(names.id) FROM objects JOIN names ON names.id = (objects.id << ?) + ? "
		"WHERE key = ?";
	__cleanup(bytes_free) struct bytes page = { 0 };
	int64_t id;
	int r = db_get(
		reader->catalog->db, newest,
		DB_VALUES(DB_INT(NAMES_PAGE_BITS), DB_INT(NAMES_INLINES_PAGE), DB_TEXT(ret->key)),
		&id);

	reader->catalog->codec.spent = 0;
	if (r > 0)
		r = catalog_load_blob(reader->catalog, "SELECT data FROM names WHERE id = ?", id,
				      false, &page);
	if (r < 0)
		return r == -ENOMEM ? r : 0; /* Without them, a query says what it lacks. */
	return inlines_unpack(&page, user, ret);
}

int inlines_save(struct catalog *catalog, const struct kept_inlines *inlines)
{
	vec_foreach(object, &inlines->list) {
		__cleanup(bytes_free) struct bytes page = { 0 };
		int64_t id;
		int r = db_get(catalog->db, "SELECT max(id) FROM objects WHERE key = ?",
			       DB_VALUES(DB_TEXT(object->key)), &id);

		pack(object, &page);
		if (r > 0 && page.data.count <= INLINE_TABLE_KEPT_MAX &&
		    object->table.by_offset.count <= LIST_MAX)
			r = names_save_page(catalog, (uint32_t)id, NAMES_INLINES_PAGE, &page);
		if (r < 0)
			return r;
	}
	return 0;
}

static int keep(struct store *store, void *inlines)
{
	return inlines_save(store->catalog, inlines);
}

int store_keep_inlines(struct store *store, const struct kept_inlines *inlines, struct error *error)
{
	int r = store_transact(store, keep, &(struct kept_inlines){ inlines->list });

	return r < 0 ? store_explain(store, r, "write", error) : 0;
}

int store_each_raw_span(struct store_reader *reader, int64_t since_ns, int64_t until_ns,
			int (*each)(void *data, int64_t start_ns, int64_t end_ns), void *data)
{
	__cleanup(vec_free) struct entries entries = { 0 };
	int64_t shift = reader->clock_ns;
	int r = catalog_list(reader->catalog, 0, CLAMP(since_ns, 0, STORE_MAX_TIME) + shift,
			     CLAMP(until_ns, 0, STORE_MAX_TIME) + shift, &entries);

	for (size_t i = 0; r == 0 && i < entries.list.count; i++)
		r = each(data, entries.list.items[i].start_ns - shift,
			 entries.list.items[i].end_ns - shift);
	return r;
}
