/* Lets a long-running command end on SIGTERM or SIGINT at a moment of its own choosing. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "lib/util.h"

/* Blocks those signals. A descriptor that is readable once one has come, or a negative errno. */
static inline int stop_watch(void)
{
	sigset_t stopping;
	int fd;

	sigemptyset(&stopping);
	sigaddset(&stopping, SIGTERM);
	sigaddset(&stopping, SIGINT);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	signal(SIGPIPE, SIG_IGN);
	fd = signalfd(-1, &stopping, SFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Sleeps. -EINTR as soon as it is time to stop. */
static inline int stop_sleep(int stop_fd, int64_t ns)
{
	struct timespec time = { MAX(ns, 0) / NS_PER_SEC, MAX(ns, 0) % NS_PER_SEC };

	return ppoll(&(struct pollfd){ .fd = stop_fd, .events = POLLIN }, 1, &time, NULL) > 0
		       ? -EINTR
		       : 0;
}

/* For client_on_wait(), so that a daemon that does not answer cannot hold the command. */
static inline int stop_asked(void *stop_fd)
{
	return stop_sleep(*(int *)stop_fd, 0);
}
