/* Names of threads, files, symbols and cgroups are untrusted. These keep them text. */
#pragma once

#include "lib/util.h"

/* True for valid UTF-8 with no control or bidirectional-override character. */
bool text_is_clean(const char *text, size_t length);
/* A copy in which each byte of anything else is spelled \xNN. NULL: out of memory. */
char *text_clean(const char *text, size_t length);
/*
 * Shortens each address in a name. Runtimes name what they generate after where it is, as the JVM
 * does the class of a lambda: "Main$$Lambda$1/0x00007f3c58000a08" becomes
 * "Main$$Lambda$1/0x...a08".
 */
void text_remove_addresses(char *name);

/*
 * Finds the likeliest intended word. Zero the struct, set `typed`, offer every candidate, then
 * read `best`, which is borrowed, and NULL if nothing was near.
 */
struct nearest {
	const char *typed, *best;
	size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);

/* The decimal number that follows a marker in a text, as in a file under /proc; else 0. */
uint64_t number_after(const char *text, const char *marker);
