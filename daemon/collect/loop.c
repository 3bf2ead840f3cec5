#include "daemon/collect/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static void *run(void *argument)
{
	struct loop *loop = argument;

	for (;;) {
		struct epoll_event events[16];
		int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events), -1);

		loop->busy_since_ns = clock_ns(CLOCK_MONOTONIC);
		LOCKED(&loop->lock);
		for (int i = 0; i < count; i++) {
			struct loop_watch watch = loop->watches.items[events[i].data.u64];

			if (!watch.ready)
				return NULL;
			watch.ready(watch.data);
		}
		loop->busy_since_ns = 0;
	}
}

int loop_init(struct loop *loop)
{
	*loop = (struct loop){ .lock = PTHREAD_MUTEX_INITIALIZER,
			       .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
			       .stop_fd = eventfd(0, EFD_CLOEXEC) };
	return loop_watch(loop, loop->stop_fd, NULL, NULL);
}

void loop_done(struct loop *loop)
{
	closep(&loop->epoll_fd);
	closep(&loop->stop_fd);
	vec_free(&loop->watches);
}

int loop_watch(struct loop *loop, int fd, void (*ready)(void *data), void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = loop->watches.count };

	if (vec_push(&loop->watches, (struct loop_watch){ ready, data }) < 0)
		return -ENOMEM;
	return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int loop_start(struct loop *loop)
{
	int r = pthread_create(&loop->thread, NULL, run, loop);

	loop->running = r == 0;
	if (loop->running)
		pthread_setname_np(loop->thread, "profd-collect");
	return -r;
}

void loop_stop(struct loop *loop)
{
	if (!loop->running)
		return;
	eventfd_write(loop->stop_fd, 1);
	pthread_join(loop->thread, NULL);
	loop->running = false;
}

int timer_new(void)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

void timer_set(int fd, int64_t delay_ns)
{
	int64_t ns = delay_ns < 0 ? 0 : MAX(delay_ns, 1);
	struct itimerspec when = { .it_value = { ns / NS_PER_SEC, ns % NS_PER_SEC } };

	timerfd_settime(fd, 0, &when, NULL);
}

bool timer_fired(int fd)
{
	uint64_t firings;

	return read(fd, &firings, sizeof(firings)) > 0;
}
