/* From a finished page to the screen. */
#pragma once

#include "cli/render/page.h"

/* Pads the tables and appends the notes. Afterwards `lines` is exactly what to show. */
int page_layout(struct page *page);
/* Lays the page out and writes it. Colour goes only to a terminal, and not under NO_COLOR. */
int page_print(struct page *page, FILE *stream);
/* A page as wide as the stream's terminal, if it is one. */
struct page page_for(FILE *stream);
