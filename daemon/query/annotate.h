/* A function's samples, by instruction or, if it is managed, by line. */
#pragma once

#include "daemon/query/annotate_code.h"
#include "daemon/query/annotate_lines.h"

struct annotation {
	struct sample_totals total;
	struct function_choice function;
	/* The rest is set only if there are samples, and the function is not ambiguous. */
	struct annotated_lines lines; /* Of a managed function, which has none of the following. */
	struct annotated_code code;
	uint64_t self;	   /* The value of the instructions' samples. */
	uint64_t unplaced; /* The value of those whose instruction is not known. */
};

/* `pattern` and `dso` are as in `struct function_choice`. */
int query_annotate(struct query *query, const char *pattern, const char *dso,
		   struct annotation *annotation, struct error *error);
