/* A managed function's samples, by the line that it was at. */
#pragma once

#include "daemon/query/function.h"

#define ANNOTATE_LABELS (LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CONTAINER))

struct sampled_line {
	uint64_t line;
	uint64_t count, value; /* With all that the line called. */
	uint64_t self;
	uint64_t counted; /* The number of the last sample that added to `value`. */
};

struct line_process {
	uint32_t labels; /* Only ANNOTATE_LABELS. */
	uint64_t value;
};

struct annotated_lines {
	uint32_t object; /* The source file. */
	uint64_t value, self;
	uint64_t unplaced; /* The part of `value` whose line is not known. */
	TABLE(struct sampled_line) lines;
	/* What the client needs to tell whether a file that it finds is the one that ran. */
	TABLE(struct line_process) processes; /* The heaviest first. */
	int64_t first_ns; /* The start of the first interval that has the function. */
};

/* `sums` are those that the function was chosen from. */
int annotate_lines(const struct sums *sums, const struct function_choice *function,
		   struct annotated_lines *ret, struct error *error);
