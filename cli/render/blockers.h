/* The lines with which `waits` and `why` name the blockers behind a cause. */
#pragma once

#include "cli/render/page.h"

/* Adds one for each of the "blockers" in `page->json` that has this cause. */
void page_blockers_of(struct page *page, const char *cause, size_t indent);
