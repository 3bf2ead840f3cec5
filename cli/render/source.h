/*
 * Reads source files for `annotate`. Their paths come from programs that anyone may have written,
 * so root reads them as the user whose program it is. A file that may not be the one that ran is
 * not read.
 */
#pragma once

#include "lib/json.h"
#include "lib/util.h"

/* These return the file's text, which the caller frees, or NULL. */

/* A source file that a binary's debug information names. `owner` is that information's. */
char *source_of_binary(const char *binary, uid_t owner, const char *path);
/* That of a managed function, from the reply of io.profd.annotate. *ret_note is a sentence or NULL.
 */
char *source_of_function(const json_t *reply, const char **ret_note);

/* The start of the line that is `count` lines after the one at `text`. NULL if there is none. */
const char *source_skip_lines(const char *text, uint64_t count);
/* Copies as much of the line as fits, with spaces for tabs. `line` may be NULL. */
void source_copy_line(char *buffer, size_t size, const char *line);
