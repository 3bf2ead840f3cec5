/*
 * stack_shapes SHAPE SECONDS [NUMBER]: spends that much CPU time in a stack of a known shape, under
 * the name SHAPE. Tests build it with several compilers, and without frame pointers.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
/* Keeps a call from becoming a jump, and a variable from being optimised away. */
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
#define PAGE 4096UL

static double budget;
static long number;

/* main() calls the library through these two, so that the loader is never right under it. */
static KEEP void set_name(const char *name)
{
	prctl(PR_SET_NAME, name);
	USE(name);
}

static KEEP double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

KEEP void spin(long rounds)
{
	for (long i = 0; i < rounds; i++)
		USE(i);
}

KEEP void inner(void)
{
	spin(1000000);
	USE(0);
}

KEEP void outer(void)
{
	inner();
	USE(0);
}

/* Both are aligned, so that a turn of either loop takes the same time. */
KEEP __attribute__((aligned(64))) void three_quarters(long rounds)
{
	for (long i = 0; i < 3 * rounds; i++)
		USE(i);
}

KEEP __attribute__((aligned(64))) void one_quarter(long rounds)
{
	for (long i = 0; i < rounds; i++)
		USE(i);
}

/* Its length varies, so that on no machine does it keep in step with the samples. */
KEEP void split(void)
{
	static uint32_t seed;

	for (int i = 0; i < 10; i++) {
		long rounds = 70000 + (long)(seed >> 16);

		three_quarters(rounds);
		one_quarter(rounds);
		seed = seed * 69069 + 1;
	}
	USE(0);
}

KEEP void recurse(long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		inner();
	USE(0);
}

KEEP void deep(void)
{
	recurse(number);
	USE(0);
}

/* With LD_BIND_NOT set, each of these calls goes through the dynamic loader. */
KEEP void plt(void)
{
	for (int i = 0; i < 2000; i++)
		USE(pthread_getconcurrency());
}

KEEP void vdso(void)
{
	for (int i = 0; i < 10000; i++)
		USE(seconds(CLOCK_MONOTONIC) > 0);
}

KEEP void copy(void)
{
	static char buffer[1 << 20];

	memmove(buffer + 1, buffer, sizeof(buffer) - 1);
	USE(buffer);
}

KEEP void system_call(void)
{
	for (int i = 0; i < 1000; i++)
		USE(syscall(SYS_getppid));
}

KEEP void fault(void)
{
	char *memory = mmap(NULL, 64 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; memory != MAP_FAILED && i < 64; i++)
		memory[i * PAGE] = 1;
	munmap(memory, 64 * PAGE);
	USE(0);
}

KEEP void realigned_frame(size_t size)
{
	char fixed[256] __attribute__((aligned(256)));
	char varying[size];

	USE(fixed);
	USE(varying);
	inner();
	USE(0);
}

KEEP void realigned(void)
{
	realigned_frame((size_t)number + 100);
	USE(0);
}

KEEP void large(void)
{
	char buffer[3 << 20];

	USE(buffer);
	inner();
	USE(0);
}

KEEP void handler(int signal_number)
{
	inner();
	USE(0);
}

KEEP void interrupted(void)
{
	raise(SIGUSR1);
	USE(0);
}

KEEP void *thread_main(void *argument)
{
	for (int i = 0; i < 10; i++)
		outer();
	return NULL;
}

KEEP void thread(void)
{
	pthread_t id;

	if (pthread_create(&id, NULL, thread_main, NULL) == 0)
		pthread_join(id, NULL);
	USE(0);
}

/*
 * Neither has unwind information, and both move the stack pointer by an amount that their code does
 * not show. The first keeps a frame pointer; the second's is `bait`.
 */
void with_frame_pointer(void);
void with_garbage(const void *bait);
#ifdef __x86_64__
__asm__(".text\n.balign 16\n.type with_frame_pointer, @function\nwith_frame_pointer:\n"
	"push %rbp; mov %rsp, %rbp; mov $64, %eax; sub %rax, %rsp; call inner; .nops 32; leave; ret\n"
	".size with_frame_pointer, . - with_frame_pointer\n"
	".type with_garbage, @function\nwith_garbage:\n"
	"push %rbp; mov %rdi, %rbp; mov $64, %eax; sub %rax, %rsp; call inner; .nops 32\n"
	"mov $64, %eax; add %rax, %rsp; pop %rbp; ret\n"
	".size with_garbage, . - with_garbage\n");
#else
__asm__(".text\n.balign 16\n.type with_frame_pointer, @function\nwith_frame_pointer:\n"
	"stp x29, x30, [sp, #-48]!; mov x29, sp; and x9, x0, #16; sub sp, sp, x9; bl inner\n"
	"mov sp, x29; ldp x29, x30, [sp], #48; ret\n"
	".size with_frame_pointer, . - with_frame_pointer\n"
	".type with_garbage, @function\nwith_garbage:\n"
	"stp x29, x30, [sp, #-16]!; mov x29, x0; and x9, x0, #16; sub sp, sp, x9; bl inner\n"
	"and x9, x29, #16; add sp, sp, x9; ldp x29, x30, [sp], #16; ret\n"
	".size with_garbage, . - with_garbage\n");

