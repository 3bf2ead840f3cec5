#include "daemon/symbols/runtimes/v8/heap.h"

#define ARRAY_LENGTH 8
#define ARRAY_DATA 16
#define BYTES_MAX (4 * MIB)
#define ODDBALL_TYPE 131 /* undefined and the like */

#define STRING_LENGTH 12
#define STRING_FIRST 16
#define STRING_SECOND 24
#define STRING_DEPTH_MAX 64

/* The bits of a string's type. */
#define STRING_SHAPE_MASK 7
#define STRING_ONE_BYTE 8
#define STRING_UNCACHED 16
enum {
	SEQUENTIAL,
	CONCATENATED,
	EXTERNAL,
	SLICED,
	THIN = 5
};

int v8_type(const struct v8_heap *heap, uint64_t word)
{
	uint64_t map = v8_is_object(word) ? v8_field(heap, word, 0) : 0;

	if (!v8_is_object(map))
		return -1;
	return TARGET_GET(uint16_t, heap->target, map - V8_TAG + V8_MAP_TYPE);
}

uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index)
{
	if (index >= 0 && index < v8_integer(heap, array, ARRAY_LENGTH))
		return v8_field(heap, array, ARRAY_DATA + sizeof(uint64_t) * (uint64_t)index);
	heap->target->failed = true;
	return 0;
}

uint8_t *v8_copy_bytes(const struct v8_heap *heap, uint64_t array, size_t *ret_size)
{
	int type = v8_type(heap, array);

	if (type < V8_FIRST_NON_STRING_TYPE || type == ODDBALL_TYPE)
		return NULL;
	*ret_size = (uint32_t)v8_integer(heap, array, ARRAY_LENGTH);
	return target_copy(heap->target, array - V8_TAG + ARRAY_DATA, *ret_size, BYTES_MAX);
}

static int string_type(const struct v8_heap *heap, uint64_t word)
{
	int type = v8_type(heap, word);

	return type < V8_FIRST_NON_STRING_TYPE ? type : -1;
}

static uint32_t string_length(const struct v8_heap *heap, uint64_t string)
{
	return TARGET_GET(uint32_t, heap->target, string - V8_TAG + STRING_LENGTH);
}

bool v8_string_text(const struct v8_heap *heap, uint64_t string, struct v8_text *ret)
{
	int type = string_type(heap, string);
	uint32_t length = type < 0 ? 0 : string_length(heap, string);
	uint64_t skipped = 0;

	for (int depth = 0; type >= 0 && depth < STRING_DEPTH_MAX; depth++) {
		uint32_t width = type & STRING_ONE_BYTE ? 1 : 2;
		int shape = type & STRING_SHAPE_MASK;

		if (skipped + length > string_length(heap, string) ||
		    (shape == EXTERNAL && type & STRING_UNCACHED))
			return false;
		if (shape == SEQUENTIAL || shape == EXTERNAL) {
			uint64_t start = shape == EXTERNAL ? v8_field(heap, string, STRING_SECOND)
							   : string - V8_TAG + STRING_FIRST;

			*ret = (struct v8_text){ start + skipped * width, length, width };
			return true;
		}
		if (shape == SLICED)
			skipped += (uint32_t)v8_integer(heap, string, STRING_SECOND);
		/* A concatenation that has been flattened has all of its text in the first half. */
		string = v8_field(heap, string, STRING_FIRST);
		type = string_type(heap, string);
	}
	return false;
}

void v8_append_string(const struct v8_heap *heap, uint64_t string, char *text, size_t size)
{
	uint64_t pieces[STRING_DEPTH_MAX] = { string };

	for (size_t count = 1; count && !heap->target->failed;) {
		int type = string_type(heap, string = pieces[--count]);
		struct v8_text piece;

		if (type < 0)
			continue;
		if ((type & STRING_SHAPE_MASK) == CONCATENATED && count + 2 <= ARRAY_SIZE(pieces)) {
			pieces[count++] = v8_field(heap, string, STRING_SECOND);
			pieces[count++] = v8_field(heap, string, STRING_FIRST);
		} else if (v8_string_text(heap, string, &piece)) {
			target_append_characters(heap->target, piece.address, piece.length,
						 piece.width, text, size);
		} else {
			heap->target->failed = true;
		}
	}
}
