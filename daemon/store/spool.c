/*
 * The file is a row of records, each with its length before it, and a record is a row of blobs. The
 * first record has one blob: the owner and the format's description. Each other is an interval: its
 * times, objects and frames, and then both halves of each table, as the store packs them.
 */
#include "daemon/store/spool.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/store/unpack.h"
#include "lib/file.h"

#define SPOOL_MAX_BYTES (256 * MIB)
/* The packed tables know a frame as the function, of this object, that has the frame's id. */
#define ANY_OBJECT 1

static int put_blob(struct blob_codec *codec, struct bytes *record, const struct bytes *plain)
{
	__cleanup(bytes_free) struct bytes blob = { 0 };
	int r = blob_compress(codec, plain, NULL, 0, &blob);

	bytes_put_sized(record, &blob);
	return r;
}

static int put_preamble(struct blob_codec *codec, struct bytes *to, uint64_t owner)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	__cleanup(bytes_free) struct bytes record = { 0 };
	__autofree char *description = store_format_describe();
	int r;

	if (!description)
		return -ENOMEM;
	bytes_put(&plain, owner);
	bytes_put_raw(&plain, description, strlen(description));
	r = put_blob(codec, &record, &plain);
	bytes_put_sized(to, &record);
	return r;
}

static void put_dictionary(struct bytes *to, const struct dict *dict)
{
	bytes_put(to, dict->objects.count);
	vec_foreach(object, &dict->objects) {
		const uint32_t strings[] = { object->key,      object->name,	object->path,
					     object->build_id, object->problem, object->runtime };

		bytes_put(to, object->kind);
		for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
			bytes_put_text(to, dict_string(dict, strings[i]));
	}
	bytes_put(to, dict->frames.count);
	vec_foreach(frame, &dict->frames) {
		bytes_put(to, frame->object);
		bytes_put_text(to, dict_string(dict, frame->symbol));
		bytes_put(to, frame->offset);
		bytes_put_signed(to, frame->offset - frame->start);
	}
}

static int put_table(struct blob_codec *codec, struct bytes *record, enum table_kind kind,
		     const struct interval *interval, const struct stored_frame *stored)
{
	struct table table = table_empty(kind, interval->dict);
	struct bytes halves[HALF_COUNT] = { 0 };
	int r;

	table_borrow(&table, interval);
	table.start_ns = interval->start_ns;
	r = table.rows.count ? table_pack(&table, stored, codec, halves) : 0;
	for (int half = 0; half < HALF_COUNT; half++) {
		bytes_put_sized(record, &halves[half]);
		bytes_free(&halves[half]);
	}
	return r;
}

int spool_pack(const struct interval *interval, struct bytes *ret)
{
	__cleanup(blob_codec_free) struct blob_codec codec = { 0 };
	size_t frames = interval->dict->frames.count;
	__autofree struct stored_frame *stored = calloc(frames, sizeof(*stored));
	__cleanup(bytes_free) struct bytes head = { 0 };
	__cleanup(bytes_free) struct bytes record = { 0 };
	int r;

	if (!stored)
		return -ENOMEM;
	for (uint32_t id = 0; id < frames; id++)
		stored[id] = id <= FRAME_OTHER
				     ? (struct stored_frame){ .offset = id }
				     : (struct stored_frame){ ANY_OBJECT, .function = id };
	bytes_put(&head, (uint64_t)interval->start_ns);
	bytes_put(&head, (uint64_t)interval->end_ns);
	bytes_put(&head, interval->duration_ns);
	put_dictionary(&head, interval->dict);
	r = put_blob(&codec, &record, &head);
	for (int kind = 0; r == 0 && kind < TABLE_COUNT; kind++)
		r = put_table(&codec, &record, kind, interval, stored);
	if (r < 0 || record.failed)
		return r ?: -ENOMEM;
	/* The copy has no spare room. */
	bytes_free(ret);
	bytes_put_raw(ret, record.data.items, record.data.count);
	return ret->failed ? -ENOMEM : 0;
}

/* A directory that is deleted and made again often gets the same inode, but is born later. */
static uint64_t directory_identity(const char *path)
{
	struct statx it;

	if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &it) < 0)
		return 0;
	return it.stx_ino ^ ((uint64_t)it.stx_btime.tv_sec * NS_PER_SEC + it.stx_btime.tv_nsec);
}

void spool_init(struct spool *spool, const struct config *config)
{
	snprintf(spool->path, sizeof(spool->path), "%s.spool", config->socket);
	spool->owner = directory_identity(config->state_dir);
	spool->fd = -1;
	spool->bytes = 0;
}

