#include "daemon/store/db_file.h"

#include <fcntl.h>

#include "daemon/store/blob.h"
#include "lib/u64map.h"

#define PAGE_BYTES 4096
#define LOG_HEADER_BYTES 32
#define FRAME_HEADER_BYTES 24
/* A page of the pointer map has a type and a parent for each of the pages that follow it. */
#define MAP_ENTRIES (PAGE_BYTES / 5)
#define MAP_TYPE_BTREE 5
/* The bits of a b-tree page's first byte. A table without row ids is stored as an index. */
#define PAGE_INDEX 0x02
#define PAGE_TABLE 0x05
#define PAGE_LEAF 0x08
/* In place of a parent: the pointer map is damaged there, or the page is in no b-tree. */
#define PARENT_UNKNOWN 0
#define PARENT_NONE UINT32_MAX

struct db_file {
	int fd, log_fd;
	uint32_t page_count;
	struct u64map logged; /* By page: the offset of its newest copy in the log. */
	uint32_t *parents;    /* By page. */
	bool *queued;
	VEC(uint32_t)
	queue; /* Breadth first, so that the leaves come in the order of their keys. */
	size_t next, failures;
	struct bytes record;
};

static uint64_t get_big_endian(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	if (size > (size_t)(cursor->end - cursor->at))
		return cursor_fail(cursor);
	while (size--)
		value = value << 8 | *cursor->at++;
	return value;
}

static uint32_t number_at(const uint8_t *at, size_t size)
{
	return (uint32_t)get_big_endian(&(struct cursor){ at, at + size, false }, size);
}

/* SQLite's own varint has the highest bits first, and eight bits in a ninth byte. */
static uint64_t get_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (int i = 0; i < 8; i++) {
		uint64_t byte = get_big_endian(cursor, 1);

		value = value << 7 | (byte & 0x7f);
		if (byte < 0x80)
			return value;
	}
	return value << 8 | get_big_endian(cursor, 1);
}

static bool read_page(const struct db_file *file, uint64_t number, uint8_t page[PAGE_BYTES])
{
	const uint64_t *logged = u64map_find(&file->logged, number);

	return number >= 1 && number <= file->page_count &&
	       pread(logged ? file->log_fd : file->fd, page, PAGE_BYTES,
		     (off_t)(logged ? *logged : (number - 1) * PAGE_BYTES)) == PAGE_BYTES;
}

/* A frame counts if it has the log's salt, and it or a later one ends a transaction. */
static int index_log(struct db_file *file)
{
	const off_t step = FRAME_HEADER_BYTES + PAGE_BYTES;
	uint8_t header[LOG_HEADER_BYTES], frame[FRAME_HEADER_BYTES];
	off_t committed = 0;

	if (pread(file->log_fd, header, sizeof(header), 0) != sizeof(header))
		return 0;
	for (off_t at = sizeof(header);
	     pread(file->log_fd, frame, sizeof(frame), at) == sizeof(frame) &&
	     memcmp(frame + 8, header + 16, 8) == 0;
	     at += step)
		committed = number_at(frame + 4, 4) ? at : committed;
	/* Each page beyond the end of the database is in the log. */
	file->page_count += (uint32_t)(committed / step) + 1;
	for (off_t at = sizeof(header);
	     at <= committed && pread(file->log_fd, frame, sizeof(frame), at) == sizeof(frame);
	     at += step)
		if (u64map_set(&file->logged, number_at(frame, 4), (uint64_t)at + sizeof(frame)) <
		    0)
			return -ENOMEM;
	return 0;
}

static void read_pointer_map(struct db_file *file, uint32_t map)
{
	uint32_t count = MIN(file->page_count - map, MAP_ENTRIES),
		 *parents = file->parents + map + 1;
	uint8_t page[PAGE_BYTES];
	bool sound = read_page(file, map, page);

	for (size_t i = 0; sound && i < count; i++) {
		uint8_t type = page[5 * i];

		sound = type <= MAP_TYPE_BTREE;
		if (type)
			parents[i] = type == MAP_TYPE_BTREE ? number_at(page + 5 * i + 1, 4)
							    : PARENT_NONE;
	}
	if (!sound)
		memset(parents, PARENT_UNKNOWN, count * sizeof(*parents));
}

int db_file_open(const char *path, struct db_file **ret)
{
	struct db_file *file = calloc(1, sizeof(*file));
	char log[PATH_MAX + 8];
	int r;

	if (!file)
		return -ENOMEM;
	snprintf(log, sizeof(log), "%s-wal", path);
	file->log_fd = open(log, O_RDONLY | O_CLOEXEC);
	file->fd = open(path, O_RDONLY | O_CLOEXEC);
	r = file->fd < 0 ? -errno : index_log(file);
	file->page_count += (uint32_t)(db_size(path, "") / PAGE_BYTES);
	file->parents = calloc(file->page_count + 1, sizeof(*file->parents));
	file->queued = calloc(file->page_count + 1, sizeof(*file->queued));
	if (r < 0 || !file->parents || !file->queued) {
		db_file_close(file);
		return r < 0 ? r : -ENOMEM;
	}
	for (uint32_t map = 2; map < file->page_count; map += MAP_ENTRIES + 1)
		read_pointer_map(file, map);
	*ret = file;
	return 0;
}

void db_file_close(struct db_file *file)
{
	if (!file)
		return;
	closep(&file->fd);
	closep(&file->log_fd);
	u64map_free(&file->logged);
	free(file->parents);
	free(file->queued);
	vec_free(&file->queue);
	bytes_free(&file->record);
	free(file);
}

