/*
 * A profile as people read it: paths of functions, from the process inwards, with offsets and
 * labels merged away. It has its own strings, so it can hold two profiles side by side.
 */
#pragma once

#include "cli/client/profile.h"

/* cli/web/report/data.js has the same numbers. */
enum code_kind {
	CODE_PROCESS, /* Not code: the root of a path. */
	CODE_USER,
	CODE_KERNEL,
	CODE_SOFTIRQ,
	CODE_HARDIRQ,
	CODE_PSEUDO, /* [unknown], [truncated], [other] */
	CODE_PYTHON,
	CODE_JAVA,
	CODE_JAVASCRIPT,
	CODE_RUBY,
	CODE_PHP,
	CODE_KIND_COUNT
};

/* Those of languages are as in `struct object`. */
extern const char *const code_kind_names[CODE_KIND_COUNT];

struct function {
	uint32_t name, dso; /* Strings of `stacks.names`. */
	enum code_kind kind;
	uint32_t line; /* Only with `by_line`. */
};

/* A zeroed one is empty. */
struct stacks {
	struct intern names, functions, paths;
	bool by_name; /* Functions differ only by name, and by being the kernel's or not. */
	bool by_line; /* A managed function is one for each line, and has its file's path as its
			 dso. */

	/* These describe the profile that was added last. */
	uint32_t *sample_paths; /* The path of each of its samples. */
	uint64_t *values;	/* The sum of each path. */
	uint64_t total;
	uint32_t *order; /* All paths, sorted by the names of their functions. */
};

int stacks_add(struct stacks *stacks, const struct profile *profile);
/* How many functions the path at this index of `order` begins with that the one before does too. */
size_t stacks_shared(const struct stacks *stacks, size_t index);
void stacks_free(struct stacks *stacks);

static inline size_t stacks_count(const struct stacks *stacks)
{
	return intern_count(&stacks->paths);
}

/* Functions, outermost first. The first is the process, and at least one follows it. */
static inline const uint32_t *stacks_path(const struct stacks *stacks, size_t id, size_t *ret_depth)
{
	*ret_depth = intern_size(&stacks->paths, id) / sizeof(uint32_t);
	return intern_data(&stacks->paths, id);
}

static inline const struct function *stacks_function(const struct stacks *stacks, size_t id)
{
	return intern_data(&stacks->functions, id);
}

static inline const char *stacks_name(const struct stacks *stacks, size_t id)
{
	return intern_data(&stacks->names, id);
}

static inline bool code_is_kernel(enum code_kind kind)
{
	return kind == CODE_KERNEL || kind == CODE_SOFTIRQ || kind == CODE_HARDIRQ;
}

/* The labels to ask profile_fetch() for. */
#define STACKS_LABELS (LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_CONTEXT))
