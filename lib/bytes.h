/*
 * A growing buffer of bytes. A zeroed one is empty. Running out of memory sets `failed`, so callers
 * check once, at the end.
 */
#pragma once

#include "lib/varint.h"
#include "lib/vec.h"

struct bytes {
	VEC(uint8_t) data;
	bool failed;
};

static inline void bytes_free(struct bytes *bytes)
{
	vec_free(&bytes->data);
	bytes->failed = false;
}

static inline void bytes_put_raw(struct bytes *bytes, const void *data, size_t size)
{
	if (vec_reserve(&bytes->data, size) < 0) {
		bytes->failed = true;
	} else if (size) {
		memcpy(bytes->data.items + bytes->data.count, data, size);
		bytes->data.count += size;
	}
}

/* Appends a varint. */
static inline void bytes_put(struct bytes *bytes, uint64_t value)
{
	if (vec_reserve(&bytes->data, VARINT_MAX_BYTES) < 0)
		bytes->failed = true;
	else
		bytes->data.count =
			(size_t)(varint_put(bytes->data.items + bytes->data.count, value) -
				 bytes->data.items);
}

static inline void bytes_put_signed(struct bytes *bytes, uint64_t difference)
{
	bytes_put(bytes, zigzag_encode(difference));
}
