/*
 * The operations on perf maps. A container's /tmp goes with its last process, often before the
 * samples are named, so the opener keeps a process's /tmp and map open until after it has ended.
 */
#include "daemon/symbols/parse/perfmap.h"

#include <fcntl.h>

#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/proc.h"

#define HELD_MAX 256
/* How long a map is held after its process was found dead, for samples that are on their way. */
#define AFTER_EXIT_NS (2 * NS_PER_SEC)
/* Time stamps of files are coarse, and may come from a server's clock. */
#define STALE_SLACK_NS (2 * NS_PER_SEC)

struct held_map {
	int tmp_fd, map_fd;
	struct code_mapping process;
	int64_t asked_ns, dead_ns; /* The second is 0 while the process lives. */
};

static void release(struct opener *opener, struct held_map *held)
{
	closep(&held->tmp_fd);
	closep(&held->map_fd);
	*held = opener->maps.items[--opener->maps.count];
}

static void replace_fd(int *kept, int fd)
{
	closep(kept);
	*kept = fd;
}

/* A runtime may change its root after it has started, so its /tmp is looked up each time. */
static void open_tmp(struct held_map *held)
{
	__autoclose int root_fd = -1;
	int fd;

	if (held->tmp_fd >= 0 && !process_is_alive(&held->process))
		return;
	root_fd = open_root(NULL, &held->process);
	fd = root_fd < 0 ? root_fd : open_handle(NULL, root_fd, "/tmp", O_DIRECTORY);
	if (fd >= 0)
		replace_fd(&held->tmp_fd, fd);
}

/* Another user's file, or one that an earlier process with this pid left, is not its map. */
static void open_map(struct held_map *held, const struct credentials *user)
{
	int64_t started_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
			     (int64_t)held->process.process_start_ns;
	__autoclose int fd = -1;
	struct stat status;
	char name[32];

	snprintf(name, sizeof(name), "perf-%" PRIu32 ".map", held->process.own_pid);
	fd = open_regular(user, held->tmp_fd, name, false, &status);
	if (fd >= 0 && status.st_uid == user->uid &&
	    status.st_mtim.tv_sec >= (started_ns - STALE_SLACK_NS) / NS_PER_SEC)
		replace_fd(&held->map_fd, take_fd(&fd));
}

static struct held_map *find_or_add(struct opener *opener, uint64_t id)
{
	vec_foreach(held, &opener->maps)
		if (held->process.id == id)
			return held;
	if (opener->maps.count == HELD_MAX)
		release(opener, &opener->maps.items[HELD_MAX - 1]);
	if (vec_push(&opener->maps, (struct held_map){ .tmp_fd = -1, .map_fd = -1 }) < 0)
		return NULL;
	return &opener->maps.items[opener->maps.count - 1];
}

/* The borrowed descriptor of the request's map. HELPER_GONE if none can ever be reached. */
static int hold(struct opener *opener)
{
	struct held_map *held = find_or_add(opener, opener->request.mapping.id);

	if (!held)
		return -ENOMEM;
	held->process = opener->request.mapping;
	held->asked_ns = clock_ns(CLOCK_MONOTONIC);
	open_tmp(held);
	if (held->tmp_fd < 0) {
		release(opener, held);
		return HELPER_GONE;
	}
	open_map(held, &opener->process);
	return held->map_fd < 0 ? -ENOENT : held->map_fd;
}

enum {
	FD_MAP,
	FD_QUESTIONS,
	FD_ANSWERS
};

static int answer_from_map(const struct sandbox_job *job)
{
	const struct helper_request *request = job->argument;
	__cleanup(records_free) struct records questions = { 0 };
	__cleanup(bytes_free) struct bytes answers = { 0 };
	int r = records_read(job->fds[FD_QUESTIONS], RECORDS_MAX_BYTES, &questions);

	if (r == 0)
		r = perf_map_answer(job->fds[FD_MAP], request->offset, &questions, &answers);
	return r < 0 ? r : records_write(&answers, job->fds[FD_ANSWERS]);
}

int opener_perf_map(struct opener *opener)
{
	struct sandbox_job job = { .run = answer_from_map,
				   .argument = &opener->request,
				   .fds = { hold(opener), opener->fds[0], opener->fds[1] } };

	if (job.fds[FD_MAP] < 0)
		return job.fds[FD_MAP];
	return job.fds[FD_QUESTIONS] < 0 ? 0 : sandbox_run(&opener->sandbox, &job);
}

int opener_release_maps(struct opener *opener)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	for (size_t i = opener->maps.count; i--;) {
		struct held_map *held = &opener->maps.items[i];

		if (!held->dead_ns && !process_is_alive(&held->process))
			held->dead_ns = now_ns;
		if (now_ns - held->asked_ns > PERF_MAP_IDLE_NS ||
		    (held->dead_ns && now_ns - held->dead_ns > AFTER_EXIT_NS))
			release(opener, held);
	}
	opener->reply.value = opener->maps.count;
	return 0;
}
