/*
 * The services and jobs of the staged incidents in tests/scenes/.
 *
 *	staged MODE THREADS PAUSE_US WORK_US SIZE TARGET
 *
 * Each thread does the mode's usual step, computes for WORK_US in render_page() and pauses. From
 * SIGUSR1 until SIGUSR2 it also commits the mode's fault, in culprit(). A scene compiles its own
 * copy, which gives culprit() another name, and with -DFAULTY=1 is at fault from the start.
 * TARGET is a file, a Unix socket or ADDRESS:PORT.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef FAULTY
#define FAULTY 0
#endif

#define NOINLINE __attribute__((noinline))
#define PAGE 4096
#define PAGES_IN_REQUEST 100
#define REQUEST "GET / HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n"

/* Macros, so that the planted function is the innermost one of ours. */
#define CPU_US()                                                                                   \
	({                                                                                         \
		struct timespec now;                                                               \
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);                                      \
		now.tv_sec * 1000000 + now.tv_nsec / 1000;                                         \
	})
#define COMPUTE(us)                                                                                \
	for (long end = CPU_US() + (us); CPU_US() < end;)                                          \
		for (volatile int spin = 0; spin < 20000; spin++)

/* clang-format off */
#define MODES(X)                                                                                   \
	/*           usual step                       fault */                                     \
	X(compute)  /* -                              computes for SIZE us */                      \
	X(leak)     /* -                              keeps SIZE bytes */                          \
	X(crash)    /* -                              SIGSEGV */                                   \
	X(fork)     /* -                              runs true, SIZE times */                     \
	X(mutex)    /* takes the lock                 the first thread holds it for SIZE us */     \
	X(rwlock)   /* the same, to read              the same, to write */                        \
	X(flock)    /* the same, on TARGET            the same */                                  \
	X(fcntl)    /* the same                       the same */                                  \
	X(deadlock) /* takes a mutex                  two threads take it and another crosswise */ \
	X(map)      /* maps a page                    the first thread maps and fills SIZE bytes */\
	X(log)      /* writes a page to a FIFO        - */                                         \
	X(drain)    /* reads a FIFO                   sleeps for SIZE us */                        \
	X(ask)      /* sends PING, awaits the reply   - */                                         \
	X(answer)   /* serves one who asks            sleeps for SIZE us before each reply */      \
	X(get)      /* makes an HTTP request          - */                                         \
	X(sync)     /* writes a page and syncs it     - */                                         \
	X(fill)     /* -                              appends SIZE bytes */                        \
	X(flood)    /* -                              writes SIZE bytes past the page cache */     \
	X(touch)    /* uses some of SIZE bytes        - */                                         \
	X(hoard)    /* -                              uses all of SIZE bytes */
/* clang-format on */
#define AS_ENUM(name) MODE_##name,
#define AS_TEXT(name) #name,

static enum {
	MODES(AS_ENUM) MODE_COUNT
} mode;
static long pause_us, work_us, size;
static const char *target;
static volatile sig_atomic_t faulty = FAULTY;
static pthread_mutex_t mutexes[2];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_barrier_t both_hold;
static char *memory, *volatile kept;
static char block[16 * PAGE];
static int listener;

static long checked(long result)
{
	if (result < 0)
		err(1, "%s", target);
	return result;
}

static char *map(long bytes, int flags)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
		    0);
}

/* `attach` is bind() or connect(). */
static int open_socket(__typeof__(connect) attach)
{
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	struct sockaddr_in inet = { .sin_family = AF_INET };
	bool is_local = *target == '/';
	int fd = (int)checked(socket(is_local ? AF_UNIX : AF_INET, SOCK_STREAM, 0));

	snprintf(local.sun_path, sizeof(local.sun_path), "%s", target);
	if (!is_local) {
		inet.sin_port = htons(atoi(strchr(target, ':') + 1));
		inet.sin_addr.s_addr = inet_addr(strtok(local.sun_path, ":"));
	}
	/* The server may not be up yet. */
	while (is_local ? attach(fd, &local, sizeof(local)) : attach(fd, &inet, sizeof(inet)))
		usleep(100000);
	return fd;
}

static int open_target(void)
{
	if (mode == MODE_ask)
		return open_socket(connect);
	if (mode == MODE_answer)
		return (int)checked(accept(listener, NULL, NULL));
	if (mode == MODE_get || !*target)
		return -1;
	return (int)checked(
		open(target, O_RDWR | O_CREAT | (mode == MODE_flood ? O_DIRECT : 0), 0644));
}

static void lock(int fd, bool alone)
{
	if (mode == MODE_flock)
		flock(fd, alone ? LOCK_EX : LOCK_SH);
	else if (mode == MODE_fcntl)
		fcntl(fd, F_SETLKW, &(struct flock){ .l_type = alone ? F_WRLCK : F_RDLCK });
	else if (mode == MODE_rwlock)
		(alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock);
	else
		pthread_mutex_lock(mutexes);
}

