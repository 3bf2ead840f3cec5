/*
 * The collect thread. It waits on descriptors and runs their handlers with the loop's lock held,
 * so another thread that takes the lock may do whatever a handler may.
 */
#pragma once

#include <stdatomic.h>

#include "lib/lock.h"
#include "lib/vec.h"

struct loop_watch {
	void (*ready)(void *data);
	void *data;
};

struct loop {
	pthread_mutex_t lock;
	int epoll_fd, stop_fd;
	VEC(struct loop_watch) watches;
	pthread_t thread;
	bool running;
	_Atomic int64_t busy_since_ns; /* When the thread last stopped waiting; 0 while it waits. */
};

/* On failure too, loop_done() must follow. */
int loop_init(struct loop *loop);
void loop_done(struct loop *loop);
/* Call it before loop_start(), or with the lock held. */
int loop_watch(struct loop *loop, int fd, void (*ready)(void *data), void *data);
int loop_start(struct loop *loop);
/* Ends the thread, if it runs. */
void loop_stop(struct loop *loop);

/* Returns a monotonic timerfd, or a negative errno. */
int timer_new(void);
/* Fires once, after this long. A negative delay disarms it. Either clears an earlier firing. */
void timer_set(int fd, int64_t delay_ns);
/* Whether the timer has fired since it was last set or asked. */
bool timer_fired(int fd);
