/* A command line, split into options and operands. */
#pragma once

#include "cli/cmdline/options.h"
#include "lib/error.h"
#include "lib/vec.h"

struct given_option {
	const struct option_spec *spec;
	const char *value; /* Borrowed from the command line; "" for a flag. */
};

struct arguments {
	VEC(struct given_option) options;
	VEC(char *) operands; /* Followed by a NULL, which is not counted. */
};

/* `words` ends with NULL. Options may stand before or after operands; "--" ends them. */
int arguments_parse(const struct grammar *grammar, char *const *words, struct arguments *ret,
		    struct error *error);
void arguments_free(struct arguments *arguments);
