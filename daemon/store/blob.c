#include "daemon/store/blob.h"

#include <zstd.h>
#include <zstd_errors.h>

#define COMPRESSION_LEVEL 3
/* These two keep the compressor under a megabyte. */
#define WINDOW_LOG 17
#define TABLE_LOG 15

void bytes_put_text(struct bytes *bytes, const char *text)
{
	size_t length = strnlen(text, BLOB_MAX_TEXT);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	bytes_put(bytes, length);
	bytes_put_raw(bytes, text, length);
}

void bytes_put_sized(struct bytes *to, const struct bytes *bytes)
{
	bytes_put(to, bytes->data.count);
	bytes_put_raw(to, bytes->data.items, bytes->data.count);
	to->failed |= bytes->failed;
}

struct cursor cursor_get_sized(struct cursor *cursor)
{
	uint64_t size = cursor_get(cursor);
	const uint8_t *start = cursor->at;

	if (size > (size_t)(cursor->end - start))
		cursor_fail(cursor);
	else if (size)
		cursor->at += size;
	return (struct cursor){ start, cursor->at, cursor->failed };
}

struct cursor cursor_get_column(struct cursor *cursor, size_t count)
{
	const uint64_t ones = UINT64_MAX / 255;
	const uint8_t *start = cursor->at, *at = start;
	uint64_t any = 0, word;

	/* A number ends at each byte whose top bit is clear. The product adds those bits up. */
	for (; count >= sizeof(word) && (size_t)(cursor->end - at) >= sizeof(word);
	     at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		any |= word;
		count -= (~word >> 7 & ones) * ones >> 56;
	}
	for (; count && at != cursor->end; at++) {
		any |= *at;
		count -= *at < 0x80;
	}
	cursor->at = at;
	if (count)
		cursor_fail(cursor);
	return any ? (struct cursor){ start, at, cursor->failed } : (struct cursor){ 0 };
}

const char *cursor_get_text(struct cursor *cursor, size_t *ret_length)
{
	size_t length = cursor_get_count(cursor, 1);

	*ret_length = length <= BLOB_MAX_TEXT ? length : cursor_fail(cursor);
	if (!*ret_length)
		return "";
	cursor->at += length;
	return (const char *)cursor->at - length;
}

struct bitset cursor_get_bitset(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;

	while (cursor->at != cursor->end)
		if (*cursor->at++ < 0x80)
			return (struct bitset){ start, (size_t)(cursor->at - start) };
	return (struct bitset){ .size = cursor_fail(cursor) };
}

int bitset_next(struct bitset set, int from)
{
	for (int byte = from / 7, skip = from % 7; (size_t)byte < set.size; byte++, skip = 0) {
		unsigned int bits = (set.bytes[byte] & 0x7fU) >> skip << skip;

		if (bits)
			return 7 * byte + __builtin_ctz(bits);
	}
	return -1;
}

void blob_codec_free(struct blob_codec *codec)
{
	ZSTD_freeCCtx(TAKE(codec->compressor));
	ZSTD_freeDCtx(TAKE(codec->expander));
}

int blob_charge(struct blob_codec *codec, uint64_t bytes)
{
	codec->spent += bytes;
	return codec->budget && codec->spent > codec->budget ? -E2BIG : 0;
}

static ZSTD_CCtx *start_frame(struct blob_codec *codec, size_t size)
{
	ZSTD_CCtx *context = codec->compressor ?: ZSTD_createCCtx();

	if (!context)
		return NULL;
	codec->compressor = context;
	ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_LOG);
	ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, TABLE_LOG);
	ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, TABLE_LOG);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setPledgedSrcSize(context, size);
	return context;
}

static int compress_column(ZSTD_CCtx *context, ZSTD_inBuffer *in, ZSTD_EndDirective how,
			   struct bytes *ret)
{
	size_t left;

	do {
		ZSTD_outBuffer out;

		if (vec_reserve(&ret->data, (in->size - in->pos) / 4 + KIB) < 0)
			return -ENOMEM;
		out = (ZSTD_outBuffer){ ret->data.items, ret->data.capacity, ret->data.count };
		left = ZSTD_compressStream2(context, &out, in, how);
		if (ZSTD_isError(left))
			return -ENOMEM;
		ret->data.count = out.pos;
	} while (left);
	return 0;
}

int blob_compress(struct blob_codec *codec, const struct bytes *plain, const size_t *cuts,
		  size_t cut_count, struct bytes *ret)
{
	ZSTD_inBuffer in = { .src = plain->data.items };
	ZSTD_CCtx *context;
	int r = 0;

	if (plain->data.count > BLOB_MAX_BYTES)
		return -E2BIG;
	context = plain->failed ? NULL : start_frame(codec, plain->data.count);
	if (!context)
		return -ENOMEM;
	ret->data.count = 0;
	for (size_t i = 0; r == 0 && i <= cut_count; i++) {
		in.size = i < cut_count ? cuts[i] : plain->data.count;
		r = compress_column(context, &in, i < cut_count ? ZSTD_e_flush : ZSTD_e_end, ret);
	}
	return r;
}

size_t blob_plain_size(const void *blob, size_t size)
{
	unsigned long long promised = size ? ZSTD_getFrameContentSize(blob, size) : 0;

	/* zstd's codes for "unknown" and "error" are huge too. */
	return promised <= BLOB_MAX_BYTES ? (size_t)promised : 0;
}

int blob_expand(struct blob_codec *codec, const void *blob, size_t size, struct bytes *ret)
{
	size_t promised = blob_plain_size(blob, size), delivered;
	int r;

	if (!promised)
		return -EBADMSG;
	r = blob_charge(codec, promised + size);
	if (r < 0)
		return r;
	if (!codec->expander)
		codec->expander = ZSTD_createDCtx();
	ret->data.count = 0;
	if (!codec->expander || vec_reserve(&ret->data, promised) < 0)
		return -ENOMEM;
	delivered = ZSTD_decompressDCtx(codec->expander, ret->data.items, promised, blob, size);
	if (ZSTD_getErrorCode(delivered) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	if (delivered != promised)
		return -EBADMSG;
	ret->data.count = delivered;
	return 0;
}
