/*
 * Plants one way in which threads named "victim" are held up by one named "holder", which is then
 * in planted(). Usage: blocked CASE [ARGUMENT]. It prints "ready", and runs until it is killed.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define DISTINCT __attribute__((noinline))
#define HOLD_MS 400
#define LONG_HOLD_MS 2000
#define TURN_MS 1000
#define QUICK_MS 150
#define FOREVER_MS 3600000
#define BIG (128 << 20)
#define LOWEST_PRIORITY 19

static const char *argument;
static void (*work)(long ms), (*take)(bool holder), (*give)(void);
static long hold_ms = HOLD_MS;
static int fd;

static bool is(const char *name, const char *wanted)
{
	return !strcmp(name, wanted);
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Many cases run at once, so those that compute give way to the others' victims. */
static void compute(long ms)
{
	setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
	for (long end = now_ms() + ms; now_ms() < end;)
		for (volatile int i = 0; i < 10000; i++)
			;
}

static void doze(long ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

DISTINCT static void planted(void)
{
	work(hold_ms);
	__asm__ volatile("");
}

/* What the holder does while it is in nobody's way. */
DISTINCT static void decoy(void)
{
	work(HOLD_MS + 1);
	__asm__ volatile("");
}

static void thread(const char *name, void *(*run)(void *), long number)
{
	pthread_t id;

	if (pthread_create(&id, NULL, run, (void *)number) || pthread_setname_np(id, name))
		errx(1, "cannot start a thread");
}

static void process(const char *name, void *(*run)(void *), long number)
{
	if (fork())
		return;
	prctl(PR_SET_NAME, name);
	run((void *)number);
	_exit(0);
}

static void check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
}

/* Locks. */

static pthread_mutex_t mutexes[3];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static bool taken;

static void take_mutex(bool holder)
{
	pthread_mutex_lock(mutexes);
}

static void give_mutex(void)
{
	pthread_mutex_unlock(mutexes);
}

static void take_rwlock(bool holder)
{
	if (holder == !strcmp(argument, "write"))
		pthread_rwlock_wrlock(&rwlock);
	else
		pthread_rwlock_rdlock(&rwlock);
}

static void give_rwlock(void)
{
	pthread_rwlock_unlock(&rwlock);
}

DISTINCT static void gate_lock(bool holder)
{
	pthread_mutex_lock(mutexes);
	while (taken)
		pthread_cond_wait(&condition, mutexes);
	taken = true;
	pthread_mutex_unlock(mutexes);
}

static void gate_unlock(void)
{
	pthread_mutex_lock(mutexes);
	taken = false;
	pthread_cond_signal(&condition);
	pthread_mutex_unlock(mutexes);
}

static void take_flock(bool holder)
{
	fd = open(argument, O_RDWR | O_CREAT, 0600);
	check(flock(fd, LOCK_EX), argument);
}

static void take_fcntl(bool holder)
{
	fd = open(argument, O_RDWR | O_CREAT, 0600);
	check(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 }), argument);
}

static void give_file(void)
{
	close(fd);
}

static void *holder(void *unused)
{
	for (;;) {
		take(true);
		planted();
		give();
		decoy();
	}
}

static void *victim(void *unused)
{
	for (doze(50);; doze(30)) {
		take(false);
		doze(1);
		give();
	}
}

static void contend(void (*start)(const char *, void *(*)(void *), long), int victims,
		    void (*take_it)(bool), void (*give_it)(void))
{
	take = take_it;
	give = give_it;
	start("holder", holder, 0);
	while (victims--)
		start("victim", victim, 0);
}

static pthread_barrier_t all_hold;

DISTINCT static void *planted_member(void *number)
{
	pthread_mutex_lock(&mutexes[(long)number]);
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(&mutexes[((long)number + 1) % atoi(argument)]);
	return NULL;
}

static void deadlock(void)
{
	static const char *const names[] = { "first", "second", "third" };

	pthread_barrier_init(&all_hold, NULL, atoi(argument));
	for (int i = 0; i < atoi(argument); i++)
		thread(names[i], planted_member, i);
	take = take_mutex;
	give = give_mutex;
	doze(200);
	thread("victim", victim, 0);
}

/* Locks of the kernel's. Threads that share a file take turns with its position. */

static void read_much(long ms)
{
	static char buffer[BIG];

	lseek(fd, 0, SEEK_SET);
	check(read(fd, buffer, sizeof(buffer)), "read");
}

static void map_much(long ms)
{
	munmap(mmap(NULL, BIG, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), BIG);
}

