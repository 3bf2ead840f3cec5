/*
 * Every interval needs about as much memory as the last, and to fault that in again costs a tenth
 * of the daemon's time. So a little is kept, unless `memory` is too small to spare it.
 */
#include "lib/heap.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/file.h"

#define MEMORY_FOR_SLACK (48 * MIB)
#define SLACK_BYTES (4 * MIB)
/* With less, code that ran once, such as SQLite's for a write, must not stay resident either. */
#define MEMORY_FOR_CODE (32 * MIB)

static uint64_t slack_bytes;
static bool releases_code;
static _Atomic int64_t settled_bytes; /* The least overhead since the last trim. */

void heap_configure(uint64_t limit_bytes)
{
	slack_bytes = limit_bytes >= MEMORY_FOR_SLACK ? SLACK_BYTES : 0;
	releases_code = limit_bytes < MEMORY_FOR_CODE;
	/* Fixed thresholds and few arenas give a large query's memory back to the system. */
	mallopt(M_MMAP_THRESHOLD, (int)MAX(slack_bytes / 4, 256 * KIB));
	mallopt(M_TRIM_THRESHOLD, (int)MAX(slack_bytes, 512 * KIB));
	mallopt(M_ARENA_MAX, 2);
	/* Or one byte of a stack, heap or library could take 2 MB. Helpers inherit this. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

uint64_t heap_resident_bytes(void)
{
	char line[128];
	const char *pages = file_read_line("/proc/self/statm", line, sizeof(line)) == 0
				    ? strchr(line, ' ')
				    : NULL;

	return pages ? strtoull(pages, NULL, 10) * (uint64_t)getpagesize() : 0;
}

void heap_release_pages(const void *data, size_t size)
{
	size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)data % page;

	if (size > skipped)
		madvise((char *)data + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

static int release_segments(struct dl_phdr_info *object, size_t size, void *data)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
			heap_release_pages((char *)object->dlpi_addr + segment->p_vaddr,
					   segment->p_filesz);
	}
	return 0;
}

void heap_release_code(void)
{
	dl_iterate_phdr(release_segments, NULL);
}

/* What is resident but not allocated: code, stacks and free memory. */
static int64_t overhead_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (int64_t)heap_resident_bytes() - (int64_t)(heap.uordblks + heap.hblkhd);
}

void heap_trim(void)
{
	malloc_trim(0);
	if (releases_code)
		heap_release_code();
	settled_bytes = overhead_bytes();
}

void heap_tidy(void)
{
	int64_t overhead = overhead_bytes();

	settled_bytes = MIN(settled_bytes, overhead);
	if (overhead >= settled_bytes + (int64_t)slack_bytes)
		heap_trim();
}
