/* Runs the daemon's own program again as openers, and keeps account of them. */
#include "daemon/symbols/helper/client.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/symbols/proc.h"
#include "lib/log.h"
#include "lib/vec.h"

/* Past this, running and stuck together, no more are started. */
#define PROCESSES_MAX 64
/* A parser's own timer should end it first, which spares the opener. */
#define GRACE_NS NS_PER_SEC
#define EXIT_WAIT_MS 100

struct process {
	pid_t pid, parser;
	bool killed, for_query;
};

struct helpers {
	struct helper_settings settings;
	int cancel_fd;
	pthread_mutex_t lock;
	VEC(struct process) processes;
	uint64_t dead_cpu_ns, reported_cpu_ns, abandoned;
	int last_failure;
	atomic_bool cancelled;
};

int helpers_new(const struct config *config, struct helpers **ret)
{
	__autofree struct helpers *helpers = calloc(1, sizeof(*helpers));

	if (!helpers)
		return -ENOMEM;
	if (!config->no_collect)
		memcpy(helpers->settings.state_dir, config->state_dir, sizeof(config->state_dir));
	memcpy(helpers->settings.debug_dirs, config->symbols.debug_dirs, CONFIG_LIST_SIZE);
	helpers->settings.timeout_ns = MAX(config->symbols.timeout, NS_PER_MS);
	helpers->settings.parser_bytes = MAX(config_scale(config, 512 * MIB), 64 * MIB);
	helpers->settings.cache_bytes = MAX(config_cache_bytes(config), 4 * MIB);
	helpers->cancel_fd = eventfd(0, EFD_CLOEXEC);
	if (helpers->cancel_fd < 0)
		return -errno;
	pthread_mutex_init(&helpers->lock, NULL);
	*ret = TAKE(helpers);
	return 0;
}

void helpers_cancel(struct helpers *helpers)
{
	helpers->cancelled = true;
	eventfd_write(helpers->cancel_fd, 1);
}

void helpers_free(struct helpers *helpers)
{
	if (!helpers)
		return;
	close(helpers->cancel_fd);
	vec_free(&helpers->processes);
	free(helpers);
}

const struct helper_settings *helpers_settings(const struct helpers *helpers)
{
	return &helpers->settings;
}

int helpers_cancel_fd(const struct helpers *helpers)
{
	return helpers->cancel_fd;
}

static uint64_t timeval_ns(struct timeval time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_usec * NS_PER_US;
}

/* The lock is held for this and the next. */
static void reap(struct helpers *helpers)
{
	for (size_t i = helpers->processes.count; i--;) {
		struct process *process = &helpers->processes.items[i];
		struct rusage usage = { 0 };

		if (!process->killed || wait4(process->pid, NULL, WNOHANG, &usage) == 0)
			continue;
		if (!process->for_query)
			helpers->dead_cpu_ns +=
				timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
		*process = helpers->processes.items[--helpers->processes.count];
	}
}

static struct process *find_process(const struct helpers *helpers, pid_t pid)
{
	vec_foreach(process, &helpers->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

struct helpers_usage helpers_usage(struct helpers *helpers)
{
	struct helpers_usage usage = { 0 };

	pthread_mutex_lock(&helpers->lock);
	reap(helpers);
	vec_foreach(process, &helpers->processes) {
		const pid_t both[] = { process->pid, process->parser };
		struct process_stat stat;

		for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
			if (!both[i] || process_stat_read(both[i], &stat) < 0)
				continue;
			usage.rss_bytes += stat.rss_bytes;
			usage.cpu_ns += process->for_query ? 0 : stat.cpu_ns;
		}
		*(process->killed ? &usage.stuck : &usage.running) += 1;
	}
	helpers->reported_cpu_ns =
		MAX(helpers->reported_cpu_ns, usage.cpu_ns + helpers->dead_cpu_ns);
	usage.cpu_ns = helpers->reported_cpu_ns;
	usage.abandoned = helpers->abandoned;
	pthread_mutex_unlock(&helpers->lock);
	return usage;
}

/* In a process group of its own, so that one signal ends its parser too. */
static int spawn(int socket, pid_t *ret_pid)
{
	char *argv[] = { "profd", HELPER_FLAG, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int r;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&actions);
	r = posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET_FD);
	if (r == 0)
		r = posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_SOCKET_FD + 1);
	if (r == 0)
		r = posix_spawn(ret_pid, "/proc/self/exe", &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -r;
}