static void *busy_holder(void *unused)
{
	for (;;)
		planted();
}

static void *kernel_victim(void *unused)
{
	for (;; doze(2))
		if (work == read_much)
			lseek(fd, 0, SEEK_CUR);
		else
			munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void kernel_lock(void (*hold)(long))
{
	fd = memfd_create("shared", 0);
	check(ftruncate(fd, BIG), "ftruncate");
	work = hold;
	thread("holder", busy_holder, 0);
	thread("victim", kernel_victim, 0);
}

/* Pipes and sockets. */

static int ends[2];
static char block[1 << 16];

static void *slow_reader(void *unused)
{
	for (close(ends[1]);; planted())
		check(read(ends[0], block, sizeof(block)), "read");
}

static void *writer(void *unused)
{
	for (close(ends[0]);;)
		check(write(ends[1], block, sizeof(block)), "write");
}

/* Reads once in each turn, at `ms` into it. */
static void *punctual_reader(void *ms)
{
	for (close(ends[1]);;) {
		doze(TURN_MS - (now_ms() - (long)ms) % TURN_MS);
		check(read(ends[0], block, sizeof(block)), "read");
	}
}

/* If it is shared, "quick" reads soon after the holder, which so ends all the long waits. */
static void full_pipe(bool shared)
{
	check(pipe(ends), "pipe");
	if (shared)
		process("quick", punctual_reader, QUICK_MS);
	process("holder", shared ? punctual_reader : slow_reader, 0);
	process("victim", writer, 0);
	close(ends[0]);
	close(ends[1]);
}

/* "ADDRESS:PORT" */
static struct sockaddr_in inet_address(void)
{
	char host[32] = "";
	unsigned short port = 0;

	sscanf(argument, "%31[^:]:%hu", host, &port);
	return (struct sockaddr_in){ AF_INET, htons(port), .sin_addr.s_addr = inet_addr(host) };
}

static int listen_on(void *address, socklen_t size)
{
	int listener = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

	check(bind(listener, address, size), "bind");
	check(listen(listener, 1), "listen");
	return listener;
}

static int connect_to(void *address, socklen_t size)
{
	int client = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

	check(connect(client, address, size), "connect");
	return client;
}

static void ask(int server)
{
	check(write(server, block, 1), "write");
	if (read(server, block, 1) != 1)
		exit(0);
}

static struct sockaddr_un middle_address = { .sun_family = AF_UNIX };
static struct sockaddr_in back_address;
static socklen_t middle_size = sizeof(middle_address);

static void *back(void *listener)
{
	int client = accept((int)(long)listener, NULL, NULL);

	while (read(client, block, 1) == 1) {
		planted();
		check(write(client, block, 1), "write");
	}
	return NULL;
}

static void *middle(void *listener)
{
	int client = accept((int)(long)listener, NULL, NULL);
	int server = connect_to(&back_address, sizeof(back_address));

	while (read(client, block, 1) == 1) {
		ask(server);
		check(write(client, block, 1), "write");
	}
	return NULL;
}

static void *front(void *unused)
{
	for (int server = connect_to(&middle_address, middle_size);;)
		ask(server);
}

static void start_back(void)
{
	socklen_t size = sizeof(back_address);
	int listener;

	back_address = inet_address();
	listener = listen_on(&back_address, size);
	getsockname(listener, (struct sockaddr *)&back_address, &size);
	process("holder", back, listener);
	close(listener);
}

static void start_front(void)
{
	int listener = listen_on(&middle_address, sizeof(sa_family_t)); /* The kernel names it. */

	getsockname(listener, (struct sockaddr *)&middle_address, &middle_size);
	process("middle", middle, listener);
	close(listener);
	process("victim", front, 0);
}

/* The disk. */

static void write_much(long ms)
{
	static _Alignas(4096) char buffer[16 << 20];

	check(pwrite(fd, buffer, sizeof(buffer), 0), "pwrite");
}

static void *flooder(void *unused)
{
	fd = open(argument, O_TMPFILE | O_WRONLY | O_DIRECT, 0600);
	work = write_much;
	return busy_holder(NULL);
}

static void *syncer(void *unused)
{
	for (fd = open(argument, O_TMPFILE | O_WRONLY, 0600);; doze(1)) {
		check(write(fd, block, 512), argument);
		fsync(fd);
	}
}

/* Waits that have no blocker. */

static const char *const workers[] = { "reads", "counts", "ticks", "rests", "receives", "starts" };
static pthread_cond_t jobs[2] = { PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER };
static sem_t semaphore;
static int pair[2];

static void *worker(void *number)
{
	struct itimerspec often = { { 0, 30000000 }, { 0, 30000000 } };
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);
	pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
	const char *name = workers[(long)number];

	timerfd_settime(timer, 0, &often, NULL);
	while (is(name, "reads"))
		check(read(ends[0], block, 1), "read");
	while (is(name, "counts"))
		sem_wait(&semaphore);
	while (is(name, "ticks"))
		check(read(timer, block, 8), "read");
	while (is(name, "receives"))
		check(read(pair[0], block, 1), "read");
	if (is(name, "starts")) /* It is first seen somewhere else than where it rests. */
		poll(NULL, 0, QUICK_MS);
	for (pthread_mutex_lock(&own);;)
		pthread_cond_wait(&jobs[is(name, "starts")], &own);
}

