#include "daemon/symbols/runtimes/v8/maglev.h"

#include "daemon/symbols/runtimes/v8/positions.h"

#define SAFEPOINTS_BYTES_MAX MIB

/* The deoptimization data starts with the translations, and ends with three words for each exit. */
#define DATA_TRANSLATIONS 0
#define DATA_EXIT_TRANSLATION(exit) (13 + 3 * (exit))

/* A translation is a list of operations. The first two kinds start a frame of the interpreter. */
#define LAST_INTERPRETED_FRAME 1
#define LAST_SCRIPT_FRAME 3
#define BEGIN 14
#define BEGIN_WITH_FEEDBACK 15
#define REPEAT 44 /* A later code is this too, with the count in the code. */
#define OPERANDS_MAX 6

static const char operand_counts[REPEAT + 2] = "643321343331003311101111111111111111101111121";

struct safepoints {
	uint32_t stack_slots, count;
	uint32_t has_exits : 1, registers_size : 3, offset_size : 3, exit_size : 3;
	uint32_t tagged_slots;
};

struct operation {
	uint32_t code;
	uint64_t operands[OPERANDS_MAX];
};

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return value;
}

/* The exit to the deoptimizer for a call, or -1. The table of calls follows the instructions. */
static int64_t find_exit(const struct v8_heap *heap, uint64_t code, uint64_t return_offset)
{
	const struct v8_objects *objects = heap->objects;
	uint64_t address = v8_field(heap, code, objects->code_stream) - V8_TAG +
			   objects->instructions +
			   (uint32_t)v8_field(heap, code, objects->code_size);
	struct safepoints table = TARGET_GET(struct safepoints, heap->target, address);
	size_t size = 2U * table.offset_size + table.exit_size + 1 + table.registers_size;
	__autofree uint8_t *entries = NULL;

	if (table.has_exits)
		entries = target_copy(heap->target, address + sizeof(table), table.count * size,
				      SAFEPOINTS_BYTES_MAX);
	for (size_t i = 0; entries && i < table.count; i++) {
		const uint8_t *entry = entries + i * size;

		if (little_endian(entry, table.offset_size) == return_offset)
			return (int64_t)little_endian(entry + table.offset_size, table.exit_size) -
			       1;
	}
	return -1;
}

static struct operation next_operation(struct v8_numbers *numbers)
{
	struct operation operation = { .code = numbers->at < numbers->end ? *numbers->at++
									  : BEGIN };

	if (operation.code > REPEAT)
		return (struct operation){ REPEAT, { operation.code - REPEAT - 1 } };
	for (int i = 0; i < operand_counts[operation.code] - '0'; i++)
		operation.operands[i] = v8_next_number(numbers);
	return operation;
}

static bool is_begin(struct operation operation)
{
	return operation.code == BEGIN || operation.code == BEGIN_WITH_FEEDBACK;
}

static int64_t as_signed(uint64_t operand)
{
	return operand & 1 ? -(int64_t)(operand >> 1) : (int64_t)(operand >> 1);
}

/* A translation may repeat the operations that an earlier one has at the same places. */
size_t v8_read_translation(const uint8_t *bytes, size_t size, size_t start,
			   struct maglev_frame *frames, size_t limit)
{
	struct v8_numbers own = { bytes + start, bytes + size }, earlier = own;
	struct operation begin = next_operation(&own);
	int64_t left = as_signed(begin.operands[2]);
	uint64_t repeats = 0;
	size_t count = 0;

	if (!is_begin(begin) || begin.operands[0] > start)
		return 0;
	earlier.at -= begin.operands[0];
	next_operation(&earlier);
	while (left > 0) {
		struct operation operation = { 0 }, repeated = next_operation(&earlier);

		if (!repeats)
			operation = next_operation(&own);
		if (operation.code == REPEAT)
			repeats = operation.operands[0];
		if (repeats) {
			operation = repeated;
			repeats--;
		}
		if (is_begin(operation) || count == limit)
			return 0;
		left -= operation.code <= LAST_SCRIPT_FRAME;
		if (operation.code <= LAST_INTERPRETED_FRAME)
			frames[count++] = (struct maglev_frame){ as_signed(operation.operands[1]),
								 as_signed(operation.operands[0]) };
	}
	return count;
}

size_t v8_maglev_frames(const struct v8_heap *heap, uint64_t code, uint64_t return_offset,
			struct maglev_frame *frames, size_t limit)
{
	uint64_t data = v8_field(heap, code, heap->objects->code_data), start;
	int64_t exit = find_exit(heap, code, return_offset);
	__autofree uint8_t *bytes = NULL;
	size_t size = 0;

	if (exit < 0)
		return 0;
	start = v8_element(heap, data, DATA_EXIT_TRANSLATION(exit)) >> V8_SMI_SHIFT;
	bytes = v8_copy_bytes(heap, v8_element(heap, data, DATA_TRANSLATIONS), &size);
	return bytes && start < size ? v8_read_translation(bytes, size, start, frames, limit) : 0;
}
