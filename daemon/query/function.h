/* Finds the function that a user means by a name or a pattern, among those that were sampled. */
#pragma once

#include "daemon/query/sums.h"

/* How closely a function's name matches the pattern. Only the closest matches count. */
enum fit {
	FIT_NONE,
	FIT_PART,
	FIT_GLOB,
	FIT_STEM, /* But for C++ parameters or a compiler's suffix. */
	FIT_EXACT,
};

struct candidate {
	uint32_t name, dso;
	enum fit fit;
	bool kernel, managed;
	bool has_own_code;	      /* It was sampled where it had not been inlined. */
	uint64_t value;		      /* Of the samples that have it on their stacks. */
	const struct sample *counted; /* The last one that added to `value`. */
};

/* Zero it and set the first fields. */
struct function_choice {
	const char *pattern;
	const char *dso; /* Only in this program, library or module. Optional. */
	bool leaves;	 /* Of native functions, only those that samples were taken in. */
	bool one_dso;	 /* The same name in two of them is ambiguous. */
	bool inlined;	 /* Stacks have inlined frames. */
	bool merge;	 /* All that match count as one function. */

	ARRAY(struct candidate) matches; /* The heaviest first. */
	size_t names;			 /* Distinct names among the matches. */
	bool ambiguous;			 /* The user must pick one of the matches. */

	enum fit fit;
	TABLE(struct candidate) candidates; /* Every function that was sampled. */
	ARRAY(uint32_t) by_frame;	    /* The number of a frame's candidate, from 1. */
};

/*
 * Scans the window into empty sums and, if it has samples, fills in the matches. Fails with -ENOENT
 * and a suggestion if there is none. For a function of a runtime's own, it sets the filter's
 * `native`.
 */
int function_find(struct sums *sums, enum detail detail, struct function_choice *choice,
		  struct error *error);
/* Whether a frame of the samples is in the chosen function. */
bool function_has_frame(const struct function_choice *choice, uint32_t frame);
