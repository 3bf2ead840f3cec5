/*
 * A small service with faults that a signal turns on, and the jobs that can harm it. Copy it to
 * give it another name.
 *
 *   shop serve LEDGER THREADS   Each thread serves 50 requests a second under a shared lock on the
 *                               file. SIGUSR1: each also runs check_signature(), which takes eight
 *                               times as long as the rest. SIGUSR2: each keeps 400 KB, in
 *                               remember_session(). SIGHUP ends both. SIGALRM: it crashes in
 *                               parse_header().
 *   shop backup LEDGER SECONDS  Holds the file locked for that long, in copy_all().
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define REQUEST_NS 1000000
#define SESSION_BYTES (400 << 10)
#define MOST_SESSIONS 1500

static volatile sig_atomic_t fault;
static void *volatile session;

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline __attribute__((always_inline)) void compute(int64_t ns)
{
	for (int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

NOINLINE void render_page(void)
{
	compute(REQUEST_NS);
}

NOINLINE void check_signature(void)
{
	compute(8 * REQUEST_NS);
}

NOINLINE void remember_session(void)
{
	static int sessions;

	if (sessions++ < MOST_SESSIONS && (session = malloc(SESSION_BYTES)))
		memset(session, 1, SESSION_BYTES);
	__asm__ volatile("" ::: "memory");
}

NOINLINE void parse_header(void)
{
	*(volatile int *)(uintptr_t)8 = 0; /* NOLINT(performance-no-int-to-ptr) */
}

NOINLINE void read_ledger(int fd)
{
	flock(fd, LOCK_SH);
	flock(fd, LOCK_UN);
}

NOINLINE void handle_request(int fd)
{
	if (fault == SIGALRM)
		parse_header();
	read_ledger(fd);
	if (fault == SIGUSR1)
		check_signature();
	if (fault == SIGUSR2)
		remember_session();
	render_page();
}

static void *serve(void *ledger)
{
	int fd = open(ledger, O_RDONLY | O_CREAT, 0644);

	for (;;) {
		handle_request(fd);
		usleep(19000);
	}
	return NULL;
}

NOINLINE void copy_all(double seconds)
{
	for (int64_t end = clock_ns(CLOCK_MONOTONIC) + (int64_t)(seconds * 1e9);
	     clock_ns(CLOCK_MONOTONIC) < end;)
		usleep(200000);
}

static void set_fault(int number)
{
	fault = number;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 4)
		return 2;
	if (strcmp(argv[1], "backup") == 0) {
		flock(open(argv[2], O_RDONLY | O_CREAT, 0644), LOCK_EX);
		copy_all(strtod(argv[3], NULL));
		return 0;
	}
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGUSR1, set_fault);
	signal(SIGUSR2, set_fault);
	signal(SIGHUP, set_fault);
	signal(SIGALRM, set_fault);
	for (long i = strtol(argv[3], NULL, 10); i > 1; i--)
		pthread_create(&thread, NULL, serve, argv[2]);
	serve(argv[2]);
}
