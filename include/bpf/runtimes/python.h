/* What the step through CPython needs to know of one build, and what it makes of a frame. */
#pragma once

#include "include/bpf/runtimes/runtimes.h"

/* Offsets of fields, unless a comment says otherwise. 0 where a version has no such field. */
struct python_layout {
	__u64 first_interpreter; /* Where the pointer to it is, from the file's base. */
	/* To 3.9: the file offsets of the loop, and of the part that the compiler split off. */
	struct {
		__u64 start, end;
	} loop[2];
	__u32 interpreter_next, interpreter_threads;
	__u32 thread_next, thread_id, thread_frame;
	/* From 3.10 to 3.12 each call of the loop links a struct on the C stack to the thread. */
	__u32 thread_cframe, cframe_previous, cframe_frame;
	/* A frame's fields count from `frame_start`, and a code object's from its first line. */
	__u32 frame_start, frame_size;
	__u32 frame_previous, frame_code, frame_position, frame_boundary, frame_bytecode_copy;
	__u32 code_start, code_size;
	__u32 code_file, code_name, code_lines;
	__u32 code_bytecode, code_bytecode_copies; /* These two count from the object's start. */
	__u32 string_hash;
	__u32 minor;
};

/* A frame's words are its code object, and this check value above its position plus one. */
#define PYTHON_POSITION_BITS 24
#define PYTHON_POSITION_MASK ((1ULL << PYTHON_POSITION_BITS) - 1)

/* Tells a code object from another that is later made at the same address. */
static inline __attribute__((always_inline)) __u64 python_check(__u64 name_hash, __u32 first_line,
								__u64 file, __u64 lines)
{
	__u64 check = runtime_check_add(runtime_check_add(name_hash, first_line), file);

	return runtime_check_add(check, lines) << PYTHON_POSITION_BITS & RUNTIME_WORD_MASK;
}
