/* Small helpers for the rules in this folder, which go by the names of functions. */
#pragma once

#include "lib/dict.h"

/* A list of strings that ends with NULL. */
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static inline bool has_any_prefix(const char *name, const char *const *prefixes)
{
	for (; prefixes && *prefixes; prefixes++)
		if (skip_prefix(name, *prefixes))
			return true;
	return false;
}

static inline bool has_any_part(const char *name, const char *const *parts)
{
	for (; parts && *parts; parts++)
		if (strstr(name, *parts))
			return true;
	return false;
}

/* "" if the frame has no name. */
static inline const char *function_of(const struct dict *dict, uint32_t frame)
{
	return dict_string(dict, dict_frame(dict, frame)->symbol);
}

static inline const char *dso_of(const struct dict *dict, uint32_t frame)
{
	return dict_string(dict, dict_object(dict, dict_frame(dict, frame)->object)->name);
}

static inline bool is_in_c_library(const struct dict *dict, uint32_t frame)
{
	return has_any_prefix(dso_of(dict, frame), NAMES("libc.so", "libpthread", "ld-musl"));
}

/* The C library, what a static build has of its locking code, and other languages' wrappers. */
static inline bool is_lock_wrapper(const struct dict *dict, uint32_t frame)
{
	const char *name = function_of(dict, frame);

	return is_in_c_library(dict, frame) ||
	       has_any_prefix(name + strspn(name, "_"),
			      NAMES("futex", "syscall", "GI_", "gthread_", "std::", "<std::"));
}