static void unlock(int fd)
{
	if (mode == MODE_flock)
		flock(fd, LOCK_UN);
	else if (mode == MODE_fcntl)
		fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_UNLCK });
	else if (mode == MODE_rwlock)
		pthread_rwlock_unlock(&rwlock);
	else
		pthread_mutex_unlock(mutexes);
}

NOINLINE void culprit(long thread, int fd)
{
	switch (mode) {
	case MODE_compute:
		COMPUTE(size);
		break;
	case MODE_leak:
		kept = malloc(size);
		memset(kept, 1, size);
		break;
	case MODE_crash:
		*(volatile char *)kept = 0;
		break;
	case MODE_fork:
		for (long i = 0; i < size; i++) {
			if (fork() == 0)
				_exit(execl("/bin/true", "true", NULL));
			wait(NULL);
		}
		break;
	case MODE_mutex ... MODE_fcntl:
		if (thread == 0) {
			lock(fd, true);
			usleep(size);
			unlock(fd);
		}
		break;
	case MODE_deadlock:
		if (thread < 2) {
			pthread_barrier_wait(&both_hold);
			pthread_mutex_lock(&mutexes[thread]);
			pthread_barrier_wait(&both_hold);
			pthread_mutex_lock(&mutexes[!thread]);
		}
		break;
	case MODE_map:
		while (thread == 0 && faulty)
			munmap(mmap(NULL, size, PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
			       size);
		break;
	case MODE_drain:
	case MODE_answer:
		usleep(size);
		break;
	case MODE_fill:
		if (write(fd, memory, size) < 0)
			sleep(1);
		break;
	case MODE_flood:
		checked(pwrite(fd, memory, size, thread * size));
		break;
	case MODE_hoard:
		for (long at = 0; at < size; at += PAGE)
			memory[at]++;
		break;
	default:
		break;
	}
}

NOINLINE void handle_request(int fd)
{
	static _Atomic long page;

	switch (mode) {
	case MODE_mutex ... MODE_deadlock:
		lock(fd, false);
		unlock(fd);
		break;
	case MODE_map:
		munmap(map(PAGE, 0), PAGE);
		break;
	case MODE_log:
		checked(write(fd, block, PAGE));
		break;
	case MODE_ask:
		checked(write(fd, "PING\r\n", 6));
		/* fallthrough */
	case MODE_drain:
	case MODE_answer:
		if (read(fd, block, sizeof(block)) <= 0)
			pause();
		break;
	case MODE_get:
		fd = open_socket(connect);
		if (write(fd, REQUEST, strlen(REQUEST)) > 0)
			while (read(fd, block, sizeof(block)) > 0)
				continue;
		close(fd);
		break;
	case MODE_sync:
		if (pwrite(fd, block, PAGE, 0) > 0)
			fsync(fd);
		break;
	case MODE_touch:
		for (int i = 0; i < PAGES_IN_REQUEST; i++)
			memory[page++ * PAGE % size]++;
		break;
	default:
		break;
	}
}

NOINLINE void render_page(void)
{
	COMPUTE(work_us);
}

static void *serve(void *thread)
{
	for (int fd = open_target();; usleep(pause_us)) {
		handle_request(fd);
		if (faulty)
			culprit((long)thread, fd);
		if (work_us)
			render_page();
		if (mode == MODE_answer)
			checked(write(fd, "+PONG\r\n", 7));
	}
	return NULL;
}

static void set_faulty(int number)
{
	faulty = number == SIGUSR1;
}

int main(int argc, char **argv)
{
	static const char *const names[] = { MODES(AS_TEXT) };
	pthread_t id;

	while (argc == 7 && mode < MODE_COUNT && strcmp(names[mode], argv[1]) != 0)
		mode++;
	if (argc != 7 || mode == MODE_COUNT)
		errx(2, "usage: staged MODE THREADS PAUSE_US WORK_US SIZE TARGET");
	pause_us = atol(argv[3]);
	work_us = atol(argv[4]);
	size = atol(argv[5]);
	target = argv[6];
	memory = map(size + PAGE, mode == MODE_touch ? MAP_POPULATE : 0);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	pthread_barrier_init(&both_hold, NULL, 2);
	signal(SIGUSR1, set_faulty);
	signal(SIGUSR2, set_faulty);
	signal(SIGPIPE, SIG_IGN);
	if (mode == MODE_answer) {
		listener = open_socket(bind);
		checked(listen(listener, 16));
	}
	for (long i = 0; i < atol(argv[2]); i++)
		pthread_create(&id, NULL, serve, (void *)i);
	pthread_join(id, NULL);
}
