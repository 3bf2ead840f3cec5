/* What the step through V8 needs to know of one build, and what it makes of a frame. */
#pragma once

#include <stdbool.h>

#include "include/bpf/runtimes/runtimes.h"

/* A pointer to an object is its address plus one. A small integer is in a word's upper half. */
#define V8_TAG 1
#define V8_SMI_SHIFT 32
/* An object's first word points to its map, which has its type here. */
#define V8_MAP_TYPE 12
#define V8_FIRST_NON_STRING_TYPE 128
#define V8_SCRIPT_ID 64
/* The literal id of a function that has no source: a builtin, or one that Node has in C++. */
#define V8_NO_LITERAL 0xffffffffU

/* "Shared" is V8's SharedFunctionInfo: what all the closures of one function have in common. */
struct v8_layout {
	__u32 first_function_type, last_function_type;
	__u32 function_shared, shared_name, shared_script, shared_literal; /* Offsets. */
	__u32 builtin_exit_frame, regex_frame, wasm_frame; /* Types; 0 if a version has none. */
};

/*
 * A frame's first word is the address of its SharedFunctionInfo, in words, under a check value. Its
 * second is a bytecode offset, or V8_IN_CODE with an address in compiled code under a check value,
 * or 0. With no function, the second word is such an address or an enum v8_part.
 */
#define V8_ADDRESS_BITS ARCH_ADDRESS_BITS
#define V8_FUNCTION_BITS (V8_ADDRESS_BITS - 3)
#define V8_IN_CODE (1ULL << V8_ADDRESS_BITS)
#define V8_BYTECODE_OFFSET_LIMIT (1ULL << 24)

static inline __attribute__((always_inline)) bool v8_is_object(__u64 word)
{
	return word % 8 == V8_TAG && word >> V8_ADDRESS_BITS == 0;
}

enum v8_part {
	V8_UNKNOWN_FRAMES,
	V8_REGEX,
	V8_WASM
};

/*
 * Tells a function from another that later lies at the same address. `origin` is its script's id,
 * or the pointer to its name if it has no source.
 */
static inline __attribute__((always_inline)) __u64 v8_function_word(__u64 shared, __u32 literal,
								    __u64 origin)
{
	__u64 check = runtime_check_add(runtime_check_add(1, literal), origin);

	return (check << V8_FUNCTION_BITS | shared >> 3) & RUNTIME_WORD_MASK;
}

/* `bytes` are the 8 that end with the one at `pc`. They tell apart code that reuses an address. */
static inline __attribute__((always_inline)) __u64 v8_code_word(__u64 pc, __u64 bytes)
{
	return (runtime_check_add(1, bytes) << (V8_ADDRESS_BITS + 1) | V8_IN_CODE | pc) &
	       RUNTIME_WORD_MASK;
}
