/* The part of `why` that comes from samples: the causes of a call's time, and their stacks. */
#pragma once

#include "cli/latency/calls.h"

/* A sentence that names the largest causes. */
void page_main_causes(struct page *page);
/* Each cause with its call tree, in about `limit` branches for all; 0 shows every one. */
void page_breakdown(struct page *page, size_t limit);
/* The code that made the calls. */
void page_callers(struct page *page, size_t limit);
