/*
 * The lines and classes of a JavaScript source. V8 keeps neither: it counts lines only when asked
 * for a stack trace, and a method does not know its class. Positions count characters from 0.
 */
#pragma once

#include "lib/vec.h"

/* Where a class's name is in the source. The length is 0 for no class, or one with no name. */
struct class_name {
	uint32_t start, length;
};

/* From `start` to the next span, the text is directly in the body of this class. */
struct class_span {
	uint32_t start;
	struct class_name name;
};

struct outline {
	VEC(uint32_t) line_starts;
	VEC(struct class_span) spans;
};

/*
 * `text` has one byte for each character, 0x80 or more for a letter outside ASCII, and a NUL after
 * the last. A source whose brackets do not seem to match gets no classes. 0 or -ENOMEM.
 */
int outline_parse(const uint8_t *text, uint32_t length, struct outline *ret);
void outline_free(struct outline *outline);

/* The first line is 1. */
uint32_t outline_line(const struct outline *outline, uint32_t position);
/* The class that a function which starts here is a member of. */
struct class_name outline_class(const struct outline *outline, uint32_t position);
