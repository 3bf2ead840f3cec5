/* Writes protocol buffer fields. */
#include "cli/export/protobuf.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

static void append(struct protobuf *message, const void *data, size_t size)
{
	if (vec_reserve(&message->bytes, size) < 0) {
		message->failed = true;
	} else if (size) {
		memcpy(message->bytes.items + message->bytes.count, data, size);
		message->bytes.count += size;
	}
}

void protobuf_varint(struct protobuf *message, uint64_t value)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = (uint8_t)value | 0x80;
	bytes[size++] = (uint8_t)value;
	append(message, bytes, size);
}

void protobuf_number(struct protobuf *message, uint32_t field, uint64_t value)
{
	if (!value)
		return;
	protobuf_varint(message, field << 3 | WIRE_VARINT);
	protobuf_varint(message, value);
}

void protobuf_bytes(struct protobuf *message, uint32_t field, const void *data, size_t size)
{
	protobuf_varint(message, field << 3 | WIRE_BYTES);
	protobuf_varint(message, size);
	append(message, data, size);
}

void protobuf_nest(struct protobuf *message, uint32_t field, struct protobuf *inner)
{
	protobuf_bytes(message, field, inner->bytes.items, inner->bytes.count);
	message->failed |= inner->failed;
	inner->bytes.count = 0;
}

void protobuf_free(struct protobuf *message)
{
	vec_free(&message->bytes);
}
