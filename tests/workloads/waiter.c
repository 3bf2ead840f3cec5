/*
 * waiter KIND[=COUNT]... - starts threads that wait in known ways, prints "ready", and runs until
 * it is killed. Each thread is named after its kind and waits in the function wait_KIND().
 */
#include <err.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
/* A fast disk has written one page before the waiting thread's stack can be read. */
#define LONG_WRITE_BYTES (256 * PAGE)
#define MS 1000000L
#define PLANTED __attribute__((noinline))

pthread_mutex_t planted_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t planted_rwlock = PTHREAD_RWLOCK_INITIALIZER;

static int must(long result)
{
	if (result < 0)
		err(1, "a system call failed");
	return (int)result;
}

PLANTED void wait_sleep(void)
{
	for (;;)
		usleep(300000);
}

PLANTED void wait_long_sleep(void)
{
	for (;;)
		sleep(100000);
}

PLANTED void wait_pipe(void)
{
	int ends[2];
	char byte;

	must(pipe(ends));
	must(read(ends[0], &byte, 1));
}

/* Returns the client's end of a new TCP connection. */
static int connect_to_self(int *ret_accepted)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = must(socket(AF_INET, SOCK_STREAM, 0));
	int client = must(socket(AF_INET, SOCK_STREAM, 0));
	socklen_t size = sizeof(address);

	must(bind(listener, (void *)&address, size));
	must(getsockname(listener, (void *)&address, &size));
	must(listen(listener, 1));
	must(connect(client, (void *)&address, size));
	*ret_accepted = must(accept(listener, NULL, NULL));
	return client;
}

PLANTED void wait_socket(void)
{
	int server;
	char byte;

	must(read(connect_to_self(&server), &byte, 1));
}

/* Its second request, on a connection that has had an answer, gets none. */
PLANTED void wait_reply(void)
{
	int server, client = connect_to_self(&server);
	char byte = 0;

	must(write(client, &byte, 1));
	must(write(server, &byte, 1));
	must(read(client, &byte, 1));
	must(write(client, &byte, 1));
	must(poll(&(struct pollfd){ .fd = client, .events = POLLIN }, 1, -1));
}

/* A proxy's event loop, which has passed a request on. */
PLANTED void wait_upstream(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int accepted, server, set = must(epoll_create1(0));
	int client = connect_to_self(&accepted), upstream = connect_to_self(&server);
	char byte = 0;

	must(write(client, &byte, 1));
	must(read(accepted, &byte, 1));
	must(write(upstream, &byte, 1));
	must(epoll_ctl(set, EPOLL_CTL_ADD, accepted, &event));
	must(epoll_ctl(set, EPOLL_CTL_ADD, upstream, &event));
	must(epoll_wait(set, &event, 1, -1));
}

PLANTED void wait_mutex(void)
{
	pthread_mutex_lock(&planted_mutex);
}

/* On the stack, so it has no symbol. */
PLANTED void wait_unnamed(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	for (;;)
		pthread_mutex_lock(&mutex);
}

PLANTED void wait_rwlock(void)
{
	pthread_rwlock_rdlock(&planted_rwlock);
}

PLANTED void wait_semaphore(void)
{
	sem_t semaphore;

	sem_init(&semaphore, 0, 0);
	sem_wait(&semaphore);
}

PLANTED void wait_condition(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&condition, &mutex);
}

PLANTED void wait_epoll(void)
{
	struct epoll_event event;

	must(epoll_wait(must(epoll_create1(0)), &event, 1, -1));
}

/* This and the writers use files in the working directory. */
PLANTED void wait_flock(void)
{
	must(flock(must(open("locked", O_CREAT | O_RDWR, 0600)), LOCK_EX));
	must(flock(must(open("locked", O_RDWR)), LOCK_EX));
}

static void write_and_sync(size_t size, useconds_t rest)
{
	static char data[LONG_WRITE_BYTES];
	int fd = must(open("synced", O_CREAT | O_WRONLY, 0600));

	for (;;) {
		must(pwrite(fd, data, size, 0));
		must(fsync(fd));
		if (rest)
			usleep(rest);
	}
}

PLANTED void wait_disk(void)
{
	write_and_sync(LONG_WRITE_BYTES, 0);
}

PLANTED void wait_slow_writer(void)
{
	write_and_sync(PAGE, 300000);
}

