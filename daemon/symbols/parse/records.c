#include "daemon/symbols/parse/records.h"

#include "daemon/symbols/table.h"
#include "lib/file.h"

#define NUMBERS_SIZE offsetof(struct record, name)

static void put_string(struct bytes *out, const char *text)
{
	bytes_put_raw(out, text, strnlen(text, SYMBOL_NAME_MAX - 1));
	bytes_put_raw(out, "", 1);
}

void record_put(struct bytes *out, const struct record *record)
{
	bytes_put_raw(out, record, NUMBERS_SIZE);
	put_string(out, record->name ?: "");
	put_string(out, record->file ?: "");
}

int records_write(const struct bytes *out, int fd)
{
	return out->failed ? -ENOMEM : fd_write_all(fd, out->data.items, out->data.count);
}

static const char *get_string(const char **at, const char *end)
{
	const char *text = *at, *nul = memchr(text, 0, MIN(end - text, SYMBOL_NAME_MAX));

	*at = nul ? nul + 1 : end;
	return nul ? text : NULL;
}

int records_read(int fd, size_t limit, struct records *ret)
{
	size_t size;
	int r = fd_read_all(fd, limit, &ret->text, &size);

	for (const char *at = ret->text;
	     r == 0 && (size_t)(at - ret->text) + NUMBERS_SIZE < size;) {
		struct record record;

		memcpy(&record, at, NUMBERS_SIZE);
		at += NUMBERS_SIZE;
		record.name = get_string(&at, ret->text + size);
		record.file = get_string(&at, ret->text + size);
		if (!record.file)
			break;
		r = vec_push(&ret->list, record);
	}
	return r;
}

void records_free(struct records *records)
{
	vec_free(&records->list);
	free(TAKE(records->text));
}
