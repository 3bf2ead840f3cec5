/*
 * Finds where a function begins and every instruction that leaves it, so that it can be timed
 * without a change to its stack. A probe in the middle of an instruction would corrupt the program,
 * so whatever is not certain is refused. Runs only in a confined parser.
 */
#pragma once

#include "daemon/symbols/code/instruction.h"
#include "daemon/symbols/parse/list.h"

enum refusal {
	REFUSED_OLD_GO,
	REFUSED_NO_SIZE,
	REFUSED_UNKNOWN_INSTRUCTION,
	REFUSED_STRAY_JUMP,
	REFUSED_SPLIT_INSTRUCTION,
	REFUSED_DATA,
	REFUSED_NO_END,
	REFUSED_BY_KERNEL,
	REFUSED_TOO_LARGE,
	REFUSAL_COUNT
};

#define EXITS_REFUSED (-EILSEQ)

struct function_exits {
	struct probe_sites sites;
	/* With EXITS_REFUSED, why, and the address that shows it. */
	enum refusal refusal;
	uint64_t address;
};

/* A file's code and functions. Zero it and give it __cleanup(code_image_free). */
struct code_image {
	Elf *elf;
	uint16_t machine;
	bool is_fixed; /* It is always loaded at the same address. */
	struct decoder *decoder;
	struct layout layout;
	struct symbol_list functions, go_functions; /* By address. */
	bool go_is_known; /* Its code keeps the goroutine in a register. */
};

/* The files and the decoder, which must be for their machine, are borrowed. `debug` may be NULL. */
int code_image_read(struct code_image *image, Elf *code, Elf *debug, struct decoder *decoder);
void code_image_free(struct code_image *image);

/* For the function whose entry is at a file offset. */
int exits_find(const struct code_image *image, uint64_t offset, struct function_exits *ret);
