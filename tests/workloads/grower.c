/*
 * Plants the growth of memory. It reads commands, one a line, and answers each with "done".
 *
 * - "malloc MB" keeps that much in keep_malloc(). So do mmap, populate, huge, shared and realloc.
 * - "churn MB" keeps a tenth of that in keep_amid_churn(), while churn() touches and frees it all.
 * - "faults MB" only touches and frees, and prints the nanoseconds for each page.
 * - "free", "discard", "swap", "allow_huge" and "again MB" act on what "mmap" kept.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define MB (1UL << 20)
#define PAGE 4096
#define HUGE_PAGE (2 * MB)

#define NAMED __attribute__((noinline))

static char *kept;
static size_t kept_size;
static void *volatile escaped;

static inline __attribute__((always_inline)) void touch(volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += PAGE)
		memory[at] = 1;
}

/* Huge pages come only where they are asked for, whatever the machine's setting. */
static char *map(size_t size, int flags, bool huge)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	madvise(memory, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return memory;
}

static char *map_aligned(size_t size, bool huge)
{
	char *memory = map(size + HUGE_PAGE, MAP_PRIVATE, huge);

	return memory + -(uintptr_t)memory % HUGE_PAGE;
}

NAMED static void keep_malloc(size_t size)
{
	for (size_t done = 0; done < size; done += 1024)
		escaped = memset(malloc(1008), 1, 1008);
}

NAMED static void keep_realloc(size_t size)
{
	char *memory = NULL;

	for (size_t done = 0; done < size; done += MB) {
		escaped = memory = realloc(memory, done + MB);
		touch(memory + done, MB);
		map(PAGE, MAP_PRIVATE, false);
	}
}

NAMED static void keep_mmap(size_t size)
{
	kept = map_aligned(size, false);
	kept_size = size;
	touch(kept, size);
}

NAMED static void keep_again(size_t size)
{
	touch(kept, size);
}

NAMED static void keep_populate(size_t size)
{
	escaped = map(size, MAP_PRIVATE | MAP_POPULATE, false);
}

NAMED static void keep_huge(size_t size)
{
	touch(map_aligned(size, true), size);
}

NAMED static void keep_shared(size_t size)
{
	touch(map(size, MAP_SHARED, false), size);
}

NAMED static void keep_amid_churn(size_t size)
{
	touch(map(size, MAP_PRIVATE, false), size);
}

NAMED static void churn(size_t size)
{
	char *memory = map(size, MAP_PRIVATE, false);

	touch(memory, size);
	munmap(memory, size);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void time_faults(size_t size)
{
	double began = seconds();

	for (size_t done = 0; done < size; done += 16 * MB)
		churn(16 * MB);
	printf("%.1f ", (seconds() - began) * 1e9 * PAGE / (double)size);
}

static int obey(const char *word, size_t size)
{
	static const struct {
		const char *word;
		void (*run)(size_t size);
	} sized[] = {
		{ "malloc", keep_malloc }, { "mmap", keep_mmap },     { "populate", keep_populate },
		{ "huge", keep_huge },	   { "shared", keep_shared }, { "realloc", keep_realloc },
		{ "again", keep_again },   { "faults", time_faults },
	};

	for (size_t i = 0; i < sizeof(sized) / sizeof(*sized); i++)
		if (strcmp(word, sized[i].word) == 0)
			sized[i].run(size);
	for (size_t done = 0; strcmp(word, "churn") == 0 && done < size; done += 40 * MB) {
		keep_amid_churn(4 * MB);
		churn(40 * MB);
	}
	if (strcmp(word, "free") == 0)
		return munmap(kept, kept_size);
	if (strcmp(word, "discard") == 0)
		return madvise(kept, kept_size, MADV_DONTNEED);
	if (strcmp(word, "swap") == 0)
		return madvise(kept, kept_size, MADV_PAGEOUT);
	if (strcmp(word, "allow_huge") == 0)
		return madvise(kept, kept_size, MADV_HUGEPAGE);
	return 0;
}

int main(void)
{
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		size_t size = strtoul(line + strcspn(line, " \n"), NULL, 10) * MB;

		puts(obey(strtok(line, " \n") ?: "", size) == 0 ? "done" : "refused");
		fflush(stdout);
	}
	return 0;
}
