/*
 * The blobs of an untrusted store, as they are once expanded. The first byte picks the table and
 * the detail; the rest is four blobs between separators: the flat half, the deep half, a page of
 * names and the late ranges. Whatever unpacks must also roll up, pack and unpack again.
 */
#include "daemon/store/names.h"
#include "daemon/store/reduce.h"
#include "daemon/store/schema.h"

#define SEPARATOR "====="
#define FUNCTIONS 64

enum {
	FLAT,
	DEEP,
	PAGE,
	LATE,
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

static struct db *names_db(struct zipper *zipper, const struct bytes *blobs)
{
	static struct db *db;

	if (!db) {
		insist(db_open(":memory:", DB_SCRATCH, &db) == 0 &&
		       schema_migrate(&store_schema, db, 0) == 0);
		insist(db_run(db,
			      "INSERT INTO objects (id, key, kind, functions) VALUES (1, 'a', 2, ?1), (2, 'a', 1, ?1)",
			      DB_VALUES(DB_INT(FUNCTIONS))) == 0);
	}
	insist(db_run(db, "DELETE FROM names", NULL) == 0);
	for (uint32_t object = 1; object <= 2; object++)
		for (int blob = PAGE; blob <= LATE; blob++)
			if (blobs[blob].data.count)
				insist(names_save_page(db, zipper, object, blob == PAGE,
						       &blobs[blob]) == 0);
	return db;
}

/* Touches all that the rows refer to, as a query would. */
static void check_rows(const struct table *table)
{
	struct dict *dict = table->dict;

	for (size_t row = 0; row < table->rows.count; row++) {
		size_t depth = 0;
		const uint32_t *frames =
			table->layout.stack_field < 0
				? NULL
				: dict_stack(dict, table_stack(table, row), &depth);

		insist(depth <= STORE_MAX_DEPTH);
		for (size_t i = 0; i < depth; i++)
			insist(frames[i] < dict->frames.count &&
			       dict_frame(dict, frames[i])->object < dict->objects.count);
		for (int label = 0; table->layout.labelled && label < LABEL_COUNT; label++)
			insist(dict_label(dict, table_labels(table, row), label));
	}
}

static void scan(enum table_kind kind, enum detail detail, struct zipper *zipper,
		 const struct bytes *blobs)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	__cleanup(name_reader_free) struct name_reader names = { .db = names_db(zipper, blobs),
								 .zipper = zipper,
								 .dict = dict,
								 .offsets =
									 detail == DETAIL_OFFSETS };
	__cleanup(vec_free) struct ids leaf_stacks = { 0 };
	struct unpacker unpacker = { zipper, detail, name_reader_frame, &names, &leaf_stacks };
	__cleanup(table_release) struct table table = { 0 };

	if (table_init(&table, kind, dict) &&
	    table_unpack(&table, &unpacker, &blobs[FLAT], &blobs[DEEP]) == 0)
		check_rows(&table);
}

static void repack(struct table *table, struct unpacker *unpacker)
{
	__autofree struct site *sites = calloc(table->dict->frames.count, sizeof(*sites));
	__cleanup(bytes_free) struct bytes flat = { 0 };
	__cleanup(bytes_free) struct bytes deep = { 0 };
	size_t count = table->rows.count;

	for (uint32_t frame = 0; frame < table->dict->frames.count; frame++)
		sites[frame] = reduced_site(table->dict, frame);
	insist(table_pack(table, sites, &flat, &deep) == 0);
	unpacker->data = table->dict;
	unpacker->zipper->allowance = 0;
	insist(table_unpack(table, unpacker, &flat, &deep) == 0 && table->rows.count == 2 * count);
}

static void roll_up(enum table_kind kind, struct zipper *zipper, const struct bytes *blobs)
{
	struct dict *dict = dict_new();
	struct unpacker unpacker = { zipper, DETAIL_FUNCTIONS, reduced_frame, dict, NULL };
	struct table table;

	if (table_init(&table, kind, dict) &&
	    table_unpack(&table, &unpacker, &blobs[FLAT], &blobs[DEEP]) == 0) {
		insist(table_reduce(&table, &(struct quota){ 4, 16, 1, table.rows.count % 2 }) >=
		       0);
		insist(table_compact(&table) == 0);
		repack(&table, &unpacker);
	}
	dict_free(table.dict);
	table_release(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(zipper_free) struct zipper zipper = { .allowance = 16 * MIB };
	struct bytes blobs[BLOB_COUNT] = { 0 };

	if (!size)
		return 0;
	split(data + 1, size - 1, blobs);
	scan(data[0] % TABLE_KIND_COUNT, data[0] / TABLE_KIND_COUNT % 3, &zipper, blobs);
	roll_up(data[0] % TABLE_KIND_COUNT, &zipper, blobs);
	zipper_expand(&zipper, data, size, &blobs[FLAT]);
	for (int i = 0; i < BLOB_COUNT; i++)
		bytes_free(&blobs[i]);
	return 0;
}
