/* Turns a code object and a position in it into a name, a file and a line. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

/* What the reader needs beside `struct python_layout`. */
struct python_objects {
	uint64_t code_type;	      /* PyCode_Type, from the file's base. */
	uint32_t type;		      /* The rest are offsets of fields. */
	uint32_t code_qualified_name; /* 0 before 3.11. */
	uint32_t bytes_size, bytes_data;
	uint32_t string_length, string_state, string_ascii_data;
	uint32_t string_kind_bit; /* Where the width of a character is in the state. */
};

bool python_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
		 struct reader_answer *answer);
