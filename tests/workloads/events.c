/* Causes a known number of events: `events faults N`, `events calls N` or `events sleeps N`. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static long (*cause)(long count);

static KEEP long touch_pages(long count)
{
	size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, page * count, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, page * count, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++)
		memory[page * i] = 1;
	return count;
}

static KEEP long make_calls(long count)
{
	for (long i = 0; i < count; i++)
		syscall(SYS_getppid);
	return count;
}

static KEEP long take_naps(long count)
{
	for (long i = 0; i < count; i++)
		usleep(1000);
	return count;
}

static KEEP long three_quarters(long count)
{
	return cause(3 * count) + 3;
}

static KEEP long one_quarter(long count)
{
	return cause(count) + 1;
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0, done = 0;

	if (count < 40)
		return 2;
	cause = strcmp(argv[1], "faults") == 0	? touch_pages
		: strcmp(argv[1], "calls") == 0 ? make_calls
						: take_naps;
	cause(0); /* The C library's code is faulted in here, and not in what is counted. */
	for (int round = 0; round < 10; round++)
		done += three_quarters(count / 40) + one_quarter(count / 40);
	return done == 0;
}
