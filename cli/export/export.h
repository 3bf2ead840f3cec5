/*
 * What the export formats share. Each writer returns 0 or a negative errno, and leaves errors of
 * the stream for its caller to find with ferror().
 */
#pragma once

#include "cli/client/profile.h"

/* The labels that json and pprof keep. */
#define EXPORT_LABELS (ALL_LABELS & ~LABEL_BIT(LABEL_DURING_BUCKETS))

/* `*ret_faint` is the number of stacks that were too light to get a line of their own. */
int folded_write(const struct profile *profile, FILE *stream, size_t *ret_faint);
int json_profile_write(const struct profile *profile, FILE *stream);
int speedscope_write(const struct profile *profile, FILE *stream);

typedef int (*export_fn)(void *data, FILE *stream);

/* Has `write` fill a file, which appears whole or not at all. NULL or "-" is standard output. */
int export_to(const char *path, export_fn write, void *data, struct error *error);

/* The time that the profile observed, which is less than its span if that has gaps. */
uint64_t export_observed_ns(const struct profile *profile);

struct caption {
	char text[512];
};

/* "2026-12-25 03:10:00 to 03:15:00 UTC" */
struct caption export_window(const struct profile *profile);
/* "CPU time on HOST" */
struct caption export_title(const struct profile *profile);
/* The header's filter, as options: "--comm cc1". The caller frees it. NULL: out of memory. */
char *export_filter(const json_t *header);
/* The sentences that belong beside the result: why it is empty, losses and notices. Or NULL. */
json_t *export_notes(const json_t *header);
/* The same on standard error, where they may name options too. */
int export_print_notes(const json_t *header);

/* Writes clean text as a JSON string, which is safe inside an HTML script element too. */
void export_json_string(FILE *stream, const char *text);
/* Writes the first `length` bytes of clean text as XML or HTML, for content or an attribute. */
void export_markup(FILE *stream, const char *text, size_t length);
