/* Reads the parameters that the methods of queries share. */
#pragma once

#include "daemon/query/groups.h"

/* A parameter, or NULL if it is missing or null. */
static inline const json_t *parameter(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

/* A limit or a count. It is 0 unless it is a positive integer. */
static inline size_t parameter_size(const json_t *object, const char *name)
{
	return (size_t)MAX(json_i64(object, name), 0);
}

/*
 * Reads the signal, the filter and the window from a Query, which may be NULL and must outlive the
 * query. Where it names no end of the window, the one that the query has stays.
 */
int read_query(const json_t *spec, struct query *query, struct error *error);
/* The index of the word that a parameter chooses; 0 if it is absent. `words` ends with NULL. */
int read_choice(const json_t *object, const char *name, const char *const *words,
		struct error *error);
/* Reads a list of sort keys, all of them in `allowed`, as a bit for each. */
int read_keys(const json_t *object, const char *name, label_mask allowed, label_mask *ret,
	      struct error *error);
