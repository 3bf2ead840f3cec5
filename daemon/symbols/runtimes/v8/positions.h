/* From a place in bytecode or in compiled code to a position in the source. */
#pragma once

#include "daemon/symbols/runtimes/v8/heap.h"

struct v8_position {
	int32_t in_source; /* Negative if it is not known. */
	int32_t inlining;  /* Which inlined call it is in; negative for none. */
};

/* V8's tables hold numbers with seven bits to a byte, the lowest first. */
struct v8_numbers {
	const uint8_t *at, *end;
};

/* 0 at the end. */
uint64_t v8_next_number(struct v8_numbers *numbers);

/* As V8 packs a position into a word. */
struct v8_position v8_unpack_position(uint64_t packed);
/* The position that a table gives for an offset in its bytecode or its instructions. */
struct v8_position v8_position_at(const struct v8_heap *heap, uint64_t table, uint64_t offset);
/* The offset in the bytecode that baseline code was compiled from, or -1. */
int64_t v8_baseline_bytecode_offset(const struct v8_heap *heap, uint64_t table, uint64_t bytecode,
				    uint64_t code_offset);
