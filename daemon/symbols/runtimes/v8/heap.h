/*
 * Objects on V8's heap. The collector may move or free one at any time, so a reader checks the type
 * of each object that it follows. An object is given by its tagged pointer, or 0 for none.
 */
#pragma once

#include "daemon/symbols/runtimes/confined/target.h"
#include "include/bpf/runtimes/v8.h"

#define V8_BYTECODES_MAX 256
/* An instruction's operands take 1, 2 or 4 bytes each, by its prefix. */
#define V8_OPERAND_SCALES 3

/* What the reader knows of one build. Offsets of fields, unless a comment says otherwise. */
struct v8_objects {
	uint32_t shared_type, script_type, scope_type, code_type, bytecode_type;
	uint32_t debug_info_type, interpreter_data_type, wrapper_type; /* 0 if there is none. */
	uint32_t scope_variables;				       /* An index. */
	uint32_t bytecode_positions, bytecode_start;
	uint32_t code_data, code_positions, code_flags, code_size;
	/* From V8 11 instructions are in an object of their own, and until then in the Code. */
	uint32_t code_stream, instructions;
	uint32_t baseline_kind;
	uint32_t maglev_kind; /* Only in the version whose Maglev records no positions. */
	/* Indexes in the deoptimization data. */
	uint32_t data_literals, data_shared, data_inlining;
	uint32_t position_flag_bits; /* How many lie under a code offset in a table of positions. */
	uint8_t bytecode_sizes[V8_OPERAND_SCALES][V8_BYTECODES_MAX]; /* Zeros if unknown. */
};

struct v8_heap {
	struct target *target;
	const struct v8_layout *layout;
	const struct v8_objects *objects;
};

/* The characters of a string that is in one piece. */
struct v8_text {
	uint64_t address;
	uint32_t length, width;
};

static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
	return target_word(heap->target, object - V8_TAG + offset);
}

static inline int32_t v8_integer(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
	return (int32_t)(v8_field(heap, object, offset) >> V8_SMI_SHIFT);
}

/* A function's number within its script. */
static inline uint32_t v8_literal(const struct v8_heap *heap, uint64_t shared)
{
	return TARGET_GET(uint32_t, heap->target, shared - V8_TAG + heap->layout->shared_literal);
}

/* -1 for a word that is no object. */
int v8_type(const struct v8_heap *heap, uint64_t word);

static inline bool v8_is(const struct v8_heap *heap, uint64_t word, uint32_t type)
{
	return type && v8_type(heap, word) == (int)type;
}

/* An array's element. Fails the target if there is none. */
uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index);
/* A copy of an array of bytes, to be freed. NULL if the word is no such array or is too large. */
uint8_t *v8_copy_bytes(const struct v8_heap *heap, uint64_t array, size_t *ret_size);

/* False if the word is no string, or one in several pieces. */
bool v8_string_text(const struct v8_heap *heap, uint64_t string, struct v8_text *ret);
/* Appends a string as UTF-8, cut to fit. Appends nothing for a word that is no string. */
void v8_append_string(const struct v8_heap *heap, uint64_t string, char *text, size_t size);