/* Others may be able to write to the directory, so a file that is there is never used. */
static int create_file(struct spool *spool)
{
	spool_clear(spool);
	spool->fd = open(spool->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
	return spool->fd < 0 ? -errno : 0;
}

int spool_add(struct spool *spool, const struct bytes *packed)
{
	__cleanup(blob_codec_free) struct blob_codec codec = { 0 };
	__cleanup(bytes_free) struct bytes added = { 0 };
	int r = spool->fd < 0 ? create_file(spool) : 0;
	struct stat file;

	if (r < 0)
		return r;
	/* The file may have been removed, or may end in a part of a record. */
	if (fstat(spool->fd, &file) < 0 || !file.st_nlink || (uint64_t)file.st_size != spool->bytes)
		return -ESTALE;
	if (!spool->bytes)
		r = put_preamble(&codec, &added, spool->owner);
	bytes_put_sized(&added, packed);
	if (r == 0)
		r = added.failed ? -ENOMEM
				 : fd_write_all(spool->fd, added.data.items, added.data.count);
	if (r == 0)
		spool->bytes += added.data.count;
	return r;
}

int spool_replace(struct spool *spool, const struct bytes *const *packed, size_t count)
{
	struct spool next = { .owner = spool->owner, .fd = -1 };
	int r;

	if ((size_t)snprintf(next.path, sizeof(next.path), "%s.new", spool->path) >=
	    sizeof(next.path))
		return -ENAMETOOLONG;
	r = create_file(&next);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = spool_add(&next, packed[i]);
	if (r == 0 && rename(next.path, spool->path) < 0)
		r = -errno;
	if (r < 0) {
		spool_clear(&next);
		return r;
	}
	spool_close(spool);
	spool->fd = next.fd;
	spool->bytes = next.bytes;
	return 0;
}

void spool_close(struct spool *spool)
{
	closep(&spool->fd);
	spool->fd = -1;
	spool->bytes = 0;
}

void spool_clear(struct spool *spool)
{
	unlink(spool->path);
	spool_close(spool);
}

struct parser {
	struct blob_codec codec;
	const struct store_format *format;
	table_mask tables; /* Those to read. */
	struct bytes plain[HALF_COUNT];
	VEC(uint32_t) objects, frames; /* The new ids, by those in the file. */
};

static void parser_free(struct parser *parser)
{
	blob_codec_free(&parser->codec);
	for (int half = 0; half < HALF_COUNT; half++)
		bytes_free(&parser->plain[half]);
	vec_free(&parser->objects);
	vec_free(&parser->frames);
}

/* Expands the record's next blob. An empty one leaves `ret` empty. */
static int get_blob(struct parser *parser, struct cursor *record, struct bytes *ret)
{
	struct cursor blob = cursor_get_sized(record);

	ret->data.count = 0;
	if (record->failed || blob.at == blob.end)
		return record->failed ? -EBADMSG : 0;
	return blob_expand(&parser->codec, blob.at, (size_t)(blob.end - blob.at), ret);
}

/* Sets no format if the file is another store's. */
static int get_preamble(struct parser *parser, struct cursor *record, uint64_t owner,
			struct store_format **ret)
{
	int r = get_blob(parser, record, parser->plain);
	struct cursor header = cursor_over(parser->plain);
	__autofree char *description = NULL;

	if (r < 0 || cursor_get(&header) != owner || header.failed)
		return r;
	description = strndup((const char *)header.at, (size_t)(header.end - header.at));
	if (!description)
		return -ENOMEM;
	return store_format_parse(store_format_id(description, strlen(description)), description,
				  ret);
}

static uint32_t get_text(struct cursor *cursor, struct dict *dict)
{
	size_t length;
	const char *text = cursor_get_text(cursor, &length);

	return dict_add_field(dict, text, length);
}

static int get_dictionary(struct parser *parser, struct cursor *head, struct dict *dict)
{
	int r = 0;

	parser->objects.count = parser->frames.count = 0;
	for (size_t left = cursor_get_count(head, 7); r == 0 && left; left--) {
		struct object it = { .kind = cursor_get_below(head, OBJECT_SOURCE + 1) };
		uint32_t *const strings[] = { &it.key,	    &it.name,	 &it.path,
					      &it.build_id, &it.problem, &it.runtime };

		for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
			*strings[i] = get_text(head, dict);
		r = vec_push(&parser->objects, dict_add_object(dict, &it));
	}
	for (size_t left = cursor_get_count(head, 4); r == 0 && left; left--) {
		size_t object = cursor_get_below(head, parser->objects.count);
		struct frame it = { 0 };

		if (head->failed)
			break;
		it.object = parser->objects.items[object];
		it.symbol = get_text(head, dict);
		it.offset = cursor_get(head);
		it.start = it.offset - cursor_get_signed(head);
		r = vec_push(&parser->frames, dict_add_named_frame(dict, it));
	}
	return head->failed ? -EBADMSG : r;
}

static int64_t frame_of(void *data, const struct stored_frame *stored)
{
	const struct parser *parser = data;

	if (stored->function >= parser->frames.count)
		return -EBADMSG;
	return parser->frames.items[stored->function];
}

/* `kind` is negative for a table of another build. */
static int get_table(struct parser *parser, struct cursor *record, int kind,
		     struct interval *interval)
{
	const struct unpacker unpacker = { .codec = &parser->codec,
					   .detail = DETAIL_OFFSETS,
					   .frame_of = frame_of,
					   .data = parser };
	struct table table;
	int r = 0;

	if (kind < 0 || !(parser->tables & TABLE_BIT(kind))) {
		for (int half = 0; half < HALF_COUNT; half++)
			cursor_get_sized(record);
		return record->failed ? -EBADMSG : 0;
	}
	for (int half = 0; r == 0 && half < HALF_COUNT; half++)
		r = get_blob(parser, record, &parser->plain[half]);
	if (r < 0 || !parser->plain[HALF_FLAT].data.count)
		return r;
	table = table_empty(kind, interval->dict);
	table.start_ns = interval->start_ns;
	r = table_unpack(&table, &unpacker, parser->format, parser->plain);
	table_lend(&table, interval);
	if (kind == TABLE_MACHINE) /* Its one row was copied. */
		table_release(&table);
	return r;
}

static int get_interval(struct parser *parser, struct cursor *record, struct interval *interval)
{
	int r = get_blob(parser, record, parser->plain);
	struct cursor head = cursor_over(parser->plain);

	if (r < 0)
		return r;
	interval->start_ns = (int64_t)cursor_get_below(&head, STORE_MAX_TIME);
	interval->end_ns = (int64_t)cursor_get_below(&head, STORE_MAX_TIME);
	interval->duration_ns = cursor_get_below(&head, STORE_MAX_TIME);
	r = get_dictionary(parser, &head, interval->dict);
	vec_foreach(table, &parser->format->tables)
		if (r == 0)
			r = get_table(parser, record, table->kind, interval);
	return interval->dict->failed ? -ENOMEM : r;
}

int spool_unpack(const struct bytes *packed, const struct store_format *format, table_mask tables,
		 struct interval **ret)
{
	__cleanup(parser_free) struct parser parser = { .format = format, .tables = tables };
	__cleanup(interval_freep) struct interval *interval = interval_new();
	struct cursor record = cursor_over(packed);
	int r = interval ? get_interval(&parser, &record, interval) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(interval);
	return r;
}

int spool_parse(const void *bytes, size_t size, uint64_t owner, spool_take_fn take, void *data)
{
	__cleanup(parser_free) struct parser parser = { .codec.budget = 4 * SPOOL_MAX_BYTES,
							.tables = ALL_TABLES };
	__cleanup(store_format_freep) struct store_format *format = NULL;
	struct cursor file = { bytes, .end = (const uint8_t *)bytes + size };
	struct cursor record = cursor_get_sized(&file);
	int r = file.failed ? 0 : get_preamble(&parser, &record, owner, &format);

	parser.format = format;
	while (r == 0 && format) {
		__cleanup(interval_freep) struct interval *interval = NULL;

		record = cursor_get_sized(&file);
		if (file.failed)
			break;
		interval = interval_new();
		r = interval ? get_interval(&parser, &record, interval) : -ENOMEM;
		if (r == 0)
			r = take(data, interval);
		if (r == 0)
			interval = NULL;
	}
	return r;
}

int spool_recover(const struct spool *spool, spool_take_fn take, void *data)
{
	__autoclose int fd = open(spool->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	__autofree char *bytes = NULL;
	struct stat file;
	size_t size;
	int r;

	if (fd < 0 || fstat(fd, &file) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (!S_ISREG(file.st_mode) || file.st_uid != geteuid())
		return -EPERM;
	r = fd_read_all(fd, SPOOL_MAX_BYTES, &bytes, &size);
	return r < 0 ? r : spool_parse(bytes, size, spool->owner, take, data);
}
