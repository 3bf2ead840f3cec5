/* Just enough of the protocol buffer encoding for messages of numbers and bytes. */
#pragma once

#include "lib/bytes.h"

/* Zero is the default, and is left out. The items of a packed list are added by bytes_put(). */
void protobuf_number(struct bytes *message, uint32_t field, uint64_t value);
/* For a member of a oneof, which is there even if it is zero. */
void protobuf_chosen_number(struct bytes *message, uint32_t field, uint64_t value);
void protobuf_fixed64(struct bytes *message, uint32_t field, uint64_t value);
void protobuf_text(struct bytes *message, uint32_t field, const char *text);
void protobuf_bytes(struct bytes *message, uint32_t field, const void *data, size_t size);
/* Adds a message or a packed list as a field, and empties it for its next use. */
void protobuf_nest(struct bytes *message, uint32_t field, struct bytes *inner);
int protobuf_write_gzip(const struct bytes *message, FILE *stream);

/* A field that was read: a number, or bytes, which may be a message. Zeroed if it is missing. */
struct protobuf_field {
	uint64_t number;
	const uint8_t *bytes;
	size_t size;
};

/* The message is untrusted, and may have been cut short; its last field then is too. */
struct protobuf_field protobuf_find(struct protobuf_field message, uint32_t field);