static int start(struct helper *helper)
{
	struct helpers *helpers = helper->helpers;
	int pair[2] = { -1, -1 }, r;
	pid_t pid = 0;

	pthread_mutex_lock(&helpers->lock);
	reap(helpers);
	r = helpers->processes.count < PROCESSES_MAX ? vec_reserve(&helpers->processes, 1)
						     : -EUSERS;
	if (r == 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		r = -errno;
	if (r == 0)
		r = helper_send(pair[0], &helpers->settings, sizeof(helpers->settings), NULL);
	if (r == 0)
		r = spawn(pair[1], &pid);
	if (r == 0) {
		helpers->processes.items[helpers->processes.count++] =
			(struct process){ .pid = pid, .for_query = helper->for_query };
		helper->pid = pid;
		helper->socket = take_fd(&pair[0]);
	} else if (r != helpers->last_failure) {
		log_warning("cannot start a helper to read symbols: %s",
			    r == -EUSERS ? "too many are stuck on dead mounts" : strerror(-r));
	}
	helpers->last_failure = r;
	pthread_mutex_unlock(&helpers->lock);
	closep(&pair[0]);
	closep(&pair[1]);
	return r;
}

void helper_stop(struct helper *helper)
{
	struct helpers *helpers = helper->helpers;
	bool alive = true;

	if (!helper->pid)
		return;
	kill(-helper->pid, SIGKILL);
	close(helper->socket);
	pthread_mutex_lock(&helpers->lock);
	*find_process(helpers, helper->pid) =
		(struct process){ helper->pid, .killed = true, .for_query = helper->for_query };
	pthread_mutex_unlock(&helpers->lock);
	/* One that the kernel will not let go of is reaped whenever it does end. */
	for (int waited = 0; alive && waited < EXIT_WAIT_MS; waited++) {
		usleep(1000);
		pthread_mutex_lock(&helpers->lock);
		reap(helpers);
		alive = find_process(helpers, helper->pid);
		pthread_mutex_unlock(&helpers->lock);
	}
	helper->pid = 0;
}

static int await_reply(const struct helper *helper, struct helper_call *call, int64_t patience_ns)
{
	int64_t left_ns =
		call->deadline_ns ? call->deadline_ns - clock_ns(CLOCK_MONOTONIC) : INT64_MAX;
	int64_t wait_ms = MIN(patience_ns, left_ns) / NS_PER_MS;
	struct pollfd fds[] = { { .fd = helper->socket, .events = POLLIN },
				{ .fd = helper->helpers->cancel_fd, .events = POLLIN } };
	int received[HELPER_MAX_FDS];

	if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), (int)CLAMP(wait_ms, 0, INT_MAX))) <= 0)
		return HELPER_TIMED_OUT;
	if (fds[1].revents)
		return -ECANCELED;
	if (helper_receive(helper->socket, &call->reply, sizeof(call->reply), received) < 0)
		return HELPER_UNAVAILABLE;
	if (call->on_reply && (call->reply.kind != REPLY_DONE || received[0] >= 0))
		call->on_reply(call->data, &call->reply, received[0]);
	closep(&received[0]);
	return 0;
}

static int await_last_reply(struct helper *helper, struct helper_call *call)
{
	struct helpers *helpers = helper->helpers;
	int64_t timeout_ns = helpers->settings.timeout_ns + GRACE_NS;

	for (int64_t patience_ns = call->patience_ns ?: timeout_ns;; patience_ns = timeout_ns) {
		int r = await_reply(helper, call, patience_ns);
		pid_t parser = call->reply.kind == REPLY_PARSING ? (pid_t)call->reply.value
								 : call->reply.reused_parser;

		pthread_mutex_lock(&helpers->lock);
		find_process(helpers, helper->pid)->parser = r == 0 ? parser : 0;
		helpers->abandoned += r == HELPER_TIMED_OUT;
		pthread_mutex_unlock(&helpers->lock);
		if (r < 0 || call->reply.kind == REPLY_DONE)
			return r;
	}
}

static int send_request(struct helper *helper, const struct helper_call *call)
{
	int r = helper->pid ? 0 : start(helper);

	if (r == 0)
		r = helper_send(helper->socket, &call->request, sizeof(call->request), call->fds);
	if (r < 0)
		helper_stop(helper);
	return r;
}

int helper_call(struct helper *helper, struct helper_call *call)
{
	bool was_running = helper->pid;
	int r;

	if (helper->helpers->cancelled)
		return -ECANCELED;
	r = send_request(helper, call);
	/* It may have been killed while it was idle. */
	if (r < 0 && was_running)
		r = send_request(helper, call);
	r = r < 0 ? HELPER_UNAVAILABLE : await_last_reply(helper, call);
	if (r == 0)
		return call->reply.result;
	call->reply = (struct helper_reply){ .result = r };
	helper_stop(helper);
	return r;
}

const char *helper_failure(int result)
{
	switch (result) {
	case HELPER_NOT_ELF:
		return "it is not an ELF file";
	case HELPER_TIMED_OUT:
		return "it did not answer in time; check its mount";
	case HELPER_CRASHED:
		return "it is damaged; check it with readelf";
	case HELPER_UNAVAILABLE:
		return "the helper process could not run; see profd's log";
	case -EMEDIUMTYPE:
		return "it is not a regular file";
	default:
		return strerror(-result);
	}
}
