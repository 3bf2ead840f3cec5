/*
 * The parts of the table builder. Each source of unwind facts first lists the spans of code that
 * it describes. The spans are sorted, and each then gives its rows, which go straight to the file.
 */
#pragma once

#include "daemon/symbols/code/trace.h"
#include "daemon/symbols/parse/fde.h"
#include "daemon/symbols/parse/gopclntab.h"
#include "daemon/symbols/parse/list.h"
#include "daemon/symbols/unwind/pages.h"

/* Of two spans that start together, the earlier here wins. */
enum source {
	SOURCE_EH_FRAME,
	SOURCE_GO,
	SOURCE_DEBUG_FRAME,
	SOURCE_STUB,
	SOURCE_DERIVED,
};

struct span {
	uint32_t start, end; /* File offsets. */
	uint32_t detail;     /* Where in its source it is described. */
	enum source source;
};

struct builder {
	Elf *elf, *debug;
	struct symbol_list symbols; /* See builder_symbols(). */
	bool has_symbols;
	struct layout layout;
	VEC(struct span) spans;
	struct cfi_section eh_frame, debug_frame;
	void *unpacked; /* What `debug_frame` points to, if it is compressed in the file. */
	struct go_table go;
	struct tracer tracer;
	struct page_writer writer;
};

/* Most files are described well enough without them. Short of memory it gives only some. */
static inline const struct symbol_list *builder_symbols(struct builder *builder)
{
	if (!builder->has_symbols)
		symbol_list_read(&builder->symbols, builder->elf, builder->debug);
	builder->has_symbols = true;
	return &builder->symbols;
}

/* The first `size` bytes at a file offset, as a number. */
static inline uint64_t builder_code_at(const struct builder *builder, uint64_t offset, size_t size)
{
	struct elf_bytes file = { 0 };

	file.start = (const uint8_t *)elf_rawfile(builder->elf, &file.size);
	return number_at(&file, offset, size);
}

/* Sets the span's ends. False if no code is at the address. */
static inline bool span_locate(const struct builder *builder, uint64_t address, uint64_t size,
			       struct span *span)
{
	const struct segment *segment = layout_segment(&builder->layout, address, true);
	uint64_t start;

	/* Linkers leave what they discarded at address 0, where the ELF header may be. */
	if (!segment || !address || !size)
		return false;
	start = segment->offset + address - segment->address;
	size = MIN(size, segment->address + segment->size - address);
	span->start = (uint32_t)start;
	span->end = (uint32_t)(start + size);
	return start <= UINT32_MAX && size <= UINT32_MAX - start;
}

/* Leaves out a span that is not code. */
static inline int span_add(struct builder *builder, uint64_t address, uint64_t size,
			   enum source source, uint64_t detail)
{
	struct span span = { .detail = (uint32_t)detail, .source = source };

	return span_locate(builder, address, size, &span) ? vec_push(&builder->spans, span) : 0;
}

/* Adds a row `distance` bytes into a span, unless that is past its end. */
static inline void span_add_row(struct builder *builder, const struct span *span, uint64_t distance,
				struct unwind_rule rule)
{
	if (distance < span->end - span->start)
		pages_add_row(&builder->writer, span->start + (uint32_t)distance, rule);
}

static inline struct unwind_rule rule_of_kind(unsigned int kind)
{
	return (struct unwind_rule){ .kind = (uint8_t)kind };
}

/* The sources, beside the stubs in daemon/symbols/arch.h: cfi.c, golang.c and gaps.c. */
void cfi_add_rows(struct builder *builder, const struct span *span);
void go_add_rows(struct builder *builder, const struct span *span);
/* Adds spans for all the code between the spans so far, which are sorted. */
int derived_add_spans(struct builder *builder);
void derived_add_rows(struct builder *builder, const struct span *span);
