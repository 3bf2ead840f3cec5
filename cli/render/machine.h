/* Draws the answer of io.profd.machine.Figures, which is in `page->json`, as text. */
#pragma once

#include "cli/render/table.h"

/* A value in a series' unit: "12.5%", "3.20 MB/s". */
struct figure format_in_unit(const char *unit, double value);

/* How many slices the charts of machine_charts() have room for on this page. */
size_t machine_chart_slices(const struct page *page);
/* A row for each figure, with a small chart. Unless `all`, only the main ones and those that stir.
 */
void machine_charts(struct page *page, bool all);
/* A table for the machine and for each device, with a row for each slice. */
void machine_tables(struct page *page);
