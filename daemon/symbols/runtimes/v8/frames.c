#include "daemon/symbols/runtimes/v8/frames.h"

#include "daemon/symbols/runtimes/v8/functions.h"
#include "daemon/symbols/runtimes/v8/maglev.h"
#include "daemon/symbols/runtimes/v8/positions.h"

#define PART_WASM "[WebAssembly]"

#define SHARED_DATA 8
#define INTERPRETER_DATA_BYTECODE 8
#define WRAPPER_SHARED 8
#define STREAM_CODE 8
#define CODE_KIND_MASK 0xf
#define CODE_ALIGNMENT 32
#define CODE_SIZE_MAX (2 * MIB)
#define SEARCH_BYTES 4096
#define WEAK_TAG 2
#define INLINING_DEPTH_MAX 48

/* A place in the instructions of a Code object. */
struct code_place {
	uint64_t code, offset;
	uint32_t kind;
};

/* An entry in a list of the calls that were inlined. */
struct inlined_call {
	uint64_t position;
	int32_t literal, padding; /* The callee among the literals; negative in a recursive call. */
};

/* The Code whose instructions follow a header at this address, or 0. The header is only a guess. */
static uint64_t code_with_header(const struct v8_heap *heap, uint64_t address)
{
	const struct v8_objects *objects = heap->objects;
	uint64_t code = address + V8_TAG;
	bool is_code;

	if (objects->code_stream)
		code = v8_field(heap, code, STREAM_CODE);
	is_code = v8_is(heap, code, objects->code_type) &&
		  (!objects->code_stream ||
		   v8_field(heap, code, objects->code_stream) == address + V8_TAG);
	heap->target->failed = false;
	return is_code ? code : 0;
}

/*
 * A function does not lead to all of its code: not to that for a loop that was optimized while it
 * ran, nor to code that has been replaced. So the object's header is sought, back from the address.
 */
static bool search_code(const struct v8_heap *heap, uint64_t pc, struct code_place *ret)
{
	const struct v8_objects *objects = heap->objects;
	uint64_t words[SEARCH_BYTES / sizeof(uint64_t)], page = 0;

	for (uint64_t offset = pc % CODE_ALIGNMENT; offset < CODE_SIZE_MAX;
	     offset += CODE_ALIGNMENT) {
		uint64_t header = pc - offset - objects->instructions, code = 0;
		size_t index = header % SEARCH_BYTES / sizeof(*words);

		if (page != header / SEARCH_BYTES + 1 &&
		    !target_read(heap->target, header - header % SEARCH_BYTES, words,
				 sizeof(words)))
			return false;
		page = header / SEARCH_BYTES + 1;
		if (index + 1 < ARRAY_SIZE(words) && v8_is_object(words[index]) &&
		    v8_is_object(words[index + 1]))
			code = code_with_header(heap, header);
		if (!code)
			continue;
		*ret = (struct code_place){
			code, offset, v8_field(heap, code, objects->code_flags) & CODE_KIND_MASK
		};
		return offset < (uint32_t)v8_field(heap, code, objects->code_size);
	}
	return false;
}

/* False if the code is gone, which does not fail the target. */
static bool find_code(const struct v8_heap *heap, uint64_t word, struct code_place *ret)
{
	uint64_t pc = word & (V8_IN_CODE - 1);
	bool found = v8_code_word(pc, target_word(heap->target, pc - 7)) == word &&
		     search_code(heap, pc, ret) && !heap->target->failed;

	heap->target->failed = false;
	return found;
}

/* The bytecode that a function's data or its baseline code leads to, or 0. */
static uint64_t bytecode_of(const struct v8_heap *heap, uint64_t data)
{
	const struct v8_objects *objects = heap->objects;

	if (v8_is(heap, data, objects->code_type))
		data = v8_field(heap, data, objects->code_data);
	if (v8_is(heap, data, objects->interpreter_data_type))
		data = v8_field(heap, data, INTERPRETER_DATA_BYTECODE);
	return v8_is(heap, data, objects->bytecode_type) ? data : 0;
}

static int32_t bytecode_position(const struct v8_heap *heap, uint64_t bytecode, int64_t offset)
{
	if (!bytecode || offset < 0)
		return V8_NO_POSITION;
	return v8_position_at(heap, v8_field(heap, bytecode, heap->objects->bytecode_positions),
			      (uint64_t)offset)
		.in_source;
}

static bool add_interpreted(const struct v8_heap *heap, uint64_t shared, uint64_t place,
			    struct reader_answer *answer)
{
	/* The interpreter counts from the tagged pointer. */
	int64_t offset = (int64_t)place + V8_TAG - heap->objects->bytecode_start;
	uint64_t bytecode = place ? bytecode_of(heap, v8_field(heap, shared, SHARED_DATA)) : 0;

	return v8_add_function(heap, shared, bytecode_position(heap, bytecode, offset), answer);
}

static bool add_baseline(const struct v8_heap *heap, uint64_t shared, struct code_place place,
			 struct reader_answer *answer)
{
	uint64_t bytecode = bytecode_of(heap, place.code);
	int64_t offset = -1;

	/* While a function builds its frame, the frame that BPF finds is its caller's. */
	if (bytecode && bytecode == bytecode_of(heap, v8_field(heap, shared, SHARED_DATA)))
		offset = v8_baseline_bytecode_offset(
			heap, v8_field(heap, place.code, heap->objects->code_positions), bytecode,
			place.offset);
	return v8_add_function(heap, shared, bytecode_position(heap, bytecode, offset), answer);
}

