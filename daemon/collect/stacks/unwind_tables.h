/*
 * The unwind tables that are in the kernel. Files with the same table, such as one library in
 * many containers, share it. When room runs out, those unused for longest go. Any thread.
 */
#pragma once

#include "lib/json.h"

/* What the kernel takes for one page. */
#define UNWIND_PAGE_COST 2048

struct unwind_tables;

/* The descriptors, which are borrowed, and the sizes of `shared_tables` and `shared_pages`. */
struct unwind_maps {
	int tables_fd, pages_fd;
	uint32_t max_files, max_pages;
};

int unwind_tables_new(const struct unwind_maps *maps, struct unwind_tables **ret);
void unwind_tables_free(struct unwind_tables *tables);

/* A stack met this code. `now` is the clock, in intervals. True if its table is to be asked for. */
bool unwind_tables_use(struct unwind_tables *tables, uint64_t code_id, uint32_t now);
/* See unwind_tables_offer(). */
void unwind_tables_load(struct unwind_tables *tables, uint64_t code_id, int table_fd);
/* Turning them off takes every table out of the kernel, and refuses those still on their way. */
void unwind_tables_enable(struct unwind_tables *tables, bool enabled);

struct unwind_usage {
	uint64_t files, tables, bytes, limit_bytes, evictions;
};

struct unwind_usage unwind_tables_usage(struct unwind_tables *tables);
