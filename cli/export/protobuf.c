#include "cli/export/protobuf.h"

#define ZLIB_CONST
#include <endian.h>
#include <zlib.h>

#define GZIP_WRAPPER 16 /* Added to zlib's window bits. */
#define MEMORY_LEVEL 8

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
};

void protobuf_chosen_number(struct bytes *message, uint32_t field, uint64_t value)
{
	bytes_put(message, field << 3 | WIRE_VARINT);
	bytes_put(message, value);
}

void protobuf_number(struct bytes *message, uint32_t field, uint64_t value)
{
	if (value)
		protobuf_chosen_number(message, field, value);
}

void protobuf_fixed64(struct bytes *message, uint32_t field, uint64_t value)
{
	bytes_put(message, field << 3 | WIRE_FIXED64);
	bytes_put_raw(message, &(uint64_t){ htole64(value) }, sizeof(value));
}

void protobuf_bytes(struct bytes *message, uint32_t field, const void *data, size_t size)
{
	bytes_put(message, field << 3 | WIRE_BYTES);
	bytes_put(message, size);
	bytes_put_raw(message, data, size);
}

void protobuf_text(struct bytes *message, uint32_t field, const char *text)
{
	protobuf_bytes(message, field, text, strlen(text));
}

void protobuf_nest(struct bytes *message, uint32_t field, struct bytes *inner)
{
	protobuf_bytes(message, field, inner->data.items, inner->data.count);
	message->failed |= inner->failed;
	inner->data.count = 0;
}

int protobuf_write_gzip(const struct bytes *message, FILE *stream)
{
	z_stream z = { .next_in = message->data.items, .avail_in = (uInt)message->data.count };
	uint8_t chunk[16 * KIB];
	int r;

	if (message->data.count > INT32_MAX)
		return -EFBIG;
	if (deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
			 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	do {
		z.next_out = chunk;
		z.avail_out = sizeof(chunk);
		r = deflate(&z, Z_FINISH);
		fwrite(chunk, 1, sizeof(chunk) - z.avail_out, stream);
	} while (r == Z_OK);
	deflateEnd(&z);
	return r == Z_STREAM_END ? 0 : -EIO;
}

struct protobuf_field protobuf_find(struct protobuf_field message, uint32_t field)
{
	const uint8_t *at = message.bytes, *end = at ? at + message.size : NULL;
	uint64_t key, value;

	while (varint_get(&at, end, &key) && varint_get(&at, end, &value)) {
		struct protobuf_field found = { .number = value };

		if ((key & 7) == WIRE_BYTES) {
			found = (struct protobuf_field){ .bytes = at,
							 .size = MIN(value, (size_t)(end - at)) };
			at += found.size;
		} else if ((key & 7) != WIRE_VARINT) {
			break;
		}
		if (key >> 3 == field)
			return found;
	}
	return (struct protobuf_field){ 0 };
}
