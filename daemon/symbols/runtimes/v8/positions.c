#include "daemon/symbols/runtimes/v8/positions.h"

#define BYTECODE_LENGTH 8
#define BYTECODE_LENGTH_MAX MIB
/* The first two bytecodes are prefixes that widen the next one's operands. */
#define PREFIXES 2

#define POSITION_IS_EXTERNAL 1
#define POSITION_SOURCE_BITS 30
#define POSITION_INLINING_BITS 16

uint64_t v8_next_number(struct v8_numbers *numbers)
{
	uint64_t value = 0;

	for (unsigned shift = 0; numbers->at < numbers->end && shift < 64; shift += 7) {
		value |= (uint64_t)(*numbers->at & 0x7f) << shift;
		if (!(*numbers->at++ & 0x80))
			break;
	}
	return value;
}

struct v8_position v8_unpack_position(uint64_t packed)
{
	uint64_t in_source = packed >> 1 & ((1 << POSITION_SOURCE_BITS) - 1);
	uint64_t inlining =
		packed >> (1 + POSITION_SOURCE_BITS) & ((1 << POSITION_INLINING_BITS) - 1);

	return (struct v8_position){ packed & POSITION_IS_EXTERNAL ? -1 : (int32_t)in_source - 1,
				     (int32_t)inlining - 1 };
}

/* Each entry is two differences from the one before: of the offset, and of the packed position. */
struct v8_position v8_position_at(const struct v8_heap *heap, uint64_t table, uint64_t offset)
{
	size_t size = 0;
	__autofree uint8_t *bytes = v8_copy_bytes(heap, table, &size);
	struct v8_numbers numbers = { bytes, bytes ? bytes + size : NULL };
	int64_t at = -1; /* Where a function checks its stack, before its first bytecode. */
	uint64_t packed = 0;

	while (numbers.at != numbers.end) {
		uint64_t change;

		at += (uint32_t)v8_next_number(&numbers) >> heap->objects->position_flag_bits;
		if (at > (int64_t)offset)
			break;
		change = v8_next_number(&numbers);
		packed += change >> 1 ^ -(change & 1);
	}
	return v8_unpack_position(packed);
}

/* The table has the size of the code's prologue, and then that of the code for each bytecode. */
int64_t v8_baseline_bytecode_offset(const struct v8_heap *heap, uint64_t table, uint64_t bytecode,
				    uint64_t code_offset)
{
	size_t size = 0, length = (uint32_t)v8_integer(heap, bytecode, BYTECODE_LENGTH);
	__autofree uint8_t *bytes = v8_copy_bytes(heap, table, &size);
	__autofree uint8_t *program =
		target_copy(heap->target, bytecode - V8_TAG + heap->objects->bytecode_start, length,
			    BYTECODE_LENGTH_MAX);
	struct v8_numbers numbers = { bytes, bytes ? bytes + size : NULL };
	uint64_t end = v8_next_number(&numbers);

	if (!program || code_offset < end)
		return -1;
	for (size_t at = 0; at < length && numbers.at != numbers.end;) {
		size_t scale = program[at] < PREFIXES && at + 1 < length ? program[at] + 1 : 0;
		size_t step = heap->objects->bytecode_sizes[scale][program[at + (scale > 0)]];

		if (!step)
			break;
		end += v8_next_number(&numbers);
		if (code_offset < end)
			return (int64_t)at;
		at += step + (scale > 0);
	}
	return -1;
}
