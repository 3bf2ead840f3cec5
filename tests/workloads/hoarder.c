/* hoarder: takes memory in hoard() until it is killed. */
#include <stdlib.h>
#include <sys/mman.h>

#define CHUNK (4 << 20)
#define PAGE 4096

__attribute__((noinline)) static void hoard(void)
{
	volatile char *chunk =
		mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (chunk == MAP_FAILED)
		exit(1);
	for (size_t at = 0; at < CHUNK; at += PAGE)
		chunk[at] = 1;
}

int main(void)
{
	for (;;)
		hoard();
}
