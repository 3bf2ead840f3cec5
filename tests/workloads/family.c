/*
 * Starts processes that use known amounts.
 *
 *	family known DIR    one child of each kind; prints what wait4() says of each, as JSON lines
 *	family storm COUNT  that many children that end at once; prints what they used in all
 *	family threads      two threads whose names begin alike, which run for 100 and 300 ms
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MB (1024L * 1024)
#define INSTANT_CHILDREN 100

static void *burn(void *milliseconds)
{
	struct timespec now;

	do {
		for (volatile int i = 0; i < 20000; i++)
			continue;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while (now.tv_sec * 1000 + now.tv_nsec / 1000000 < (long)milliseconds);
	return NULL;
}

static char *touch(size_t bytes)
{
	char *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memset(memory, 1, bytes);
}

static void burner(void)
{
	burn((void *)150);
}

/* Its first thread ends before the others, and they end at different times. */
static void threaded(void)
{
	pthread_t thread;

	for (long i = 1; i <= 3; i++)
		pthread_create(&thread, NULL, burn, (void *)(i * 30));
	pthread_exit(NULL);
}

static void writer(void)
{
	int fd = open("data", O_WRONLY | O_CREAT, 0600);

	if (write(fd, touch(8 * MB), 8 * MB) < 0 || fsync(fd) < 0)
		exit(1);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static void reader(void)
{
	if (read(open("data", O_RDONLY), touch(8 * MB), 8 * MB) < 0)
		exit(1);
}

static void grower(void)
{
	munmap(touch(64 * MB), 64 * MB);
}

static void failer(void)
{
	exit(3);
}

static void crasher(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	raise(SIGSEGV);
}

static void instant(void)
{
}

static long cpu_ns(const struct rusage *usage)
{
	return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000000L +
	       (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000L;
}

static void run_child(const char *name, void (*body)(void))
{
	struct rusage usage;
	pid_t pid = fork();

	if (!pid) {
		prctl(PR_SET_NAME, name);
		body();
		_exit(0);
	}
	wait4(pid, NULL, 0, &usage);
	printf("{\"comm\": \"%s\", \"pid\": %d, \"cpu_ns\": %ld, \"peak_rss_bytes\": %ld, \"read_bytes\": %ld, \"written_bytes\": %ld, \"minor_faults\": %ld, \"major_faults\": %ld}\n",
	       name, pid, cpu_ns(&usage), usage.ru_maxrss * 1024, usage.ru_inblock * 512,
	       usage.ru_oublock * 512, usage.ru_minflt, usage.ru_majflt);
	fflush(stdout);
}

#define RUN_CHILD(body) run_child(#body, body)

static void known(void)
{
	RUN_CHILD(burner);
	RUN_CHILD(threaded);
	RUN_CHILD(writer);
	RUN_CHILD(reader);
	RUN_CHILD(grower);
	RUN_CHILD(failer);
	RUN_CHILD(crasher);
	for (int i = 0; i < INSTANT_CHILDREN; i++)
		RUN_CHILD(instant);
}

static void storm(long count)
{
	struct rusage usage;

	for (long i = 0; i < count; i++) {
		if (!fork())
			_exit(0);
		wait(NULL);
	}
	getrusage(RUSAGE_CHILDREN, &usage);
	printf("{\"pid\": %d, \"cpu_ns\": %ld, \"minor_faults\": %ld}\n", getpid(), cpu_ns(&usage),
	       usage.ru_minflt);
}

static void *named_thread(void *milliseconds)
{
	char name[32];

	snprintf(name, sizeof(name), "request-handler-%ld", (long)milliseconds);
	prctl(PR_SET_NAME, name);
	printf("%d\n", gettid());
	return burn(milliseconds);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 3 && !strcmp(argv[1], "known") && chdir(argv[2]) == 0) {
		known();
	} else if (argc == 3 && !strcmp(argv[1], "storm")) {
		storm(strtol(argv[2], NULL, 10));
	} else if (argc == 2 && !strcmp(argv[1], "threads")) {
		for (long milliseconds = 100; milliseconds <= 300; milliseconds += 200) {
			pthread_create(&thread, NULL, named_thread, (void *)milliseconds);
			pthread_join(thread, NULL);
		}
	} else {
		return 2;
	}
	return 0;
}
