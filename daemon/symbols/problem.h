/* Why frames lack names. The words are stored with objects, and shown. */
#pragma once

#include "lib/dict.h"

enum problem {
	PROBLEM_NONE,
	PROBLEM_STRIPPED,
	PROBLEM_NO_SYMBOL,
	PROBLEM_PENDING,
	PROBLEM_GONE,
	PROBLEM_UNRESPONSIVE,
	PROBLEM_DAMAGED,
	PROBLEM_TOO_LARGE,
	PROBLEM_NOT_ELF,
	PROBLEM_OTHER_VDSO,
	PROBLEM_NO_SPACE,
	PROBLEM_NO_HELPER,
	PROBLEM_NO_PERF_MAP,
	PROBLEM_NOT_IN_PERF_MAP,
	PROBLEM_HIDDEN,
	PROBLEM_UNKNOWN_CODE,
	PROBLEM_COUNT
};

/* "" for PROBLEM_NONE. */
const char *problem_word(enum problem problem);
/* What would give the frames their names, or why nothing can. */
const char *problem_remedy(enum problem problem);
/* Why a frame has no name; PROBLEM_NONE if it has one. */
enum problem frame_problem(const struct dict *dict, uint32_t frame);
