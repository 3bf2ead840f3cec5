/*
 * Calls whose number, nesting and duration are planted, for the latency probes to find.
 *
 *   calls getppid|fsync|function COUNT [PAUSE_US]   that many calls; fsync needs $FILE
 *   calls threads COUNT                             tick() that many times on each of 4 threads
 *   calls nest DEPTH                                outer() around recurse(), 10 ms at each level
 *   calls marks DEPTH                               the same between getuid() and getgid()
 *   calls flicker COUNT                             CPU, sleep, CPU, all short; prints the CPU time
 *   calls tail COUNT                                serve() spins, but sleeps every tenth time
 *   calls varied COUNT                              prints how long each vary() took
 *   calls forks COUNT                               that many children, which each call exit
 *   calls block                                     reads standard input inside blocked()
 *   calls jump|exec|fexec|errors|interrupted        calls that end badly
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used))
#define MS 1000000L
/* Keeps a call from being a tail call, or being optimised away. */
#define KEEP() __asm__ volatile("" : : : "memory")

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static PROBED void compute(int64_t ns)
{
	for (int64_t end = now(CLOCK_THREAD_CPUTIME_ID) + ns; now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 20000; i++)
			KEEP();
}

static PROBED void doze(int64_t ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
	KEEP();
}

static PROBED void tick(void)
{
	KEEP();
}

static PROBED void recurse(long depth) /* NOLINT(misc-no-recursion): that is its purpose */
{
	doze(10 * MS);
	if (depth > 1)
		recurse(depth - 1);
	KEEP();
}

static PROBED void outer(long depth)
{
	doze(10 * MS);
	recurse(depth);
	KEEP();
}

/* Reading the thread's CPU clock would bring the scheduler's figures up to date. */
static void spin(int64_t ns)
{
	for (int64_t end = now(CLOCK_MONOTONIC) + ns; now(CLOCK_MONOTONIC) < end;)
		KEEP();
}

static PROBED void flicker(void)
{
	spin(MS / 2);
	doze(MS);
	spin(MS);
	KEEP();
}

static PROBED void serve(long number)
{
	if (number % 10 == 9)
		doze(300 * MS);
	else
		compute(15 * MS);
	KEEP();
}

static PROBED void vary(int64_t ns)
{
	doze(ns);
	KEEP();
}

static PROBED void blocked(void)
{
	char byte;

	puts("blocking");
	fflush(stdout);
	if (read(STDIN_FILENO, &byte, 1) < 0)
		perror("read");
}

static PROBED void leave(jmp_buf *to)
{
	if (to)
		longjmp(*to, 1);
	KEEP();
}

static PROBED void replace(void)
{
	execl("/proc/self/exe", "calls", "block", (char *)NULL);
	KEEP();
}

static void *tick_many(void *count)
{
	for (long i = 0; i < *(long *)count; i++)
		tick();
	return NULL;
}

static void run_threads(long count)
{
	pthread_t threads[4];

	for (size_t i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, tick_many, &count);
	for (size_t i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void run_marks(long depth)
{
	for (long i = 0; i < depth; i++) {
		syscall(SYS_getuid);
		doze(10 * MS);
	}
	for (long i = 0; i < depth; i++)
		syscall(SYS_getgid);
}

static void run_varied(long count)
{
	for (long i = 0; i < count; i++) {
		int64_t start = now(CLOCK_MONOTONIC);

		vary(2 * MS + i * 7919 % count * 18 * MS / count);
		printf("%lld\n", (long long)(now(CLOCK_MONOTONIC) - start));
	}
}

static void run_flicker(long count)
{
	int64_t start = now(CLOCK_THREAD_CPUTIME_ID);

	while (count--)
		flicker();
	printf("%lld\n", (long long)(now(CLOCK_THREAD_CPUTIME_ID) - start));
}

static void run_forks(long count)
{
	while (count--) {
		if (fork() == 0)
			syscall(SYS_exit, 0);
		wait(NULL);
	}
}

static void run_jump(void)
{
	jmp_buf here;

	if (!setjmp(here))
		leave(&here);
	doze(200 * MS);
	leave(NULL);
}

static void on_alarm(int signal)
{
}

/* A timer interrupts one read of a pipe, which the kernel restarts. */
static int run_interrupted(void)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
	struct itimerval timer = { .it_interval.tv_usec = 20000, .it_value.tv_usec = 20000 };

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
	blocked();
	return 0;
}

static int run_errors(void)
{
	for (int i = 0; i < 7; i++)
		syscall(SYS_fchdir, -1);
	for (int i = 0; i < 3; i++)
		syscall(SYS_fchdir, open("/dev/null", O_RDONLY));
	return (int)syscall(SYS_fchdir, open("/", O_RDONLY));
}

/* Pauses after every thousandth call, or after each if the pause is negative. */
static int run_repeated(const char *mode, long count, long pause_us)
{
	int fd = strcmp(mode, "fsync") ? -1 : open(getenv("FILE") ?: "", O_RDWR | O_CREAT, 0600);
	char kind = mode[1];

	for (long i = 1; i <= count; i++) {
		if (kind == 'e')
			syscall(SYS_getppid);
		else if (kind == 'u')
			tick();
		else if (fsync(fd) < 0)
			return 1;
		if (pause_us < 0 || (pause_us && i % 1000 == 0))
			doze(labs(pause_us) * 1000);
	}
	return 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;

	if (!strcmp(mode, "getppid") || !strcmp(mode, "fsync") || !strcmp(mode, "function"))
		return run_repeated(mode, count, argc > 3 ? strtol(argv[3], NULL, 10) : 0);
	if (!strcmp(mode, "errors"))
		return run_errors();
	if (!strcmp(mode, "interrupted"))
		return run_interrupted();
	if (!strcmp(mode, "threads"))
		run_threads(count);
	else if (!strcmp(mode, "nest"))
		outer(count);
	else if (!strcmp(mode, "marks"))
		run_marks(count);
	else if (!strcmp(mode, "flicker"))
		run_flicker(count);
	else if (!strcmp(mode, "tail"))
		for (long i = 0; i < count; i++)
			serve(i);
	else if (!strcmp(mode, "varied"))
		run_varied(count);
	else if (!strcmp(mode, "forks"))
		run_forks(count);
	else if (!strcmp(mode, "block"))
		blocked();
	else if (!strcmp(mode, "jump"))
		run_jump();
	else if (!strcmp(mode, "exec"))
		replace();
	else if (!strcmp(mode, "fexec"))
		return (int)syscall(SYS_execveat, AT_FDCWD, "/bin/true", argv, NULL, 0);
	else
		return 2;
	return 0;
}