/* Generated code whose frame pointer says nothing of where its caller's frame begins. */
KEEP void generated(void)
{
	/* stp x29, x30, [sp, #-48]!; mov x29, sp; ldr x1, [x0]; blr x1; ldp ...; ret */
	static const uint32_t code[] = { 0xa9bd7bfd, 0x910003fd, 0xf9400001,
					 0xd63f0020, 0xa8c37bfd, 0xd65f03c0 };
	static char *copy;
	void (*callees[])(void) = { inner, inner };

	if (!copy) {
		copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy, code, sizeof(code));
		__builtin___clear_cache(copy, copy + sizeof(code));
	}
	qsort(callees, 2, sizeof(*callees), (int (*)(const void *, const void *))copy);
	USE(0);
}
#endif

KEEP void no_row(void)
{
	with_frame_pointer();
	USE(0);
}

KEEP void never_called(void)
{
	__asm__ volatile(".rept 64\nnop\n.endr");
}

KEEP void garbage(void)
{
	uintptr_t bait[2] = { (uintptr_t)bait, (uintptr_t)never_called + 40 };

	with_garbage(bait);
	USE(0);
}

KEEP void spawn(void)
{
	pid_t child =
		vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it is the shape. */

	if (child == 0) {
		execl("/proc/self/exe", "stack_shapes", "nothing", "0", NULL);
		_exit(1);
	}
	waitpid(child, NULL, 0);
	USE(0);
}

/* Each bit of the path picks a function. The last is odd() if an odd number were right(). */
void branch(unsigned path, int levels, int ones);

#define BRANCH(name, bit)                                                                          \
	KEEP void name(unsigned path, int levels, int ones)                                        \
	{                                                                                          \
		branch(path >> 1, levels - 1, ones + (bit));                                       \
		USE(bit);                                                                          \
	}

BRANCH(left, 0)
BRANCH(right, 1)

KEEP void even(void)
{
	spin(20000);
	USE(0);
}

KEEP void odd(void)
{
	spin(20000);
	USE(1);
}

KEEP void branch(unsigned path, int levels, int ones)
{
	if (!levels)
		(ones % 2 ? odd : even)();
	else
		(path & 1 ? right : left)(path, levels, ones);
	USE(0);
}

KEEP void distinct(void)
{
	static unsigned path;

	for (int i = 0; i < 64; i++)
		branch(path++, 24, 0);
}

KEEP void wait_until(double time)
{
	while (seconds(CLOCK_MONOTONIC) < time)
		;
}

KEEP void early(double until)
{
	wait_until(until);
	USE(0);
}

KEEP void late(double until)
{
	wait_until(until);
	USE(1);
}

/* Keeps exact time, NUMBER times a second: a quarter of each cycle early, and the rest late. */
KEEP void periodic(void)
{
	double hz = (double)number, cycle = (double)(long)(seconds(CLOCK_MONOTONIC) * hz);

	for (int i = 0; i < 10; i++) {
		early((cycle + i + 0.25) / hz);
		late((cycle + i + 1) / hz);
	}
}

static int make_mappings(size_t count)
{
	char *memory = mmap(NULL, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; memory != MAP_FAILED && i < count; i += 2)
		if (mprotect(memory + i * PAGE, PAGE, PROT_READ | PROT_EXEC) < 0)
			return -1;
	return memory == MAP_FAILED ? -1 : 0;
}

static void *churn_mappings(void *argument)
{
	for (;;)
		munmap(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
	return NULL;
}

static int prepare(const char *shape)
{
	static char other_stack[1 << 18];
	struct sigaction action = { .sa_handler = handler };
	pthread_t id;

	if (strcmp(shape, "mappings") == 0)
		return make_mappings((size_t)number) ||
		       pthread_create(&id, NULL, churn_mappings, NULL);
	if (strcmp(shape, "altstack") == 0) {
		action.sa_flags = SA_ONSTACK;
		sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) },
			    NULL);
	}
	return sigaction(SIGUSR1, &action, NULL);
}

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "plain", outer },
	{ "split", split },
	{ "deep", deep },
	{ "plt", plt },
	{ "loader", plt },
	{ "vdso", vdso },
	{ "copy", copy },
	{ "syscall", system_call },
	{ "fault", fault },
	{ "realigned", realigned },
	{ "large", large },
	{ "signal", interrupted },
	{ "altstack", interrupted },
	{ "thread", thread },
	{ "no_row", no_row },
	{ "garbage", garbage },
	{ "spawn", spawn },
	{ "distinct", distinct },
	{ "periodic", periodic },
	{ "mappings", outer },
	{ "nothing", outer },
#ifdef __aarch64__
	{ "generated", generated },
#endif
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 2 && i < sizeof(shapes) / sizeof(shapes[0]); i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		budget = strtod(argv[2], NULL);
		number = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
		if (prepare(argv[1]) != 0) {
			perror(argv[1]);
			return 1;
		}
		/* A first run also faults code in and resolves calls, which are other stacks. */
		if (shapes[i].run == fault || shapes[i].run == copy) {
			shapes[i].run();
			seconds(CLOCK_PROCESS_CPUTIME_ID);
		}
		set_name(argv[1]);
		budget += budget > 0 ? seconds(CLOCK_PROCESS_CPUTIME_ID) : 0;
		while (seconds(CLOCK_PROCESS_CPUTIME_ID) < budget)
			shapes[i].run();
		if (budget > 0) /* What exit() does has other stacks. */
			set_name("exiting");
		return 0;
	}
	fputs("usage: stack_shapes SHAPE SECONDS [NUMBER]\n", stderr);
	return 2;
}
