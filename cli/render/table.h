/*
 * Tables on a page. Columns are as wide as their cells. The page owns the table. Like the page,
 * these never fail, and they accept the NULL that page_table() returns when memory has run out.
 *
 *	struct table *table = page_table(page);
 *
 *	table_column(table, "Self", COLUMN_RIGHT);
 *	table_column(table, "Symbol", COLUMN_SHRINK);
 *	json_array_foreach(rows, i, row) {
 *		table_row(table, row);
 *		table_percent(table, json_double(row, "self_percent"));
 *		table_text(table, json_text(row, "symbol"));
 *	}
 */
#pragma once

#include "cli/render/page.h"

#define COLUMN_LEFT 0U
#define COLUMN_RIGHT 1U
#define COLUMN_SHRINK 2U    /* On a narrow terminal its cells may lose their ends, */
#define COLUMN_KEEP_TAIL 4U /* or with this their beginnings, as suits paths. */
#define COLUMN_MINOR 8U	    /* With COLUMN_SHRINK: it gives up its room before the others do. */

struct table *page_table(struct page *page);
/* If every title is "", the table has no heading. */
void table_column(struct table *table, const char *title, unsigned int flags);
/* Starts a row. `row` is its JSON, for the browser, or NULL. Takes a reference of its own. */
void table_row(struct table *table, const json_t *row);

/* Each of these adds the row's next cell. */
void table_cell(struct table *table, enum style style, const char *format, ...) PRINTF(3, 4);
/* "-" for "". */
void table_text(struct table *table, const char *text);
/* A string or a number of the row's JSON; "-" if it is missing, null or "". */
void table_field(struct table *table, const char *key);
/* "12.34%", in its share_style(). */
void table_percent(struct table *table, double percent);
void table_count(struct table *table, uint64_t count);
void table_duration(struct table *table, uint64_t ns);

/* Whether a column has anything to show: some row has this key, and not as 0, false or "". */
bool any_row_has(const json_t *rows, const char *key);

/* A line under the row that takes no part in the columns: a frame of its stack, say. */
void table_detail(struct table *table, enum style style, const char *format, ...) PRINTF(3, 4);
/* A note that the limit cut the table, if `shown` is less than `total`. */
void page_note_limit(struct page *page, size_t shown, size_t total);

/* Pads and cuts the cells to fit their columns. page_layout() calls it. */
void table_layout(struct table *table);