static uint64_t literal_at(const struct v8_heap *heap, struct code_place place, int64_t index)
{
	uint64_t data = v8_field(heap, place.code, heap->objects->code_data);
	uint64_t literals = v8_element(heap, data, heap->objects->data_literals);

	return v8_element(heap, literals, index) & ~(uint64_t)WEAK_TAG;
}

/* False, with nothing added, unless the place is a call that Maglev has described. */
static bool add_maglev_call(const struct v8_heap *heap, uint64_t shared, struct code_place place,
			    struct reader_answer *answer)
{
	struct maglev_frame frames[INLINING_DEPTH_MAX];
	size_t count =
		v8_maglev_frames(heap, place.code, place.offset + 1, frames, ARRAY_SIZE(frames));

	if (!count || literal_at(heap, place, frames[0].literal) != shared)
		return false;
	while (count--) {
		uint64_t function = literal_at(heap, place, frames[count].literal);
		uint64_t bytecode = bytecode_of(heap, v8_field(heap, function, SHARED_DATA));
		int32_t position = bytecode_position(heap, bytecode, frames[count].bytecode_offset);

		heap->target->failed |= !v8_add_function(heap, function, position, answer);
	}
	return true;
}

/* Adds the functions that were inlined at a place, and the one that they were inlined into. */
static bool add_optimized(const struct v8_heap *heap, uint64_t shared, struct code_place place,
			  struct reader_answer *answer)
{
	const struct v8_objects *objects = heap->objects;
	uint64_t data = v8_field(heap, place.code, objects->code_data);
	uint64_t owner = v8_element(heap, data, objects->data_shared);
	uint64_t exits = v8_element(heap, data, objects->data_inlining + 1) >> V8_SMI_SHIFT;
	size_t size = 0;
	__autofree uint8_t *calls =
		v8_copy_bytes(heap, v8_element(heap, data, objects->data_inlining), &size);
	struct v8_position position = { V8_NO_POSITION, -1 };

	if (v8_is(heap, owner, objects->wrapper_type))
		owner = v8_field(heap, owner, WRAPPER_SHARED);
	/* The code ends with the exits to the deoptimizer, which the table does not cover. */
	if (place.offset < exits)
		position = v8_position_at(heap, v8_field(heap, place.code, objects->code_positions),
					  place.offset);
	for (int depth = 0; position.inlining >= 0; depth++) {
		struct inlined_call call;
		size_t at = (size_t)position.inlining * sizeof(call);

		if (!calls || at + sizeof(call) > size || depth == INLINING_DEPTH_MAX)
			return false;
		memcpy(&call, calls + at, sizeof(call));
		if (!v8_add_function(
			    heap, call.literal < 0 ? owner : literal_at(heap, place, call.literal),
			    position.in_source, answer))
			return false;
		position = v8_unpack_position(call.position);
	}
	/* If the frame is another function's, this one had not built its own or had left it. */
	return v8_add_function(heap, owner, position.in_source, answer) &&
	       (!shared || shared == owner ||
		v8_add_function(heap, shared, V8_NO_POSITION, answer));
}

/* The SharedFunctionInfo that a frame's first word was made from, or 0 if that is not there now. */
static uint64_t find_shared(const struct v8_heap *heap, uint64_t word)
{
	const struct v8_layout *layout = heap->layout;
	uint64_t shared = ((word & ((1ULL << V8_FUNCTION_BITS) - 1)) << 3) + V8_TAG, origin;
	uint32_t literal;

	if (!v8_is(heap, shared, heap->objects->shared_type))
		return 0;
	literal = v8_literal(heap, shared);
	origin = literal == V8_NO_LITERAL
			 ? v8_field(heap, shared, layout->shared_name)
			 : v8_field(heap, v8_field(heap, shared, layout->shared_script),
				    V8_SCRIPT_ID);
	return v8_function_word(shared, literal, origin) == word && !heap->target->failed ? shared
											  : 0;
}

static bool add_frames(const struct v8_heap *heap, uint64_t shared, uint64_t word,
		       struct reader_answer *answer)
{
	struct code_place place;
	bool has_code;

	if (!(word & V8_IN_CODE))
		return add_interpreted(heap, shared, word, answer);
	has_code = find_code(heap, word, &place);
	if (has_code && place.kind && place.kind == heap->objects->maglev_kind &&
	    add_maglev_call(heap, shared, place, answer))
		return true;
	if (has_code && place.kind > heap->objects->baseline_kind)
		return add_optimized(heap, shared, place, answer);
	if (!shared)
		return true; /* The first or last instructions of code that is no function. */
	if (has_code && place.kind == heap->objects->baseline_kind)
		return add_baseline(heap, shared, place, answer);
	return v8_add_function(heap, shared, V8_NO_POSITION, answer);
}

bool v8_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	     struct reader_answer *answer)
{
	const struct v8_heap heap = {
		target, RUNTIME_WORDS_AS(const struct v8_layout, build->layout.words),
		RUNTIME_WORDS_AS(const struct v8_objects, build->reader_words)
	};
	uint64_t shared;

	if (!words[0] && !(words[1] & V8_IN_CODE)) {
		answer_add(answer, words[1] == V8_REGEX ? PART_REGEX : PART_WASM, "", 0);
		return words[1] == V8_REGEX || words[1] == V8_WASM;
	}
	if (!words[0])
		return add_frames(&heap, 0, words[1], answer);
	shared = find_shared(&heap, words[0]);
	/* It must still be there afterwards, or what was read may have been another object. */
	return shared && add_frames(&heap, shared, words[1], answer) &&
	       find_shared(&heap, words[0]);
}
