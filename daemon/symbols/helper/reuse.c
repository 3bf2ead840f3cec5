/*
 * A parser can be handed no descriptor once it runs. So the opener copies each file into a memfd
 * that both have, and the tables out of two others. A socket says how many bytes each holds.
 */
#include "daemon/symbols/helper/reuse.h"

#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "daemon/symbols/helper/protocol.h"

#define FILES_BEFORE_REUSE 4
#define IDLE_MS 1000

struct answer {
	struct elf_facts facts;
	size_t unwind_size, names_size;
};

static bool is_same_origin(const struct code_mapping *a, const struct code_mapping *b)
{
	return a->uid == b->uid && a->cgroup == b->cgroup &&
	       a->mount_namespace == b->mount_namespace;
}

/* Writing to a file of overlayfs would change a copy, and not the one that containers share. */
static bool is_own_program(const struct code_mapping *process, int fd)
{
	struct statfs system;
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_uid == process->uid &&
	       status.st_mode & S_IXUSR && fstatfs(fd, &system) == 0 &&
	       !(system.f_flags & ST_RDONLY) && system.f_type != OVERLAYFS_SUPER_MAGIC;
}

bool reused_parser_admits(struct reused_parser *parser, const struct code_mapping *process, int fd)
{
	if (!process->cgroup || !is_own_program(process, fd))
		return false;
	if (!is_same_origin(process, &parser->origin)) {
		reused_parser_stop(parser);
		parser->origin = *process;
		parser->files = 0;
	}
	return ++parser->files > FILES_BEFORE_REUSE;
}

/* The first `size` bytes of a file, to be freed. NULL if it has fewer. */
static char *read_start(int fd, size_t size)
{
	__autofree char *bytes = malloc(MAX(size, 1));

	return bytes && pread(fd, bytes, size, 0) == (ssize_t)size ? TAKE(bytes) : NULL;
}

/* The parser's loop. It ends at the first file that it cannot read, or by its timer. */
static int serve(const struct sandbox_job *job)
{
	const small_parse_fn parse = *(const small_parse_fn *)job->argument;
	const int *fds = job->fds;
	size_t size;

	elf_version(EV_CURRENT);
	while (read(fds[REUSE_SOCKET], &size, sizeof(size)) == sizeof(size)) {
		__autofree char *image = read_start(fds[REUSE_CODE], size);
		Elf *code = image ? elf_memory(image, size) : NULL;
		struct answer answer = { 0 };

		lseek(fds[REUSE_UNWIND], 0, SEEK_SET);
		lseek(fds[REUSE_NAMES], 0, SEEK_SET);
		if (elf_kind(code) != ELF_K_ELF ||
		    parse(code, &answer.facts, fds[REUSE_UNWIND], fds[REUSE_NAMES]) < 0)
			break;
		elf_end(code);
		answer.unwind_size = lseek(fds[REUSE_UNWIND], 0, SEEK_CUR);
		answer.names_size = lseek(fds[REUSE_NAMES], 0, SEEK_CUR);
		if (write(fds[REUSE_SOCKET], &answer, sizeof(answer)) < 0)
			break;
	}
	return 0;
}

static void close_descriptors(struct reused_parser *parser)
{
	for (size_t i = 0; i < REUSE_FD_COUNT; i++)
		closep(&parser->fds[i]);
}

static int start(struct reused_parser *parser, const struct sandbox *sandbox, small_parse_fn parse)
{
	struct sandbox_job job = { serve, &parse, .output_bytes = SMALL_TABLE_BYTES };
	bool opened = true;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return HELPER_UNAVAILABLE;
	parser->fds[REUSE_SOCKET] = pair[0];
	job.fds[REUSE_SOCKET] = pair[1];
	for (size_t i = REUSE_CODE; i < REUSE_FD_COUNT; i++) {
		job.fds[i] = parser->fds[i] = memfd_create("small", MFD_CLOEXEC);
		opened &= job.fds[i] >= 0;
	}
	parser->pid = opened ? sandbox_start(sandbox, &job) : -1;
	close(pair[1]);
	if (parser->pid > 0)
		return 0;
	parser->pid = 0;
	close_descriptors(parser);
	return HELPER_UNAVAILABLE;
}

static int ask(const struct reused_parser *parser, int fd, struct small_tables *ret)
{
	size_t size = lseek(fd, 0, SEEK_END);
	struct answer answer;

	/* The bytes stay out of the opener's memory, which later parsers inherit. */
	if (size > SMALL_FILE_BYTES || lseek(parser->fds[REUSE_CODE], 0, SEEK_SET) < 0 ||
	    sendfile(parser->fds[REUSE_CODE], fd, &(off_t){ 0 }, size) != (ssize_t)size ||
	    helper_send(parser->fds[REUSE_SOCKET], &size, sizeof(size), NULL) < 0 ||
	    helper_receive(parser->fds[REUSE_SOCKET], &answer, sizeof(answer), NULL) < 0 ||
	    MAX(answer.unwind_size, answer.names_size) > SMALL_TABLE_BYTES)
		return HELPER_CRASHED;
	*ret = (struct small_tables){ answer.facts, answer.unwind_size, answer.names_size,
				      read_start(parser->fds[REUSE_UNWIND], answer.unwind_size),
				      read_start(parser->fds[REUSE_NAMES], answer.names_size) };
	return ret->unwind && ret->names ? 0 : HELPER_CRASHED;
}

int reused_parser_run(struct reused_parser *parser, const struct sandbox *sandbox,
		      small_parse_fn parse, int fd, struct small_tables *ret)
{
	int r = parser->pid ? 0 : start(parser, sandbox, parse);

	if (r == 0)
		r = ask(parser, fd, ret);
	if (r < 0)
		reused_parser_stop(parser);
	return r;
}

void small_tables_free(struct small_tables *tables)
{
	free(tables->unwind);
	free(tables->names);
}

void reused_parser_stop_if_idle(struct reused_parser *parser, int fd)
{
	if (parser->pid && poll(&(struct pollfd){ fd, .events = POLLIN }, 1, IDLE_MS) == 0)
		reused_parser_stop(parser);
}

void reused_parser_stop(struct reused_parser *parser)
{
	if (!parser->pid)
		return;
	kill(parser->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(parser->pid, NULL, 0));
	parser->pid = 0;
	close_descriptors(parser);
}