static void *dispatcher(void *unused)
{
	for (;; planted()) {
		check(write(ends[1], block, 1), "write");
		check(write(pair[1], block, 1), "write");
		sem_post(&semaphore);
		pthread_cond_signal(&jobs[0]);
		pthread_cond_signal(&jobs[1]);
	}
}

static void pool(void)
{
	check(pipe(ends), "pipe");
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
	for (size_t i = 0; i < sizeof(workers) / sizeof(*workers); i++)
		thread(workers[i], worker, (long)i);
	thread("holder", dispatcher, 0);
}

/* Rust's mutex has its data where glibc's has its owner, and Go's has whatever comes next. */
static void *waits_beside_an_id(void *is_rusts)
{
	const unsigned int words[10] = { 2, 0, getpid(), 1 };

	for (;;)
		syscall(SYS_futex, words, is_rusts ? FUTEX_WAIT_BITSET_PRIVATE : FUTEX_WAIT_PRIVATE,
			2, NULL, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void spin(long ms)
{
	for (volatile long i = 0; i < ms * 100000; i++)
		;
}

static void *spinner(void *unused)
{
	for (;;)
		spin(1);
}

static void start_lock_case(const char *name)
{
	if (is(name, "mutex"))
		contend(thread, 2, take_mutex, give_mutex);
	else if (is(name, "rwlock"))
		contend(thread, 2, take_rwlock, give_rwlock);
	else if (is(name, "gate"))
		contend(thread, atoi(argument), gate_lock, gate_unlock);
	else if (is(name, "flock"))
		contend(process, 3, take_flock, give_file);
	else if (is(name, "fcntl"))
		contend(process, 3, take_fcntl, give_file);
	else if (is(name, "deadlock"))
		deadlock();
	else if (is(name, "ownerless"))
		thread("victim", waits_beside_an_id, is(argument, "rust"));
	else if (is(name, "kernel_mutex"))
		kernel_lock(read_much);
	else if (is(name, "mmap_lock"))
		kernel_lock(map_much);
	else
		errx(2, "no such case: %s", name);
}

static void start_case(const char *name)
{
	if (is(name, "pipe")) {
		full_pipe(is(argument, "shared"));
	} else if (is(name, "chain")) {
		start_back();
		start_front();
	} else if (is(name, "back")) {
		start_back();
	} else if (is(name, "front")) {
		back_address = inet_address();
		start_front();
	} else if (is(name, "disk")) {
		process("holder", flooder, 0);
		process("victim", syncer, 0);
	} else if (is(name, "cpu")) {
		work = spin;
		process(argument, is(argument, "victim") ? spinner : busy_holder, 0);
	} else if (is(name, "innocent")) {
		work = compute;
		process("innocent", busy_holder, 0);
	} else if (is(name, "pool")) {
		pool();
	} else {
		start_lock_case(name);
	}
}

/*
 * HOLDER=computes has it compute and not sleep, HOLDER=lingers has it sleep longer, for a slow
 * machine, and HOLDER=hangs has it never let go.
 */
int main(int count, char **arguments)
{
	const char *manner = getenv("HOLDER") ?: "";

	if (count < 2)
		errx(2, "usage: blocked CASE [ARGUMENT]");
	argument = count > 2 ? arguments[2] : "";
	work = is(manner, "computes") ? compute : doze;
	if (is(manner, "lingers"))
		hold_ms = LONG_HOLD_MS;
	if (is(manner, "hangs"))
		hold_ms = FOREVER_MS;
	start_case(arguments[1]);
	puts("ready");
	fflush(stdout);
	pause();
}
