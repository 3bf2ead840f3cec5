#include "lib/file.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "lib/units.h"
#include "lib/vec.h"

int fd_read_all(int fd, size_t limit, char **ret, size_t *ret_size)
{
	__cleanup(vec_free) VEC(char) bytes = { 0 };
	ssize_t got;

	lseek(fd, 0, SEEK_SET); /* A pipe cannot, and need not. */
	do {
		if (vec_reserve(&bytes, 4096) < 0)
			return -ENOMEM;
		got = TEMP_FAILURE_RETRY(
			read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count - 1));
		if (got < 0)
			return -errno;
		bytes.count += (size_t)got;
		if (bytes.count > limit)
			return -EFBIG;
	} while (got);
	bytes.items[bytes.count] = '\0';
	if (ret_size)
		*ret_size = bytes.count;
	*ret = TAKE(bytes.items);
	return 0;
}

int file_read_at(int dir_fd, const char *path, size_t limit, char **ret, size_t *ret_size)
{
	__autoclose int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : fd_read_all(fd, limit, ret, ret_size);
}

int file_read(const char *path, size_t limit, char **ret, size_t *ret_size)
{
	return file_read_at(AT_FDCWD, path, limit, ret, ret_size);
}

int file_read_line(const char *path, char *buffer, size_t size)
{
	__autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : read(fd, buffer, size - 1);

	if (got < 0)
		return -errno;
	buffer[got] = '\0';
	buffer[strcspn(buffer, "\n")] = '\0';
	return 0;
}

int file_read_u64(const char *path, uint64_t *ret)
{
	char line[32];
	int r = file_read_line(path, line, sizeof(line));

	return r < 0 ? r : parse_u64(line, ret);
}

int fd_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (put < 0)
			return -errno;
		done += (size_t)put;
	}
	return 0;
}

/* Standard output or error, if that is this very file, as /dev/stdout may be. Else -1. */
static int own_descriptor(const struct stat *file)
{
	struct stat own;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &own) == 0 && own.st_dev == file->st_dev &&
		    own.st_ino == file->st_ino)
			return fd;
	return -1;
}

/* Takes over `fd`, which is negative if the call that gave it has set errno. */
static int open_stream(struct output *output, int fd)
{
	if (fd < 0)
		return -errno;
	output->stream = fdopen(fd, "w");
	if (output->stream)
		return 0;
	close(fd);
	return -ENOMEM;
}

int output_open(struct output *output, const char *path)
{
	struct stat old;
	bool exists = stat(path, &old) == 0;
	__autofree char *temporary = NULL;
	uint32_t suffix = 0;
	int fd = exists ? own_descriptor(&old) : -1;

	if (fd >= 0)
		return open_stream(output, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (exists && !S_ISREG(old.st_mode))
		return open_stream(output, open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY));
	/* Replace what a symbolic link points to, not the link. */
	output->path = exists ? realpath(path, NULL) : strdup(path);
	if (!output->path || getrandom(&suffix, sizeof(suffix), GRND_INSECURE) < 0)
		return -errno;
	if (asprintf(&temporary, "%s.%08x.tmp", output->path, suffix) < 0) {
		temporary = NULL;
		return -ENOMEM;
	}
	fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
		  exists ? old.st_mode & 0777 : 0666);
	if (fd < 0)
		return -errno;
	output->temporary = TAKE(temporary);
	/* Despite the umask, whoever could read our old file, such as node_exporter, still can. */
	if (exists && old.st_uid == geteuid())
		fchmod(fd, old.st_mode & 0777);
	return open_stream(output, fd);
}

int output_commit(struct output *output)
{
	FILE *stream = TAKE(output->stream);
	int r = 0;

	if (fflush(stream) != 0 || (output->temporary && fsync(fileno(stream)) < 0))
		r = -errno;
	else if (ferror(stream))
		r = -EIO;
	if (fclose(stream) != 0 && r == 0)
		r = -errno;
	if (r < 0 || !output->temporary)
		return r;
	if (rename(output->temporary, output->path) < 0)
		return -errno;
	free(TAKE(output->temporary));
	return 0;
}

void output_discard(struct output *output)
{
	if (output->stream)
		fclose(output->stream);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->path);
	*output = (struct output){ 0 };
}
