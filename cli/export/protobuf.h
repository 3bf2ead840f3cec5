/* Just enough of the protocol buffer encoding to write messages of numbers and bytes. */
#pragma once

#include "lib/vec.h"

/* A zeroed one is empty. Adding never fails: running out of memory sets `failed`. */
struct protobuf {
	VEC(uint8_t) bytes;
	bool failed;
};

/* A bare number, as the items of a packed field are. */
void protobuf_varint(struct protobuf *message, uint64_t value);
/* Zero is the default, and is left out. */
void protobuf_number(struct protobuf *message, uint32_t field, uint64_t value);
void protobuf_bytes(struct protobuf *message, uint32_t field, const void *data, size_t size);
/* Adds a message or a packed list as a field, and empties it for its next use. */
void protobuf_nest(struct protobuf *message, uint32_t field, struct protobuf *inner);
void protobuf_free(struct protobuf *message);
