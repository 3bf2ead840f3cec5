/* libdebuginfod downloads into a cache of its own. The files are copied from there. */
#include "cli/client/debuginfod.h"

#include <elf.h>
#include <elfutils/debuginfod.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/client/progress.h"
#include "lib/file.h"
#include "lib/library.h"
#include "lib/units.h"

struct download {
	struct progress progress;
	const char *label;
};

static int show_progress(debuginfod_client *client, long done, long total)
{
	struct download *download = LIBRARY(debuginfod_get_user_data)(client);

	progress_show(&download->progress, "Fetching %s: %s", download->label,
		      format_size(MAX(done, 0)).text);
	return 0;
}

int debuginfod_open(struct debuginfod_client **ret, struct error *error)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!urls || !urls[strspn(urls, " ")])
		return error_set(error, -ENOENT,
				 "no debuginfod server is named; pass --server or set "
				 "DEBUGINFOD_URLS, for Debian to https://debuginfod.debian.net");
	if (library_open(DEBUGINFOD_SONAME, "libdebuginfod1", error) < 0)
		return -ENOPKG;
	*ret = LIBRARY(debuginfod_begin)();
	if (!*ret)
		return -ENOMEM;
	LIBRARY(debuginfod_set_progressfn)(*ret, show_progress);
	return 0;
}

void debuginfod_close(struct debuginfod_client *servers)
{
	LIBRARY(debuginfod_end)(servers);
}

/* Makes the directories of `path` from the one that ends at `from` on. */
static int make_parents(char *path, size_t from)
{
	for (char *slash = path + from; slash; slash = strchr(slash + 1, '/')) {
		int r;

		*slash = '\0';
		r = mkdir(path, 0755) < 0 && errno != EEXIST ? -errno : 0;
		*slash = '/';
		if (r < 0)
			return r;
	}
	return 0;
}

static int copy_file(int from_fd, const char *path, uint64_t *ret_bytes)
{
	__cleanup(output_discard) struct output output = { 0 };
	int r = output_open(&output, path);
	off_t at = 0;
	ssize_t sent;

	if (r < 0)
		return r;
	while ((sent = sendfile(fileno(output.stream), from_fd, &at, GIB)) > 0)
		;
	*ret_bytes = at;
	return sent < 0 ? -errno : output_commit(&output);
}

int debuginfod_install(struct debuginfod_client *servers, const char *build_id, const char *label,
		       const char *directory, uint64_t *ret_bytes, struct error *error)
{
	struct download download = { .label = label };
	char path[PATH_MAX], magic[SELFMAG];
	__autoclose int fd = -1;
	int r;

	if (strlen(build_id) <= 2 || build_id[strspn(build_id, "0123456789abcdef")] ||
	    snprintf(path, sizeof(path), "%s/.build-id/%.2s/%s.debug", directory, build_id,
		     build_id + 2) >= PATH_MAX)
		return error_set(error, -EBADMSG, "'%s' is not a build id", build_id);
	LIBRARY(debuginfod_set_user_data)(servers, &download);
	fd = LIBRARY(debuginfod_find_debuginfo)(servers, (const unsigned char *)build_id, 0, NULL);
	progress_clear(&download.progress);
	if (fd == -ENOENT)
		return error_set(error, fd, "no server has it");
	if (fd < 0)
		return error_set(error, -EIO, "cannot download it: %s", strerror(-fd));
	if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return error_set(error, -EBADMSG, "the server sent something that is not ELF");
	r = make_parents(path, strlen(directory));
	if (r == 0)
		r = copy_file(fd, path, ret_bytes);
	return r < 0 ? error_set(error, -EIO, "cannot write %s: %s", path, strerror(-r)) : 0;
}
