/* When freed memory goes back to the system. */
#pragma once

#include "lib/util.h"

/* Sets the allocator up for a limit on memory. Call it before there are threads. */
void heap_configure(uint64_t limit_bytes);
/* Gives free memory back, if the daemon has grown enough since it last did. Any thread. */
void heap_tidy(void);
/* 0 if it is not known. */
uint64_t heap_resident_bytes(void);
