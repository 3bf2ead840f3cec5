/* Packs rows into pages (include/bpf/unwind.h), and writes each as soon as it is full. */
#pragma once

#include "include/bpf/unwind.h"
#include "lib/vec.h"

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

void pages_start(struct page_writer *writer, int fd);
/* Rows must come in rising order. An error is kept for pages_finish(). */
void pages_add_row(struct page_writer *writer, uint32_t offset, struct unwind_rule rule);
int pages_finish(struct page_writer *writer);