/* A page whose fault nobody answers. */
static char *missing_page(int flags)
{
	char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (unsigned long)page, PAGE },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	int fd = must(syscall(SYS_userfaultfd, flags));

	must(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	must(ioctl(fd, UFFDIO_REGISTER, &range));
	return page;
}

PLANTED void wait_fault(void)
{
	(void)*(volatile char *)missing_page(UFFD_USER_MODE_ONLY);
}

static void *write_missing_page(void *fd)
{
	must(write(*(int *)fd, missing_page(0), PAGE));
	return NULL;
}

/* Needs root. Another thread faults while it holds a pipe's mutex. */
PLANTED void wait_kernel_lock(void)
{
	pthread_t holder;
	int ends[2], size;

	must(pipe(ends));
	pthread_setname_np(pthread_self(), "holder");
	pthread_create(&holder, NULL, write_missing_page, &ends[1]);
	pthread_setname_np(pthread_self(), "kernel_lock");
	for (;; usleep(1000))
		must(ioctl(ends[0], FIONREAD, &size));
}

/* Holds the process's mmap_lock most of the time. */
PLANTED void wait_remap(void)
{
	const size_t size = 4096 * PAGE;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	for (;; usleep(1))
		for (int i = 0; i < 4; i++)
			must(mprotect(pages, size, i % 2 ? PROT_READ | PROT_WRITE : PROT_NONE));
}

/* All of these share one CPU, so that all but one are in its run queue. */
PLANTED void wait_cpu(void)
{
	cpu_set_t allowed, one;
	int cpu = 0;

	must(sched_getaffinity(0, sizeof(allowed), &allowed));
	while (!CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	must(sched_setaffinity(0, sizeof(one), &one));
	for (;;)
		__asm__ volatile("");
}

static void sleep_until(long ns)
{
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

PLANTED void first_quarter(long start_ns)
{
	sleep_until(start_ns + 5 * MS);
}

PLANTED void other_quarters(long start_ns)
{
	sleep_until(start_ns + 20 * MS);
}

/* Would keep exact step with a regular sampler at 50 Hz. */
PLANTED void wait_periodic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	for (long start = now.tv_sec * 1000 * MS + now.tv_nsec;; start += 20 * MS) {
		first_quarter(start);
		other_quarters(start);
	}
}

static const struct kind {
	const char *name;
	void (*wait)(void);
} kinds[] = {
	{ "sleep", wait_sleep },	 { "long_sleep", wait_long_sleep },
	{ "pipe", wait_pipe },		 { "socket", wait_socket },
	{ "mutex", wait_mutex },	 { "rwlock", wait_rwlock },
	{ "semaphore", wait_semaphore }, { "condition", wait_condition },
	{ "epoll", wait_epoll },	 { "flock", wait_flock },
	{ "disk", wait_disk },		 { "slow_writer", wait_slow_writer },
	{ "fault", wait_fault },	 { "cpu", wait_cpu },
	{ "reply", wait_reply },	 { "upstream", wait_upstream },
	{ "periodic", wait_periodic },	 { "kernel_lock", wait_kernel_lock },
	{ "remap", wait_remap },	 { "unnamed", wait_unnamed },
};

static long unnamed; /* Threads that have yet to start. */

static void *run_kind(void *argument)
{
	const struct kind *kind = argument;

	pthread_setname_np(pthread_self(), kind->name);
	__atomic_fetch_sub(&unnamed, 1, __ATOMIC_RELEASE);
	kind->wait();
	return NULL;
}

static void start_kind(char *word)
{
	const char *name = strsep(&word, "=");
	long count = word ? strtol(word, NULL, 10) : 1;
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(kinds[i].name, name) != 0)
			continue;
		__atomic_fetch_add(&unnamed, count, __ATOMIC_RELAXED);
		while (count--)
			if (pthread_create(&thread, &attributes, run_kind, (void *)&kinds[i]))
				errx(1, "cannot start a thread");
		return;
	}
	errx(2, "unknown kind '%s'", name);
}

int main(int argc, char **argv)
{
	pthread_mutex_lock(&planted_mutex);
	pthread_rwlock_wrlock(&planted_rwlock);
	for (int i = 1; i < argc; i++)
		start_kind(argv[i]);
	while (__atomic_load_n(&unnamed, __ATOMIC_ACQUIRE))
		usleep(1000);
	puts("ready");
	fflush(stdout);
	for (;;)
		pause();
}
