/*
 * used_conditions - starts threads that each wait on a futex of their own, prints "ready", and runs
 * until it is killed. "private-N" and "shared-N" wait on a condition variable that has woken them N
 * times. "glibc-2.41" imitates such a wait under that version, and "counter" waits for the same
 * value in a word that is part of no condition variable.
 */
#include <err.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_USES 7
#define FUTEX_INDEX 8

struct waiter {
	pthread_cond_t condition;
	int waits;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *wait_on_condition(void *argument)
{
	struct waiter *waiter = argument;

	pthread_mutex_lock(&mutex);
	for (;;) {
		waiter->waits++;
		pthread_cond_wait(&waiter->condition, &mutex);
	}
	return NULL;
}

static void *wait_on_word(void *argument)
{
	uint32_t *word = argument;

	for (;;)
		syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, *word, NULL, NULL,
			FUTEX_BITSET_MATCH_ANY);
	return NULL;
}

static void start(const char *name, void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument) || pthread_setname_np(thread, name))
		errx(1, "cannot start a thread");
}

static void await_waits(const struct waiter *waiter, int count)
{
	for (int waits = 0; waits < count; usleep(1000)) {
		pthread_mutex_lock(&mutex);
		waits = waiter->waits;
		pthread_mutex_unlock(&mutex);
	}
}

static void start_waiter(struct waiter *waiter, int scope, int uses)
{
	pthread_condattr_t attributes;
	char name[32];

	pthread_condattr_init(&attributes);
	pthread_condattr_setpshared(&attributes, scope);
	pthread_cond_init(&waiter->condition, &attributes);
	snprintf(name, sizeof(name), "%s-%d",
		 scope == PTHREAD_PROCESS_SHARED ? "shared" : "private", uses);
	start(name, wait_on_condition, waiter);
	for (int use = 1; use <= uses; use++) {
		await_waits(waiter, use);
		pthread_cond_signal(&waiter->condition);
	}
	await_waits(waiter, uses + 1);
}

int main(void)
{
	/* As read from a condition variable of glibc 2.41 after six signals. */
	static _Alignas(8) uint32_t imitated[] = { 14, 0, 5, 0, 0, 0, 4, 8, 4, 5 };
	static _Alignas(8) uint32_t counter[] = { 14, 0, 5, 0, 9, 9, 4, 8, 4, 5 };
	static struct waiter private[MOST_USES + 1], shared[MOST_USES + 1];

	start("glibc-2.41", wait_on_word, &imitated[FUTEX_INDEX]);
	start("counter", wait_on_word, &counter[FUTEX_INDEX]);
	for (int uses = 0; uses <= MOST_USES; uses++) {
		start_waiter(&private[uses], PTHREAD_PROCESS_PRIVATE, uses);
		start_waiter(&shared[uses], PTHREAD_PROCESS_SHARED, uses);
	}
	puts("ready");
	fflush(stdout);
	for (;;)
		pause();
}
