/* Source lines and inlined calls, from DWARF. */
#pragma once

#include "daemon/symbols/parse/elf.h"
#include "daemon/symbols/parse/records.h"

/* What a frame's offset counts from. */
enum offset_base {
	FROM_FILE_START,  /* Of `code`. With no `code`, the address is the offset plus `bias`. */
	FROM_KERNEL_TEXT, /* The symbol _stext. */
	FROM_FUNCTION, /* A module is laid out as it is loaded, so only its functions are fixed. */
};

struct lines_source {
	enum offset_base base;
	Elf *code;
	uint64_t bias;
	Elf *dwarf;
	Elf *shared; /* As for dwarf_file_open(). */
};

/* Gives each question an answer for each level of inlining, innermost first. */
int lines_answer(const struct lines_source *source, const struct records *questions,
		 struct bytes *answers);
/*
 * The same with names alone, for inlined calls only, outermost first. Neighbours have most of them
 * in common, so a question's first answer has no name: its `number` says how many calls are those
 * of the question before, or is IN_SPLIT_UNIT.
 */
int lines_answer_inlined(const struct lines_source *source, const struct records *questions,
			 struct bytes *answers);
/* The calls are in split DWARF. The answer's `file` is the path of the .dwo file. */
#define IN_SPLIT_UNIT UINT32_MAX
/*
 * Answers anew those questions whose split units are in `source->shared`. If `path` is given, it is
 * the .dwo file of that path; else it is a .dwp file.
 */
int lines_answer_split(const struct lines_source *source, const char *path,
		       const struct records *questions, struct bytes *answers);
