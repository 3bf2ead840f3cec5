/*
 * The export formats, and what they share. Each writer returns 0 or a negative errno, and leaves
 * errors of the stream for its caller to find with ferror(). docs/exports.md describes the formats.
 */
#pragma once

#include "cli/client/profile.h"
#include "cli/render/page.h"

int folded_write(struct profile *profile, FILE *stream);
int json_profile_write(struct profile *profile, FILE *stream);
int pprof_write(struct profile *profile, FILE *stream);
int speedscope_write(struct profile *profile, FILE *stream);

typedef int (*export_fn)(void *data, FILE *stream);

/*
 * Has `write` fill a file, which appears whole or not at all. NULL or "-" is standard output. If
 * `write` fails and has filled in `error` itself, that message stays.
 */
int export_to(const char *path, export_fn write, void *data, struct error *error);

/* "2026-12-25 03:10:00 to 03:15:00 UTC" */
struct sentence export_window(const struct profile *profile);
/* "CPU time", or what was measured: "cache-misses". */
const char *export_subject(const struct profile *profile);
/* "CPU time on HOST" */
struct sentence export_title(const struct profile *profile);
/* The sentences that belong beside the result: why it is empty, losses and notices. Or NULL. */
json_t *export_notes(const json_t *header);
/* The same on standard error, where they may name options too. */
int export_print_notes(const json_t *header);

/* dict_stack(), but a sample that has no stack is in [unknown]. */
const uint32_t *export_stack(const struct dict *dict, uint32_t stack, size_t *ret_depth);

/*
 * For each object, the end of a mapping that starts at 0 and has all its frames. To be freed; NULL
 * if memory ran out.
 */
uint64_t *export_limits(const struct dict *dict);

/* Writes the first `length` bytes of clean text as XML or HTML, for content or an attribute. */
void export_markup(FILE *stream, const char *text, size_t length);
