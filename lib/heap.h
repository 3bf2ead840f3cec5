/* When freed memory, and code that has done its job, go back to the system. */
#pragma once

#include "lib/util.h"

/* Sets the allocator up for a limit on memory. Call it before there are threads. */
void heap_configure(uint64_t limit_bytes);
/* Gives free memory back. Any thread. */
void heap_trim(void);
/* The same, if enough has piled up since the last time. */
void heap_tidy(void);
/*
 * Unmaps the resident pages of all code and constants; those that are used again come back from the
 * page cache. It is for the end of a start, and also removes the breakpoints of a debugger.
 */
void heap_release_code(void);
/* Gives back the whole pages in a range. Those of the heap then read as zeros. */
void heap_release_pages(const void *data, size_t size);
/* 0 if it is not known. */
uint64_t heap_resident_bytes(void);
