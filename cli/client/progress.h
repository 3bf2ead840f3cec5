/* One line on standard error that shows long work going on. Only on a terminal. */
#pragma once

#include "lib/util.h"

/* Zero it, and give it __cleanup(progress_clear). Work that ends quickly shows nothing. */
struct progress {
	int64_t started_ns, drawn_ns;
};

/* Cheap enough to call often. The time that has passed is added to the text. */
void progress_show(struct progress *progress, const char *format, ...) PRINTF(2, 3);
void progress_clear(struct progress *progress);
