/* Finds the script that a process runs. The file is looked at, as that process, and never read. */
#include <fcntl.h>

#include "daemon/model/command_line.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/proc.h"
#include "lib/file.h"

#define MOST_ARGUMENT_BYTES (2 * MIB)

/* A directory can be a Python or Node program too. */
static bool script_exists(const struct opener *opener, int root_fd, const char *path)
{
	__autoclose int fd = open_handle(&opener->process, root_fd, path, 0);
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 &&
	       (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

/* A script often changes to its own directory, after which only its last part can be found. */
static bool exists_in_working_directory(const struct opener *opener, int root_fd,
					const char *script)
{
	char link[32], directory[PATH_MAX] = "", path[2 * PATH_MAX];

	snprintf(link, sizeof(link), "/proc/%" PRIu32 "/cwd", opener->request.mapping.pid);
	if (readlink(link, directory, sizeof(directory) - 1) < 0)
		return false;
	snprintf(path, sizeof(path), "%s/%s", directory, script);
	if (script_exists(opener, root_fd, path))
		return true;
	snprintf(path, sizeof(path), "%s/%s", directory, basename(script));
	return script_exists(opener, root_fd, path);
}

/* A process that has rewritten its title no longer begins with a runtime's name, and gets none. */
static int read_command(struct opener *opener, int root_fd)
{
	const struct code_mapping *process = &opener->request.mapping;
	__autofree char *arguments = NULL;
	struct argument argument;
	char path[32];
	size_t size;

	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/cmdline", process->pid);
	if (file_read(path, MOST_ARGUMENT_BYTES, &arguments, &size) < 0 ||
	    !process_is_alive(process) || strchr(arguments, ' '))
		return -ENOENT;
	argument = command_line_argument(basename(arguments), arguments, size);
	if (argument.kind != ARGUMENT_NAME &&
	    (argument.kind != ARGUMENT_FILE ||
	     !(argument.text[0] == '/'
		       ? script_exists(opener, root_fd, argument.text)
		       : exists_in_working_directory(opener, root_fd, argument.text))))
		return -ENOENT;
	_Static_assert(COMMAND_SIZE <= sizeof(opener->reply.name), "a reply must hold a command");
	command_format(opener->reply.name, basename(arguments), argument);
	return 0;
}

int opener_find_command(struct opener *opener)
{
	__autoclose int root_fd = open_root(NULL, &opener->request.mapping);

	if (root_fd < 0)
		return root_fd;
	if (!opener->request.path[0])
		return read_command(opener, root_fd);
	return script_exists(opener, root_fd, opener->request.path) ? 0 : -ENOENT;
}
