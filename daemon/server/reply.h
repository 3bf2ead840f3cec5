/*
 * Writes the results of queries as JSON. Nothing here returns an error: a failed allocation is
 * counted (lib/json.h), and request_send() then refuses the whole reply.
 *
 *	json_t *rows = put_list(reply, "rows");
 *
 *	vec_foreach(row, &result.rows)
 *		APPEND(rows, STRING("symbol", query, row->name), NUMBER("samples", row->count));
 */
#pragma once

#include "daemon/query/function.h"
#include "daemon/query/groups.h"
#include "lib/timestamp.h"

/* A member of an object. It is left out if its value is NULL. */
struct field {
	const char *name;
	json_t *value;
	const char *suffix; /* Optional: the name of a unit, which follows `name` after a "_". */
};

/* Stored figures are untrusted, and JSON's integers are signed. */
static inline json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

#define FIELD(key, json) ((struct field){ .name = (key), .value = (json) })
#define NUMBER(name, count) FIELD(name, json_count(count))
#define REAL(name, real) FIELD(name, json_real(real))
#define PERCENT(name, part, whole) REAL(name, percent_of(part, whole))
#define FLAG(name, flag) FIELD(name, json_boolean(flag))
#define TEXT(name, text) FIELD(name, json_string(text))
#define STRING(name, query, id) TEXT(name, dict_string((query)->dict, id))
#define TIME(name, ns) TEXT(name, format_rfc3339(ns).text)
/* A value of a signal: "self" becomes "self_ns" or "self_events", and "" becomes "ns". */
#define VALUE(name, signal, value) ((struct field){ name, json_count(value), unit_suffix(signal) })

static inline const char *unit_suffix(enum signal_kind signal)
{
	return unit_names[signals[signal].unit].suffix;
}

/* These add fields to an object, to a new one, or to a new one in a list. They yield the object. */
#define PUT(object, ...) put_fields(object, (const struct field[]){ __VA_ARGS__, { 0 } })
#define OBJECT(...) PUT(json_object(), __VA_ARGS__)
#define APPEND(list, ...) PUT(append_object(list), __VA_ARGS__)

json_t *put_fields(json_t *object, const struct field *fields);
json_t *append_object(json_t *list);
/* Adds an empty list, and returns it. */
json_t *put_list(json_t *object, const char *name);

/* Adds the labels in `mask`: pid, uid and cpu as numbers or null, the rest as strings. */
void put_labels(json_t *row, const struct query *query, uint32_t labels, label_mask mask);
/* Adds a group's keys. With "srcline" come "file" and "function". */
void put_group(json_t *row, const struct groups *groups, struct group group);
/* Adds "frames", outermost first, and "kernel_frames", the number at the end that are kernel's. */
void put_frames(json_t *row, const struct query *query, uint32_t stack);
/* Adds "signal", "samples" and their total, and explains a result with none. */
void put_totals(json_t *reply, struct query *query, const struct sample_totals *total);
/* If the function is ambiguous, adds "candidates" and "candidate_count". */
void put_candidates(json_t *reply, const struct query *query, const struct function_choice *choice,
		    uint64_t total);
/* Adds the Header of io.profd.profile. `spec` is the Query that was read. */
void put_header(json_t *reply, struct query *query, const json_t *spec);
