/* The operations for language runtimes. */
#include <fcntl.h>
#include <signal.h>

#include "daemon/collect/stacks/code.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/proc.h"
#include "daemon/symbols/runtimes/confined/reader.h"
#include "lib/file.h"
#include "lib/heap.h"

#define READER_MEMORY_BYTES (16 * MIB + SOURCE_LENGTH_MAX)

static int inspect(const struct sandbox_job *job)
{
	runtime_inspect(elf_from_fd(job->fds[0]), job->result);
	return 0;
}

int opener_inspect_runtime(struct opener *opener)
{
	__cleanup(binary_close) struct binary code = NO_BINARY;
	struct runtime_build build;
	struct sandbox_job job = { .run = inspect, .result = &build, .result_size = sizeof(build) };
	int r = binary_open_mapped(&opener->request, opener->fds[0], &code);

	job.fds[0] = code.fd;
	if (r == 0)
		r = sandbox_run(&opener->sandbox, &job);
	return r < 0 ? r : fd_write_all(opener->fds[1], &build, sizeof(build));
}

/* Reads a line of /proc/PID/maps. False unless it is enough code of a file to be a runtime. */
static bool parse_mapping(char *line, struct mapped_file *ret)
{
	const size_t permissions = strlen(" r-xp");

	ret->start = strtoull(line, &line, 16);
	ret->end = strtoull(line + 1, &line, 16);
	if (!skip_prefix(line, " r-xp") || !strchr(line, '/'))
		return false;
	ret->base = ret->start - strtoull(line + permissions, NULL, 16);
	return ret->end - ret->start >= RUNTIME_LEAST_CODE_BYTES;
}

int opener_list_mapped_files(struct opener *opener)
{
	uint32_t pid = opener->request.mapping.pid;
	struct mapped_file files[MAPPED_FILES_MAX];
	__cleanup(fclosep) FILE *maps = NULL;
	__autofree char *line = NULL;
	size_t count = 0, size = 0;
	char path[80];

	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/maps", pid);
	maps = fopen(path, "re");
	while (maps && count < ARRAY_SIZE(files) && getline(&line, &size, maps) > 0) {
		struct mapped_file *file = &files[count];
		__autoclose int fd = -1;
		struct stat status;

		if (!parse_mapping(line, file))
			continue;
		snprintf(path, sizeof(path), "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
			 pid, file->start, file->end);
		fd = open_regular(NULL, -1, path, true, &status);
		count += fd >= 0 && code_identify(opener->fds[0], fd, &file->id) == 0;
	}
	return maps ? fd_write_all(opener->fds[1], files, count * sizeof(*files)) : HELPER_GONE;
}

static int serve(const struct sandbox_job *job)
{
	heap_release_code();
	return runtime_serve(job->fds[0], job->fds[1]);
}

int opener_start_reader(struct opener *opener)
{
	pid_t pid = (pid_t)opener->request.mapping.pid, reader;
	struct sandbox sandbox = { READER_LIFETIME_NS, READER_MEMORY_BYTES,
				   .filter = opener->sandbox.filter };
	__autoclose int memory_fd = -1;
	struct process_stat stat;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	/* This comes second, so an exec or a new process with this pid cannot go unnoticed. */
	if (memory_fd < 0 || process_stat_read(pid, &stat) < 0)
		return HELPER_GONE;
	signal(SIGCHLD, SIG_IGN); /* Nobody waits for a reader. */
	reader = sandbox_start(
		&sandbox,
		&(struct sandbox_job){ .run = serve, .fds = { opener->fds[0], memory_fd } });
	if (reader < 0)
		return HELPER_UNAVAILABLE;
	opener_report(&(struct helper_reply){ .kind = REPLY_READER, .value = (uint64_t)reader },
		      -1);
	opener->reply.value = stat.stack_start;
	return 0;
}
