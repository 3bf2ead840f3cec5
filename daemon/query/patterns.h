/* The patterns that users give for names. */
#pragma once

#include "lib/dict.h"

/* Every pattern is shorter than this. */
#define PATTERN_MAX 4096

/* The length of a label's first part, and the text after that many parts. */
size_t label_part_length(const char *text);
const char *label_skip_parts(const char *text, int parts);

/*
 * A shell pattern. Text that equals the pattern always matches, and a backslash is an ordinary
 * character, so any name can be pasted from the output. "[kernel]" is a name, not a set of letters.
 */
bool glob_matches(const char *pattern, const char *text);
/* The same, for a piece of a longer text. */
bool piece_matches(const char *pattern, const char *text, size_t length);
/* By its name, with or without the brackets of "[nfs]", or by its path. */
bool object_matches(const struct dict *dict, uint32_t object, const char *pattern);
/* As that label's own option means it: a cgroup with those below it, a unit without ".service". */
bool label_matches(const struct dict *dict, uint32_t labels, enum label label, const char *pattern);

/* The dictionary's name that is nearest to a pattern. NULL if one matches it, or none is near. */
const char *nearest_label(const struct dict *dict, enum label label, const char *pattern);
const char *nearest_dso(const struct dict *dict, const char *pattern);
