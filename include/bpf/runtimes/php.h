/* What the step through PHP needs to know of one build, and what it makes of a frame. */
#pragma once

#include "include/bpf/runtimes/runtimes.h"

/* Offsets of the fields that are the same in every version from 8.0. */
#define PHP_FUNCTION_NAME 8
#define PHP_FUNCTION_CLASS 16
#define PHP_CLASS_NAME 8
#define PHP_STRING_HASH 8
#define PHP_STRING_LENGTH 16
#define PHP_STRING_TEXT 24

#define PHP_CALLERS_OF_LOOP 3

struct php_extent {
	__u64 start, end;
};

/* Addresses count from the file's base, and the rest are offsets of fields. */
struct php_layout {
	__u64 current_frame; /* Where the pointer to it is. */
	/* The interpreter's loop, and the part that the compiler split off. */
	struct php_extent loop[2];
	struct php_extent callers_of_loop[PHP_CALLERS_OF_LOOP];
	/* A place in the loop, if opcache's JIT code runs in the loop's own frame. Otherwise 0. */
	__u64 inside_loop;
	/* A function's instructions and file count from the number of its instructions. */
	__u32 function_count, function_instructions, function_file;
	__u32 generator_child;
};

/*
 * PHP frees a closure or a file's own code as soon as it has run, so a frame of those holds the
 * address of the file's name, which lasts. Other frames hold that of the function.
 */
enum php_frame_kind {
	PHP_BUILT_IN,
	PHP_FUNCTION,
	PHP_CLOSURE,
	PHP_MAIN_SCRIPT,
	PHP_INCLUDED_FILE,
};

#define PHP_ADDRESS_BITS (ARCH_ADDRESS_BITS - 3)
#define PHP_LINE_BITS (63 - PHP_ADDRESS_BITS)
#define PHP_CHECK_BITS 41

/* A frame's first word says where to read. */
union php_place {
	__u64 word;
	struct {
		__u64 address_in_words : PHP_ADDRESS_BITS;
		__u64 line : PHP_LINE_BITS;
	};
};

/* The second depends only on the text of the names, so it is the same in every request. */
union php_identity {
	__u64 word;
	struct {
		__u64 check : PHP_CHECK_BITS;
		__u64 first_line : PHP_LINE_BITS;
		__u64 kind : 3; /* enum php_frame_kind */
	};
};

/* Each argument is the hash that PHP keeps in a string, or 0 for a name that a frame lacks. */
static inline __attribute__((always_inline)) __u64 php_check(__u64 file, __u64 name, __u64 class)
{
	__u64 check = runtime_check_add(runtime_check_add(runtime_check_add(0, file), name), class);

	return check & ((1ULL << PHP_CHECK_BITS) - 1);
}

/*
 * The name of evaluated code, "FILE(LINE) : eval()'d code", has no hash. Its length stands in for
 * that, with the 8 bytes at this offset in its text, which hold the line.
 */
static inline __attribute__((always_inline)) __u64 php_unhashed_offset(__u64 length)
{
	const __u64 from_end = sizeof(" : eval()'d code") - 1 + 8;

	return length > from_end ? length - from_end : 0;
}
