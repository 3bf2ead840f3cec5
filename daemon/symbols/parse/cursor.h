/* Reads untrusted little-endian bytes. Past the end it gives zeros and sets `failed`. */
#pragma once

#include "daemon/symbols/parse/elf.h"
#include "lib/varint.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_at(const struct elf_bytes *bytes, uint64_t offset)
{
	if (offset >= bytes->size)
		return (struct cursor){ .failed = true };
	return (struct cursor){ bytes->start + offset, .end = bytes->start + bytes->size };
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
	return !cursor->failed && cursor->at != cursor->end;
}

/* Moves past `size` bytes, and returns a cursor over them alone. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (cursor->failed || size > (size_t)(cursor->end - start))
		return *cursor = (struct cursor){ .failed = true };
	cursor->at += size;
	return (struct cursor){ start, .end = cursor->at };
}

static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	struct cursor part = cursor_take(cursor, size);
	uint64_t value = 0;

	if (!part.failed)
		memcpy(&value, part.at, size);
	return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	return (uint8_t)cursor_number(cursor, 1);
}

static inline uint64_t number_at(const struct elf_bytes *bytes, uint64_t offset, size_t size)
{
	struct cursor cursor = cursor_at(bytes, offset);

	return cursor_number(&cursor, size);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	uint64_t value;

	cursor->failed |= !varint_get(&cursor->at, cursor->end, &value);
	return value;
}

/* The number comes in two's complement, so that sums wrap harmlessly. */
static inline uint64_t cursor_sleb(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint64_t value = cursor_uleb(cursor);
	size_t bits = 7 * (size_t)(cursor->at - start);

	return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}
