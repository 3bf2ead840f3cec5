/*
 * Every interval needs about as much memory as the last, and to fault that in again costs a tenth
 * of the daemon's time. So a little is kept, unless `memory` is too small to spare it.
 */
#include "lib/heap.h"

#include <malloc.h>

#include "lib/file.h"

#define MEMORY_FOR_SLACK (48 * MIB)
#define SLACK_BYTES (4 * MIB)

static uint64_t slack_bytes;
static _Atomic uint64_t settled_bytes;

void heap_configure(uint64_t limit_bytes)
{
	slack_bytes = limit_bytes >= MEMORY_FOR_SLACK ? SLACK_BYTES : 0;
	/* Fixed thresholds and few arenas give a large query's memory back to the system. */
	mallopt(M_MMAP_THRESHOLD, (int)MAX(slack_bytes / 4, 256 * KIB));
	mallopt(M_TRIM_THRESHOLD, (int)MAX(slack_bytes, 512 * KIB));
	mallopt(M_ARENA_MAX, 2);
}

uint64_t heap_resident_bytes(void)
{
	char line[128];
	const char *pages = file_read_line("/proc/self/statm", line, sizeof(line)) == 0
				    ? strchr(line, ' ')
				    : NULL;

	return pages ? strtoull(pages, NULL, 10) * (uint64_t)getpagesize() : 0;
}

void heap_tidy(void)
{
	uint64_t resident = heap_resident_bytes();

	settled_bytes = MIN(settled_bytes, resident);
	if (resident && resident < settled_bytes + slack_bytes)
		return;
	malloc_trim(0);
	settled_bytes = heap_resident_bytes();
}
