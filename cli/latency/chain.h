/*
 * A stack as running text: "main > flush > fsync > [k] vfs_fsync > ...". It is made from any row
 * that has "frames" and "kernel_frames". The frames that every stack has, such as those above
 * main() and the system call entry, are left out.
 */
#pragma once

#include "cli/render/table.h"

#define DETAIL_INDENT 4

struct chain_frame {
	const char *name; /* Borrowed from the row. */
	bool kernel;
	bool always_shown; /* The innermost frame of a language: the place in the user's own code.
			    */
};

struct chain {
	VEC(struct chain_frame) frames;
};

/* The row's frames from `first` up to, but without, `end`. Sets `page->failed` if it must. */
struct chain chain_of(struct page *page, const json_t *row, size_t first, size_t end);
void chain_free(struct chain *chain);

/*
 * Adds frames to the page's last line, which is `indent` columns long, and goes on below at that
 * indent. If they need more than `max_lines` (0: no limit), some in the middle give way to "...".
 */
void page_chain(struct page *page, const struct chain_frame *frames, size_t count, size_t indent,
		size_t max_lines);
/* A row's whole stack, as details under a table's last row. */
void table_chain(struct page *page, struct table *table, const json_t *row);
