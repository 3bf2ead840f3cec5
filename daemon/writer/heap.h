/* When freed memory goes back to the system. */
#pragma once

#include "daemon/config/config.h"

/* Sets the allocator up. Call it before there are threads. */
void heap_configure(const struct config *config);
/* Gives free memory back, if the daemon has grown enough since it last did. One thread only. */
void heap_tidy(void);
/* 0 if it is not known. */
uint64_t heap_resident_bytes(void);
