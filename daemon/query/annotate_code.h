/*
 * A function's bytes, and the names and source lines that go with them. The client disassembles.
 * The daemon decodes only the kernel's own code, to take addresses out of it.
 */
#pragma once

#include "daemon/query/query.h"

/* All offsets are from the start of the function. */
struct sampled_instruction {
	uint64_t offset, count, value;
};

/* What the number at an offset refers to. */
struct code_target {
	size_t offset;
	uint32_t name;
	bool hidden; /* The number was zeroed, because it tells of a kernel address. */
};

struct code_line {
	uint64_t offset;
	uint32_t file, line;
	uint32_t inlined; /* The function that was inlined there, or 0. */
};

struct annotated_code {
	uint32_t frame;		   /* One that is in the function. */
	struct function_code code; /* Its bytes are in the pool. */
	TABLE(struct sampled_instruction) instructions;
	ARRAY(struct code_target) targets;
	ARRAY(struct code_line) lines;
	uid_t lines_owner; /* Of the file that they came from. */
};

/* Adds the targets and the lines. */
int annotate_code(struct query *query, struct annotated_code *annotated, struct error *error);
