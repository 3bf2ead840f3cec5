/* Writes protocol buffer fields. */
#include "cli/export/protobuf.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

void protobuf_number(struct bytes *message, uint32_t field, uint64_t value)
{
	if (!value)
		return;
	bytes_put(message, field << 3 | WIRE_VARINT);
	bytes_put(message, value);
}

void protobuf_bytes(struct bytes *message, uint32_t field, const void *data, size_t size)
{
	bytes_put(message, field << 3 | WIRE_BYTES);
	bytes_put(message, size);
	bytes_put_raw(message, data, size);
}

void protobuf_nest(struct bytes *message, uint32_t field, struct bytes *inner)
{
	protobuf_bytes(message, field, inner->data.items, inner->data.count);
	message->failed |= inner->failed;
	inner->data.count = 0;
}