int db_file_start(struct db_file *file, uint32_t root)
{
	memset(file->queued, 0, file->page_count + 1);
	file->queue.count = file->next = file->failures = 0;
	return vec_push(&file->queue, root);
}

static int queue_child(struct db_file *file, uint32_t parent, uint64_t child)
{
	if (!child || child > file->page_count || file->queued[child] ||
	    (file->parents[child] != parent && file->parents[child] != PARENT_UNKNOWN))
		return 0;
	file->queued[child] = true;
	return vec_push(&file->queue, (uint32_t)child);
}

/* Joins a cell's part of a record with the rest, which is in a chain of overflow pages. */
static bool gather_record(struct db_file *file, struct cursor *cell, uint64_t size, bool is_table)
{
	const uint64_t most = is_table ? PAGE_BYTES - 35 : (PAGE_BYTES - 12) * 64 / 255 - 23;
	const uint64_t least = (PAGE_BYTES - 12) * 32 / 255 - 23;
	uint64_t local = size <= most ? size : least + (size - least) % (PAGE_BYTES - 4);
	uint8_t page[PAGE_BYTES];

	local = local <= most ? local : least;
	file->record.data.count = 0;
	if (cell->failed || size > BLOB_MAX_BYTES || local > (size_t)(cell->end - cell->at))
		return false;
	bytes_put_raw(&file->record, cell->at, local);
	cell->at += local;
	for (uint64_t next = get_big_endian(cell, 4), left = size - local; left; left -= local) {
		if (!read_page(file, next, page))
			return false;
		local = MIN(left, PAGE_BYTES - 4);
		bytes_put_raw(&file->record, page + 4, local);
		next = number_at(page, 4);
	}
	return true;
}

/* Takes one value, of a "serial type", from the body of a record. */
static struct db_value get_value(struct cursor *body, uint64_t type)
{
	static const uint8_t integer_sizes[] = { 0, 1, 2, 3, 4, 6, 8 };
	const uint8_t *start = body->at;

	if (type >= 12 && (type - 12) / 2 <= (size_t)(body->end - start)) {
		body->at += (type - 12) / 2;
		return (struct db_value){ type % 2 ? SQLITE_TEXT : SQLITE_BLOB, body->at - start,
					  start };
	}
	if (type >= 1 && type < ARRAY_SIZE(integer_sizes)) {
		int spare = 64 - 8 * integer_sizes[type];

		return DB_INT((int64_t)(get_big_endian(body, integer_sizes[type]) << spare) >>
			      spare);
	}
	if (type == 8 || type == 9)
		return DB_INT(type - 8);
	return (struct db_value){ SQLITE_NULL, type ? (int64_t)cursor_fail(body) : 0, NULL };
}

/* Returns the number of columns, or 0 if the cell is damaged. */
static size_t get_row(struct db_file *file, struct cursor *cell, bool is_table,
		      struct db_value *row)
{
	uint64_t size = get_varint(cell), id = is_table ? get_varint(cell) : 0, header_size;
	struct cursor types, body;
	size_t count = 0;

	if (!gather_record(file, cell, size, is_table) || file->record.failed)
		return 0;
	body = types = cursor_over(&file->record);
	header_size = get_varint(&types);
	if (header_size > size || types.failed || header_size < (size_t)(types.at - body.at))
		return 0;
	types.end = body.at += header_size;
	while (types.at != types.end && count < DB_FILE_MAX_COLUMNS)
		row[count++] = get_value(&body, get_varint(&types));
	if (is_table)
		row[0] = DB_INT(id);
	return types.at == types.end && !types.failed && body.at == body.end && !body.failed ? count
											     : 0;
}

int64_t db_file_read(struct db_file *file, db_row_fn each, void *data)
{
	uint32_t number = file->next < file->queue.count ? file->queue.items[file->next++] : 0;
	uint8_t page[PAGE_BYTES] = { 0 };
	bool readable = read_page(file, number, page), is_leaf = page[0] & PAGE_LEAF;
	bool is_table = (page[0] & ~PAGE_LEAF) == PAGE_TABLE;
	size_t cells = number_at(page + 3, 2);
	int64_t bytes = PAGE_BYTES;
	int r = 0;

	if (!number)
		return 0;
	if (!readable || !(is_table || (page[0] & ~PAGE_LEAF) == PAGE_INDEX) ||
	    cells > PAGE_BYTES / 4) {
		file->failures++;
		cells = 0;
		is_leaf = false;
	}
	for (size_t i = 0; r >= 0 && i < cells; i++) {
		size_t offset = number_at(page + (is_leaf ? 8 : 12) + 2 * i, 2);
		struct cursor cell = { page + MIN(offset, PAGE_BYTES), page + PAGE_BYTES, false };
		struct db_value row[DB_FILE_MAX_COLUMNS + 1] = { 0 };
		size_t columns;

		r = is_leaf ? 0 : queue_child(file, number, get_big_endian(&cell, 4));
		if (r < 0 || (is_table && !is_leaf))
			continue;
		columns = get_row(file, &cell, is_table, row);
		bytes += (int64_t)file->record.data.count;
		file->failures += !columns;
		r = columns ? each(data, row, columns) : 0;
	}
	if (r >= 0 && cells && !is_leaf)
		r = queue_child(file, number, number_at(page + 8, 4));
	/* The pointer map knows the children that a damaged page no longer names. */
	for (uint32_t child = 1; r >= 0 && !is_leaf && child <= file->page_count; child++)
		if (file->parents[child] == number)
			r = queue_child(file, number, child);
	return r < 0 ? r : file->record.failed ? -ENOMEM : bytes;
}

size_t db_file_failures(const struct db_file *file)
{
	return file->failures;
}
