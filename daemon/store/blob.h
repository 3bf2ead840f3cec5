/* What every blob is made of: varints and text, compressed as one zstd frame with a checksum. */
#pragma once

#include "lib/bytes.h"

/* The most that one blob may hold before compression, and one string in it. */
#define BLOB_MAX_BYTES (64 * MIB)
#define BLOB_MAX_TEXT (16 * KIB)

/* Appends the length and the text, which is cut off at BLOB_MAX_TEXT. */
void bytes_put_text(struct bytes *bytes, const char *text);
/* Appends the length and the bytes. */
void bytes_put_sized(struct bytes *to, const struct bytes *bytes);

/* Reads untrusted bytes. After a failure every read gives 0, so callers check once, at the end. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const struct bytes *bytes)
{
	const uint8_t *start = bytes->data.items;

	return (struct cursor){ .at = start, .end = start ? start + bytes->data.count : NULL };
}

static inline uint64_t cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->at = cursor->end;
	return 0;
}

static inline __attribute__((always_inline)) uint64_t cursor_get(struct cursor *cursor)
{
	uint64_t value;

	return varint_get(&cursor->at, cursor->end, &value) ? value : cursor_fail(cursor);
}

static inline uint64_t cursor_get_signed(struct cursor *cursor)
{
	return zigzag_decode(cursor_get(cursor));
}

static inline uint64_t cursor_get_below(struct cursor *cursor, uint64_t bound)
{
	uint64_t value = cursor_get(cursor);

	return value < bound ? value : cursor_fail(cursor);
}

/* The number of things that follow, each of which takes at least `size` bytes. */
static inline size_t cursor_get_count(struct cursor *cursor, size_t size)
{
	uint64_t count = cursor_get(cursor);

	return count <= (size_t)(cursor->end - cursor->at) / size ? count : cursor_fail(cursor);
}

/* Reads a length, and returns a cursor over that many bytes. */
struct cursor cursor_get_sized(struct cursor *cursor);
/* Passes over `count` numbers, and returns a cursor over them; a zeroed one if they are all 0. */
struct cursor cursor_get_column(struct cursor *cursor, size_t count);
/* The text is borrowed, and is not ended by a NUL. */
const char *cursor_get_text(struct cursor *cursor, size_t *ret_length);

/* A set of numbers of any size, stored as the varint that has those bits set. */
struct bitset {
	const uint8_t *bytes;
	size_t size;
};

struct bitset cursor_get_bitset(struct cursor *cursor);
/* The lowest member that is at least `from`, or -1. */
int bitset_next(struct bitset set, int from);

/* The state of zstd. A zeroed one is ready. */
struct blob_codec {
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *expander;
	/* Bytes unpacked so far. A budget other than 0 bounds what a hostile file can cost. */
	uint64_t spent, budget;
};

void blob_codec_free(struct blob_codec *codec);
/* Counts bytes as unpacked. -E2BIG once the budget is spent. */
int blob_charge(struct blob_codec *codec, uint64_t bytes);
/*
 * Both replace what `ret` holds. The data before each of the `cuts`, which are rising offsets, is
 * compressed with statistics of its own. -E2BIG past BLOB_MAX_BYTES, -EBADMSG for a damaged blob.
 */
int blob_compress(struct blob_codec *codec, const struct bytes *plain, const size_t *cuts,
		  size_t cut_count, struct bytes *ret);
int blob_expand(struct blob_codec *codec, const void *blob, size_t size, struct bytes *ret);
/* What a blob says that it expands to. 0 if it is empty or makes no sense. */
size_t blob_plain_size(const void *blob, size_t size);
