/* Any spool gives intervals whose every stack and frame can be read. */
#include <assert.h>

#include "daemon/store/format.h"
#include "daemon/store/pack.h"
#include "daemon/store/spool.h"

#define OWNER 0

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint32_t check_stack(void *data, uint32_t stack)
{
	const struct dict *dict = data;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth; i++)
		assert(frames[i] < dict->frames.count &&
		       dict_frame(dict, frames[i])->object < dict->objects.count);
	return stack;
}

static int check(void *data, struct interval *interval)
{
	interval_replace_stacks(interval, check_stack, interval->dict);
	interval_free(interval);
	return 0;
}

/* Appends a record of one blob and so many empty ones. */
static void put_record(struct bytes *file, const struct bytes *plain, size_t empty)
{
	__cleanup(blob_codec_free) struct blob_codec codec = { 0 };
	__cleanup(bytes_free) struct bytes blob = { 0 };
	__cleanup(bytes_free) struct bytes record = { 0 };

	blob_compress(&codec, plain, NULL, 0, &blob);
	bytes_put(&record, blob.data.count);
	bytes_put_raw(&record, blob.data.items, blob.data.count);
	while (empty--)
		bytes_put(&record, 0);
	bytes_put(file, record.data.count);
	bytes_put_raw(file, record.data.items, record.data.count);
}

/* No mutation gets past a blob's checksum, so the input also stands for the content of one. */
static void parse_as_frames(const uint8_t *data, size_t size)
{
	__autofree char *description = store_format_describe();
	__cleanup(bytes_free) struct bytes plain = { 0 };
	__cleanup(bytes_free) struct bytes file = { 0 };

	bytes_put(&plain, OWNER);
	bytes_put_raw(&plain, description, strlen(description));
	put_record(&file, &plain, 0);
	plain.data.count = 0;
	bytes_put_raw(&plain, data, size);
	put_record(&file, &plain, (size_t)TABLE_COUNT * HALF_COUNT);
	spool_parse(file.data.items, file.data.count, OWNER, check, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	spool_parse(data, size, OWNER, check, NULL);
	parse_as_frames(data, size);
	return 0;
}
