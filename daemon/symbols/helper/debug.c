/* Finds debug files where gdb would, and checks that each belongs to its binary. */
#include <fts.h>
#include <stdarg.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "daemon/symbols/cache.h"
#include "daemon/symbols/helper/opener.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

DEFINE_CLEANUP(FTS *, fts_close)

struct debug_search {
	const struct opener *opener;
	const char *build_id;
	const struct binary *binary; /* May be NULL if there is a build id. */
	bool needs_dwarf;
	struct binary *found;
	bool any_contents; /* It only asks whether the file may be read. */
};

bool debug_next_directory(const struct helper_settings *settings, size_t *position,
			  char directory[PATH_MAX])
{
	const char *list = settings->debug_dirs;
	size_t length;

	/* One more than the position in the list, which the fetched files come before. */
	if (!*position) {
		*position = 1;
		if (settings->state_dir[0] && snprintf(directory, PATH_MAX, "%s/" FETCHED_DIRECTORY,
						       settings->state_dir) < PATH_MAX)
			return true;
	}
	*position += strspn(list + *position - 1, " ");
	length = strcspn(list + *position - 1, " ");
	snprintf(directory, PATH_MAX, "%.*s", (int)length, list + *position - 1);
	*position += length;
	return length;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_host_root(int root_fd)
{
	struct stat own, host;

	return fstat(root_fd, &own) == 0 && stat("/", &host) == 0 && is_same_file(&own, &host);
}

static int checksum(const struct sandbox_job *job)
{
	uint32_t *crc = job->result;
	uint8_t chunk[64 * KIB];
	ssize_t got;

	for (off_t at = 0; (got = pread(job->fds[0], chunk, sizeof(chunk), at)) > 0; at += got)
		*crc = crc32(*crc, chunk, got);
	return got < 0 ? -EIO : 0;
}

static bool belongs(const struct debug_search *search)
{
	struct binary *debug = search->found;
	uint32_t crc;
	struct sandbox_job job = {
		.run = checksum, .fds = { debug->fd }, .result = &crc, .result_size = sizeof(crc)
	};

	if (search->any_contents)
		return true;
	if (search->binary && is_same_file(&search->binary->status, &debug->status))
		return false;
	if (binary_examine(search->opener, debug) < 0 ||
	    !(debug->facts.has_dwarf || (debug->facts.has_symtab && !search->needs_dwarf)))
		return false;
	if (search->build_id[0])
		return streq(debug->facts.build_id, search->build_id);
	return search->binary && sandbox_run(&search->opener->sandbox, &job) == 0 &&
	       crc == search->binary->facts.debuglink_crc;
}

/* Nobody may enter the state directory, so only its own mode guards a file that root fetched. */
static int open_for(const struct opener *opener, const struct credentials *user, int root_fd,
		    const char *path, struct stat *ret_status)
{
	const char *state_dir = opener->settings.state_dir;
	const char *below = root_fd < 0 && state_dir[0] ? skip_prefix(path, state_dir) : NULL;
	bool fetched = below && skip_prefix(below, "/" FETCHED_DIRECTORY "/.build-id/") &&
		       !strstr(below, "..");
	__autoclose int handle = open_handle(fetched ? NULL : user, root_fd, path, 0);

	return handle < 0 ? handle : reopen_regular(user, handle, ret_status);
}

/* Whether another user reaches the open file by the same path, and may read it. */
static bool also_readable(const struct debug_search *search, const struct credentials *user,
			  int root_fd, const char *path)
{
	struct stat status;
	__autoclose int fd = open_for(search->opener, user, root_fd, path, &status);

	return fd >= 0 && is_same_file(&status, &search->found->status);
}

/* Whatever its user, a process in a container cannot reach the host's files. */
static const struct credentials *process_for(const struct debug_search *search, int root_fd)
{
	if (search->opener->request.operation == HELPER_LOAD && root_fd < 0 &&
	    !is_host_root(search->binary->root_fd))
		return &credentials_anybody;
	return &search->opener->process;
}

PRINTF(3, 4)
static bool try_path(const struct debug_search *search, int root_fd, const char *format, ...)
{
	struct binary *found = search->found;
	char path[PATH_MAX];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (length >= PATH_MAX)
		return false;
	found->fd = open_for(search->opener, &search->opener->request.asker, root_fd, path,
			     &found->status);
	if (found->fd >= 0 && also_readable(search, process_for(search, root_fd), root_fd, path) &&
	    belongs(search)) {
		found->shared =
			found->shared && also_readable(search, &credentials_anybody, -1, path);
		return true;
	}
	binary_close(found);
	return false;
}

static bool try_build_id(const struct debug_search *search, int root_fd, const char *directory)
{
	return strlen(search->build_id) > 2 &&
	       try_path(search, root_fd, "%s/.build-id/%.2s/%s.debug", directory, search->build_id,
			search->build_id + 2);
}

/* Tries DIRECTORY/SUBDIRECTORY/LINK, where the binary is at SUBDIRECTORY/NAME. */
static bool try_link(const struct debug_search *search, int root_fd, const char *directory,
		     const char *path, const char *between)
{
	const char *link = search->binary->facts.debuglink, *name = strrchr(path, '/');

	return link[0] && name &&
	       try_path(search, root_fd, "%s%.*s/%s%s", directory, (int)(name - path), path,
			between, link);
}

int debug_find(const struct opener *opener, const struct binary *binary, const char *path,
	       struct binary *ret)
{
	struct debug_search search = { opener, binary->facts.build_id, binary, .found = ret };
	char directory[PATH_MAX];
	int root_fd = binary->root_fd;

	ret->shared = true;
	for (size_t at = 0; debug_next_directory(&opener->settings, &at, directory);)
		if (try_build_id(&search, -1, directory) ||
		    try_link(&search, -1, directory, path, ""))
			return 0;
	ret->shared = false;
	if (try_link(&search, root_fd, "", path, "") ||
	    try_link(&search, root_fd, "", path, ".debug/"))
		return 0;
	if (root_fd >= 0 && (try_build_id(&search, root_fd, SYSTEM_DEBUG_DIRECTORY) ||
			     try_link(&search, root_fd, SYSTEM_DEBUG_DIRECTORY, path, "")))
		return 0;
	return -ENOENT;
}

int debug_find_shared(const struct opener *opener, const struct binary *debug, int root_fd,
		      struct binary *ret)
{
	struct debug_search search = { opener, debug->facts.alt_build_id, .needs_dwarf = true,
				       .found = ret };
	const char *path = debug->facts.alt_path, *below = strstr(path, "/.dwz/");
	char directory[PATH_MAX];

	if (!search.build_id[0])
		return -ENOENT;
	for (size_t at = 0; debug_next_directory(&opener->settings, &at, directory);)
		if (try_build_id(&search, -1, directory) ||
		    (below && try_path(&search, -1, "%s%s", directory, below)))
			return 0;
	return below && try_path(&search, root_fd, SYSTEM_DEBUG_DIRECTORY "%s", below) ? 0
										       : -ENOENT;
}

int debug_find_split(const struct opener *opener, const struct binary *code, const char *path,
		     struct binary *ret)
{
	struct debug_search search = { opener, "", code, .found = ret, .any_contents = true };
	const char *program = opener->request.path, *name = strrchr(program, '/');
	bool found;

	if (!path)
		found = name && try_path(&search, code->root_fd, "%s.dwp", program);
	else
		found = has_suffix(path, ".dwo") &&
			((path[0] == '/' && try_path(&search, code->root_fd, "%s", path)) ||
			 (name && try_path(&search, code->root_fd, "%.*s/%s", (int)(name - program),
					   program, basename(path))));
	return found ? 0 : -ENOENT;
}

/* The kernel spells a dash in a module's name as an underscore. */
static bool is_module_file(const char *file, const char *module)
{
	for (; *module; module++, file++)
		if (*file != *module && !(*file == '-' && *module == '_'))
			return false;
	return skip_prefix(file, ".ko"); /* It may go on with ".debug" or ".xz". */
}

static bool try_module(const struct debug_search *search, const char *directory,
		       const char *release, const char *module)
{
	char top[PATH_MAX + 128];
	__cleanup(fts_closep) FTS *tree = NULL;

	snprintf(top, sizeof(top), "%s/lib/modules/%s", directory, release);
	tree = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	for (const FTSENT *entry; tree && (entry = fts_read(tree));)
		if (is_module_file(entry->fts_name, module) &&
		    try_path(search, -1, "%s", entry->fts_path))
			return true;
	return false;
}

static bool try_kernel(const struct debug_search *search, const char *directory, const char *image)
{
	const char *module = search->opener->request.name;
	struct utsname system;

	if (uname(&system) < 0)
		return false;
	if (module[0])
		return try_module(search, directory, system.release, module);
	return try_path(search, -1, "%s/boot/%s-%s", directory, image, system.release) ||
	       try_path(search, -1, "%s/lib/modules/%s/%s", directory, system.release, image) ||
	       try_path(search, -1, "%s/lib/modules/%s/build/%s", directory, system.release, image);
}

int debug_find_kernel(const struct opener *opener, struct binary *ret)
{
	struct debug_search search = { opener, opener->request.key.build_id, .needs_dwarf = true,
				       .found = ret };
	char directory[PATH_MAX];

	if (!search.build_id[0])
		return -ENOENT;
	for (size_t at = 0; debug_next_directory(&opener->settings, &at, directory);)
		if (try_build_id(&search, -1, directory) ||
		    try_kernel(&search, directory, "vmlinux"))
			return 0;
	/* Those who build their own kernel install it with its DWARF. */
	return try_kernel(&search, "", "vmlinux") ? 0 : -ENOENT;
}

int opener_kernel_access(struct opener *opener)
{
	__cleanup(binary_close) struct binary file = NO_BINARY;
	struct debug_search installed = { opener, "", .found = &file, .any_contents = true };

	return try_kernel(&installed, "", "vmlinuz") || debug_find_kernel(opener, &file) == 0
		       ? 0
		       : -EACCES;
}
