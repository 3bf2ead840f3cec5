/*
 * The parts of the table builder. Each source of unwind facts first lists the spans of code that
 * it describes. The spans are sorted, and each then gives its rows, which go straight to the file.
 */
#pragma once

#include "daemon/symbols/parse/elf.h"
#include "daemon/symbols/unwind/cursor.h"
#include "include/bpf/unwind.h"
#include "lib/vec.h"

/* Of two spans that start together, the earlier here wins. */
enum source {
	SOURCE_EH_FRAME,
	SOURCE_GO,
	SOURCE_DEBUG_FRAME,
	SOURCE_STUB,
};

struct span {
	uint32_t start, end; /* File offsets. */
	uint32_t detail;     /* Where in its source it is described. */
	enum source source;
};

struct go_tables {
	struct region names, values, functions;
	size_t flags_offset; /* In a function's record. */
};

struct page_writer {
	int fd, error;
	struct unwind_page page;
	size_t rule_count;
	VEC(uint32_t) starts; /* Of the leaves written. */
	uint32_t pages;
	uint64_t digest;
	/* The last row is held back, since the next may replace it. */
	uint32_t held_offset;
	struct unwind_rule held, written;
};

struct builder {
	Elf *elf;
	struct layout layout;
	VEC(struct span) spans;
	struct region eh_frame, debug_frame;
	uint8_t *inflated;
	struct go_tables go;
	struct page_writer writer;
};

/* image.c */

/* Empty if there is no such section. */
struct region image_section_bytes(const struct builder *builder, const char *name);
/* The same for one section, which may be compressed. */
struct region image_debug_section_bytes(struct builder *builder, const char *name);
/* Up to `size` bytes that are linked at an address. */
struct region image_bytes_at(const struct builder *builder, uint64_t address, uint64_t size);
/* The 8 bytes at a file offset, or 0. */
uint64_t image_word(const struct builder *builder, uint64_t offset);
/* False if no code is at the address. */
bool image_make_span(const struct builder *builder, uint64_t address, uint64_t size,
		     struct span *ret);
/* Leaves out a span that is not code. */
int image_add_span(struct builder *builder, uint64_t address, uint64_t size, enum source source,
		   uint64_t detail);

/* pages.c: rows must come in rising order, and an error is kept for pages_finish(). */

void pages_start(struct page_writer *writer, int fd);
void pages_add_row(struct page_writer *writer, uint32_t offset, struct unwind_rule rule);
int pages_finish(struct page_writer *writer);

/* Adds a row `distance` bytes into a span, unless that is past its end. */
static inline void span_add_row(struct builder *builder, const struct span *span, uint64_t distance,
				struct unwind_rule rule)
{
	if (distance < span->end - span->start)
		pages_add_row(&builder->writer, span->start + (uint32_t)distance, rule);
}

static inline struct unwind_rule rule_of_kind(enum unwind_kind kind)
{
	return (struct unwind_rule){ .kind = (uint8_t)kind };
}

/* The sources: cfi_entries.c and cfi_rows.c, golang.c, stubs.c. */

int cfi_add_spans(struct builder *builder, enum source source);
void cfi_add_rows(struct builder *builder, const struct span *span);

int go_add_spans(struct builder *builder);
void go_add_rows(struct builder *builder, const struct span *span);

/* Fills gaps between the spans so far, which are sorted. */
int stubs_add_spans(struct builder *builder);
void stubs_add_rows(struct builder *builder, const struct span *span);
/* Adds the rows of what is left between two spans. `next` may be NULL. */
void stubs_fill_gap(struct builder *builder, uint32_t start, const struct span *next);
