/* What each cause that the daemon gives to a wait means. */
#include "cli/latency/causes.h"

#include "lib/util.h"

const char *cause_phrase(const char *cause)
{
	static const char *const phrases[][2] = {
		{ "run queue", "waiting for a CPU" },
		{ "CPU quota", "held back by its cgroup's CPU quota" },
		{ "disk", "waiting for the disk" },
		{ "NFS", "waiting for an RPC to the NFS server" },
		{ "FUSE", "waiting for a FUSE server" },
		{ "remote files", "waiting for a network file system" },
		{ "page fault", "waiting in a page fault" },
		{ "memory", "waiting for memory to be reclaimed" },
		{ "kernel lock", "waiting for a kernel lock" },
		{ "file lock", "waiting for a file lock" },
		{ "database lock", "waiting for a lock in the database" },
		{ "RCU", "waiting for an RCU grace period" },
		{ "futex", "waiting for another thread" },
		{ "pipe", "waiting for the other end of a pipe" },
		{ "socket", "waiting for a socket's peer" },
		{ "sleep", "asleep on a timer" },
		{ "poll", "waiting in poll, select or epoll" },
		{ "async I/O", "waiting for io_uring or AIO" },
		{ "device", "waiting for a terminal, device or event" },
		{ "child", "waiting for a child process" },
		{ "signal", "waiting for a signal" },
		{ "IPC", "waiting for a semaphore or message queue" },
		{ "stopped", "stopped, traced or frozen" },
		{ "no work", "idle in the kernel" },
		{ "other", "blocked elsewhere in the kernel" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
		if (streq(phrases[i][0], cause))
			return phrases[i][1];
	return NULL;
}
