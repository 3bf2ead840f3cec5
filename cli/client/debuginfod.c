/* Drives libdebuginfod, which downloads into a cache of its own, and copies the files from there.
 */
#include "cli/client/debuginfod.h"

#include <dlfcn.h>
#include <elf.h>
#include <elfutils/debuginfod.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/client/progress.h"
#include "lib/file.h"
#include "lib/units.h"

#define FUNCTION(name) __typeof__(debuginfod_##name) *name
#define LOOK_UP(servers, name) ((servers)->name = dlsym((servers)->library, "debuginfod_" #name))

struct debuginfod {
	void *library;
	FUNCTION(begin);
	FUNCTION(end);
	FUNCTION(find_debuginfo);
	FUNCTION(set_progressfn);
	FUNCTION(set_user_data);
	debuginfod_client *client;
	struct progress progress;
	const char *label;
};

/* Lives in the library, but the callback needs it before it has anything of ours. */
static void *user_data(debuginfod_client *client)
{
	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW | RTLD_NOLOAD);
	FUNCTION(get_user_data) = dlsym(library, "debuginfod_get_user_data");

	dlclose(library);
	return get_user_data(client);
}

static int show_progress(debuginfod_client *client, long done, long total)
{
	struct debuginfod *servers = user_data(client);

	progress_show(&servers->progress, "Fetching %s: %s", servers->label,
		      format_size(MAX(done, 0)).text);
	return 0;
}

int debuginfod_open(struct debuginfod **ret, struct error *error)
{
	__cleanup(debuginfod_closep) struct debuginfod *servers = calloc(1, sizeof(*servers));
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!servers)
		return -ENOMEM;
	if (!urls || !urls[strspn(urls, " ")])
		return error_set(error, -ENOENT,
				 "no debuginfod server is named; pass --server or set "
				 "DEBUGINFOD_URLS, for Debian to https://debuginfod.debian.net");
	servers->library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW | RTLD_NODELETE);
	if (!servers->library || !LOOK_UP(servers, begin) || !LOOK_UP(servers, end) ||
	    !LOOK_UP(servers, find_debuginfo) || !LOOK_UP(servers, set_progressfn) ||
	    !LOOK_UP(servers, set_user_data))
		return error_set(error, -ENOPKG,
				 "cannot load %s; install the package libdebuginfod1",
				 DEBUGINFOD_SONAME);
	servers->client = servers->begin();
	if (!servers->client)
		return -ENOMEM;
	servers->set_user_data(servers->client, servers);
	servers->set_progressfn(servers->client, show_progress);
	*ret = TAKE(servers);
	return 0;
}

void debuginfod_close(struct debuginfod *servers)
{
	if (servers->client)
		servers->end(servers->client);
	if (servers->library)
		dlclose(servers->library);
	free(servers);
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

int debuginfod_install(struct debuginfod *servers, const char *build_id, const char *label,
		       const char *directory, uint64_t *ret_bytes, struct error *error)
{
	char path[PATH_MAX], magic[SELFMAG];
	__autoclose int fd = -1;
	int r;

	if (strlen(build_id) <= 2 || build_id[strspn(build_id, "0123456789abcdef")] ||
	    snprintf(path, sizeof(path), "%s/.build-id/%.2s/%s.debug", directory, build_id,
		     build_id + 2) >= PATH_MAX)
		return error_set(error, -EBADMSG, "'%s' is not a build id", build_id);
	servers->label = label;
	fd = servers->find_debuginfo(servers->client, (const unsigned char *)build_id, 0, NULL);
	progress_clear(&servers->progress);
	if (fd == -ENOENT)
		return error_set(error, fd, "no server has it");
	if (fd < 0)
		return error_set(error, -EIO, "cannot download it: %s", strerror(-fd));
	if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return error_set(error, -EBADMSG, "the server sent something that is not ELF");
	r = make_parents(path, strlen(directory)) ?: copy_file(fd, path, ret_bytes);
	return r < 0 ? error_set(error, -EIO, "cannot write %s: %s", path, strerror(-r)) : 0;
}
