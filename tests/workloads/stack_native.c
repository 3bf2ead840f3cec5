/*
 * stack_native SHAPE SECONDS: spends that much CPU time in a stack that unwind information does not
 * describe to its end, under the name SHAPE. Tests build it for glibc and for musl.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
/* Keeps a call from becoming a jump, and a variable from being optimised away. */
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
#define HUGE_PAGE (2UL << 20)

KEEP void spin(void)
{
	for (long i = 0; i < 1000000; i++)
		USE(i);
}

KEEP void own(void)
{
	spin();
	USE(0);
}

KEEP int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

KEEP void sort(void)
{
	static int numbers[4096];

	for (unsigned int i = 0; i < 4096; i++)
		numbers[i] = (int)(i * 2654435761U % 65521);
	qsort(numbers, 4096, sizeof(*numbers), compare);
	USE(0);
}

KEEP void reads(void)
{
	static char buffer[1 << 16];
	static int fd;

	fd = fd ?: open("/dev/zero", O_RDONLY);
	for (int i = 0; i < 100; i++)
		USE(read(fd, buffer, sizeof(buffer)));
}

KEEP void formats(void)
{
	char text[64];

	for (int i = 0; i < 1000; i++)
		USE(snprintf(text, sizeof(text), "%d %s %g", i, "word", i / 7.0));
}

KEEP void *thread_main(void *argument)
{
	for (int i = 0; i < 10; i++)
		own();
	return NULL;
}

KEEP void thread(void)
{
	pthread_t id;

	if (pthread_create(&id, NULL, thread_main, NULL) == 0)
		pthread_join(id, NULL);
	USE(0);
}

KEEP void handler(int number)
{
	spin();
	USE(1);
}

KEEP void interrupted(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	USE(0);
}

#ifdef __GLIBC__
static ucontext_t scheduler, context;

KEEP void fiber_main(void)
{
	for (;;) {
		own();
		swapcontext(&context, &scheduler);
	}
}

KEEP void fiber(void)
{
	static char stack[1 << 16];

	if (!context.uc_stack.ss_sp) {
		getcontext(&context);
		context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
		makecontext(&context, fiber_main, 0);
	}
	swapcontext(&scheduler, &context);
	USE(0);
}
#endif

#ifdef MOVED_TEXT
/* A huge page of its own, with the rest of the text on both sides. */
void moved(void);
__asm__(".pushsection .text.moved, \"ax\"\n.balign 1 << 21\n.type moved, @function\nmoved:\n"
	".cfi_startproc\npush %rax\n.cfi_adjust_cfa_offset 8\ncall spin\npop %rax\n"
	".cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n.size moved, . - moved\n"
	".balign 1 << 21, 0xcc\n.popsection\n");

static int move_text(void)
{
	char *copy = mmap(NULL, HUGE_PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		return -1;
	memcpy(copy, (void *)moved, HUGE_PAGE);
	return mprotect(copy, HUGE_PAGE, PROT_READ | PROT_EXEC) < 0 ||
	       mremap(copy, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) != moved;
}

KEEP void huge(void)
{
	static int is_moved;

	if (!is_moved++ && move_text())
		abort();
	moved();
	USE(0);
}
#endif

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "own", own },		{ "sort", sort },     { "reads", reads },
	{ "formats", formats }, { "thread", thread }, { "signal", interrupted },
#ifdef __GLIBC__
	{ "fiber", fiber },
#endif
#ifdef MOVED_TEXT
	{ "huge", huge },
#endif
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 3 && i < sizeof(shapes) / sizeof(shapes[0]); i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		prctl(PR_SET_NAME, argv[1]);
		for (double end = strtod(argv[2], NULL) * CLOCKS_PER_SEC; (double)clock() < end;)
			shapes[i].run();
		prctl(PR_SET_NAME, "exiting");
		return 0;
	}
	fputs("usage: stack_native SHAPE SECONDS\n", stderr);
	return 2;
}
