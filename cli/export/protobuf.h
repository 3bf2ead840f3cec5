/* Just enough of the protocol buffer encoding to write messages of numbers and bytes. */
#pragma once

#include "lib/bytes.h"

/* Zero is the default, and is left out. The items of a packed list are added by bytes_put(). */
void protobuf_number(struct bytes *message, uint32_t field, uint64_t value);
void protobuf_bytes(struct bytes *message, uint32_t field, const void *data, size_t size);
/* Adds a message or a packed list as a field, and empties it for its next use. */
void protobuf_nest(struct bytes *message, uint32_t field, struct bytes *inner);
