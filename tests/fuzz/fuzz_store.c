/*
 * The blobs of an untrusted store, as they are once expanded. The first byte picks the table and
 * the detail; the rest is five parts between separators: the flat half, the deep half, a page of
 * names, the late ranges, and a description, without which the format is version 1's. Whatever
 * unpacks must also roll up, pack and unpack again.
 */
#include "daemon/store/compact.h"
#include "daemon/store/names_read.h"
#include "daemon/store/reduce.h"
#include "daemon/store/schema.h"

#define SEPARATOR "====="
#define FUNCTIONS 64
#define POSITIONS 16

enum {
	FLAT,
	DEEP,
	PAGE,
	LATE,
	DESCRIPTION,
	BLOB_COUNT
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void insist(bool condition)
{
	if (!condition)
		abort();
}

static void split(const uint8_t *data, size_t size, struct bytes *blobs)
{
	for (int i = 0; i < BLOB_COUNT; i++) {
		const uint8_t *end = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
		size_t length = end ? (size_t)(end - data) : size;

		bytes_put_raw(&blobs[i], data, length);
		length += end ? strlen(SEPARATOR) : 0;
		data += length;
		size -= length;
	}
}

static struct catalog *catalog_with_names(const struct bytes *blobs)
{
	static struct catalog *catalog;

	if (!catalog) {
		insist(catalog_open(":memory:", DB_SCRATCH, &catalog) == 0 &&
		       schema_migrate(catalog->db, 0, STORE_VERSION) == 0);
		insist(db_run(catalog->db,
			      "INSERT INTO objects (id, key, kind, functions) VALUES (1, 'a', 2, ?1), (2, 'jit:a', 4, ?1)",
			      DB_VALUES(DB_INT(FUNCTIONS))) == 0);
	}
	insist(db_run(catalog->db, "DELETE FROM names", NULL) == 0);
	for (uint32_t object = 1; object <= 2; object++)
		for (int blob = PAGE; blob <= LATE; blob++)
			if (blobs[blob].data.count)
				insist(names_save_page(catalog, object, blob == PAGE,
						       &blobs[blob]) == 0);
	catalog->codec.spent = 0;
	catalog->codec.budget = 16 * MIB;
	return catalog;
}

/* Touches all that the rows refer to, as a query would. */
static void check_rows(const struct table *table)
{
	struct dict *dict = table->dict;

	for (size_t row = 0; row < table->rows.count; row++) {
		size_t depth = 0;
		const uint32_t *frames =
			!table_has_stacks(table)
				? NULL
				: dict_stack(dict, *table_stack(table, row), &depth);

		insist(depth <= STORE_MAX_DEPTH);
		for (size_t i = 0; i < depth; i++)
			insist(frames[i] < dict->frames.count &&
			       dict_frame(dict, frames[i])->object < dict->objects.count);
		for (int label = 0; table_has_labels(table) && label < LABEL_COUNT; label++)
			insist(dict_label(dict, *table_labels(table, row), label));
	}
}

static void scan(struct catalog *catalog, const struct store_format *format, enum table_kind kind,
		 enum detail detail, struct summing summing, const struct bytes *blobs)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	__cleanup(name_reader_free) struct name_reader names = { catalog, dict,
								 .offsets =
									 detail == DETAIL_OFFSETS };
	__cleanup(vec_free) struct ids leaf_stacks = { 0 };
	struct unpacker unpacker = { &catalog->codec, detail,  name_reader_frame, &names,
				     &leaf_stacks,    summing, .thinned_rows = 2 };
	__cleanup(table_release) struct table table = table_empty(kind, dict);

	if (table_unpack(&table, &unpacker, format, blobs) == 0)
		check_rows(&table);
}

static void repack(struct catalog *catalog, struct table *table, struct unpacker *unpacker)
{
	__autofree struct stored_frame *stored = calloc(table->dict->frames.count, sizeof(*stored));
	struct bytes packed[HALF_COUNT] = { 0 }, halves[HALF_COUNT] = { 0 };
	__cleanup(store_format_freep) struct store_format *own = NULL;
	size_t count = table->rows.count;

	for (uint32_t frame = 0; frame < table->dict->frames.count; frame++)
		stored[frame] = rollup_frame_stored(table->dict, frame);
	catalog->codec.budget = 0;
	insist(table_pack(table, stored, &catalog->codec, packed) == 0);
	for (int half = 0; half < HALF_COUNT; half++)
		blob_expand(&catalog->codec, packed[half].data.items, packed[half].data.count,
			    &halves[half]);
	unpacker->data = table->dict;
	insist(store_format_parse(catalog->format_id, catalog->description, &own) == 0);
	insist(table_unpack(table, unpacker, own, halves) == 0 && table->rows.count == 2 * count);
	for (int half = 0; half < HALF_COUNT; half++) {
		bytes_free(&packed[half]);
		bytes_free(&halves[half]);
	}
}

static void roll_up(struct catalog *catalog, const struct store_format *format,
		    enum table_kind kind, const struct bytes *blobs)
{
	struct table table = table_empty(kind, dict_new());
	struct unpacker unpacker = { &catalog->codec, DETAIL_FUNCTIONS, rollup_frame_add,
				     .data = table.dict };

	if (table_unpack(&table, &unpacker, format, blobs) == 0) {
		insist(table_reduce(&table, &(struct quota){ 4, 16, 1, table.rows.count % 2 }) >=
		       0);
		insist(table_compact(&table) == 0);
		repack(catalog, &table, &unpacker);
	}
	dict_free(table.dict);
	table_release(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(store_format_freep) struct store_format *format = NULL;
	struct bytes blobs[BLOB_COUNT] = { 0 };
	struct catalog *catalog;
	int kind = -1;

	if (!size)
		return 0;
	split(data + 1, size - 1, blobs);
	catalog = catalog_with_names(blobs);
	bytes_put(&blobs[DESCRIPTION], 0);
	if (store_format_parse(blobs[DESCRIPTION].data.count > 1,
			       (char *)blobs[DESCRIPTION].data.items, &format) == 0)
		kind = format->tables.items[data[0] % POSITIONS % format->tables.count].kind;
	if (kind >= 0) {
		scan(catalog, format, kind, data[0] / POSITIONS % 3, (struct summing){ 0 }, blobs);
		for (int by = SUM_BY_FUNCTION; by <= SUM_BY_OBJECT; by++)
			scan(catalog, format, kind, DETAIL_LEAF,
			     (struct summing){ by, .labels = LABEL_BIT(LABEL_COMM) }, blobs);
		scan(catalog, format, kind, DETAIL_FUNCTIONS,
		     (struct summing){ .estimate = &(struct estimate){ .rows = 1 } }, blobs);
		roll_up(catalog, format, kind, blobs);
	}
	blob_expand(&catalog->codec, data, size, &blobs[FLAT]);
	for (int i = 0; i < BLOB_COUNT; i++)
		bytes_free(&blobs[i]);
	return 0;
}
