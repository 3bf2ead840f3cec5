/*
 * pool condition|poll - a pool of six workers that rest until a line comes on standard input. Three
 * of them then get a job, in which they wait for ever with the same system call as they rest in.
 * Resting is the deeper stack, and no function's name gives either away.
 */
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define WORKERS 6
#define JOBS 3
#define PLANTED __attribute__((noinline))

static struct channel {
	pthread_cond_t condition;
	int ends[2], tokens;
} queue, peer;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool by_poll;

static inline __attribute__((always_inline)) void take(struct channel *channel)
{
	char token;

	if (by_poll) {
		while (recv(channel->ends[0], &token, 1, MSG_DONTWAIT) != 1)
			poll(&(struct pollfd){ .fd = channel->ends[0], .events = POLLIN }, 1, -1);
		return;
	}
	pthread_mutex_lock(&mutex);
	while (!channel->tokens)
		pthread_cond_wait(&channel->condition, &mutex);
	channel->tokens--;
	pthread_mutex_unlock(&mutex);
}

static void give(struct channel *channel)
{
	send(channel->ends[1], "", 1, 0);
	pthread_mutex_lock(&mutex);
	channel->tokens++;
	pthread_cond_signal(&channel->condition);
	pthread_mutex_unlock(&mutex);
}

static PLANTED void alpha_inner(void)
{
	take(&queue);
}

static PLANTED void alpha(void)
{
	alpha_inner();
}

static PLANTED void beta(void)
{
	take(&peer);
}

static void *work(void *unused)
{
	for (;;) {
		alpha();
		beta();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	by_poll = argc > 1 && strcmp(argv[1], "poll") == 0;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, queue.ends) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM, 0, peer.ends) < 0)
		return 1;
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&thread, NULL, work, NULL);
	getchar();
	for (int i = 0; i < JOBS; i++)
		give(&queue);
	pause();
}
