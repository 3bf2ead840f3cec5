/* Keeps tables on disk. A table's modification time is that of its last use. */
#include "daemon/symbols/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/collect/stacks/unwind_file.h"
#include "daemon/symbols/table.h"
#include "daemon/symbols/unwind/table.h"
#include "lib/directory.h"
#include "lib/file.h"
#include "lib/vec.h"

#define TEXT(number) #number
#define VERSIONED(suffix, version) suffix TEXT(version)

/* Uses are recorded no more often than this, to spare flash. */
#define USE_SECONDS 3600
/* No table counts for less, which bounds their number. */
#define LEAST_CHARGE (16 * KIB)
#define BLOCK_BYTES (4 * KIB)

static const char *const suffixes[] = {
	[CACHE_NAMES] = VERSIONED(".names", NAME_TABLE_VERSION),
	[CACHE_DEBUG] = VERSIONED(".debug", NAME_TABLE_VERSION),
	[CACHE_HISTORY] = VERSIONED(".history", NAME_TABLE_VERSION),
	[CACHE_UNWIND] = VERSIONED(".unwind", UNWIND_TABLE_VERSION),
};

static int cache_path(const char *state_dir, const char *name, const char *suffix,
		      char path[PATH_MAX])
{
	int length =
		snprintf(path, PATH_MAX, "%s/" CACHE_DIRECTORY "/%s%s", state_dir, name, suffix);

	return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static uint64_t size_on_disk(uint64_t size)
{
	return roundup(MAX(size, 1), BLOCK_BYTES);
}

static int check_table(int fd, enum cache_kind kind)
{
	__cleanup(name_table_unmap) struct name_table names = { 0 };
	char start[sizeof(NO_UNWIND_TABLE)] = "";
	struct unwind_file unwind;
	uint64_t digest;

	if (kind != CACHE_UNWIND)
		return name_table_map(fd, &names);
	if (pread(fd, start, sizeof(start) - 1, 0) > 0 && streq(start, NO_UNWIND_TABLE))
		return -ENODATA;
	return unwind_file_open(fd, &unwind) < 0 ? -EBADMSG : unwind_file_digest(&unwind, &digest);
}

int cache_open(const char *state_dir, const struct file_key *key, enum cache_kind kind)
{
	__autoclose int fd = -1;
	char path[PATH_MAX];
	struct stat status;
	int r = cache_path(state_dir, file_key_format(key).text, suffixes[kind], path);

	if (r < 0)
		return r;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) == 0 && labs(time(NULL) - status.st_mtime) > USE_SECONDS)
		futimens(fd, NULL);
	r = check_table(fd, kind);
	if (r == -EBADMSG)
		unlink(path);
	return r < 0 ? r : take_fd(&fd);
}

bool cache_has(const char *state_dir, const struct file_key *key, enum cache_kind kind)
{
	__autoclose int fd = cache_open(state_dir, key, kind);

	return fd >= 0;
}

void cache_remove(const char *state_dir, const struct file_key *key, enum cache_kind kind)
{
	char path[PATH_MAX];

	if (cache_path(state_dir, file_key_format(key).text, suffixes[kind], path) == 0)
		unlink(path);
}

/* It may be deleted at any time. */
static int make_directory(const char *state_dir)
{
	char path[PATH_MAX];
	int r = cache_path(state_dir, "", "", path);

	return r == 0 && mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : r;
}

int64_t cache_put(const char *state_dir, const struct file_key *key, enum cache_kind kind,
		  const void *table, size_t size)
{
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	__autoclose int fd = -1;
	char path[PATH_MAX];
	int r = cache_path(state_dir, file_key_format(key).text, suffixes[kind], path);

	if (r < 0)
		return r;
	fd = open(path, flags, 0600);
	if (fd < 0 && errno == ENOENT && make_directory(state_dir) == 0)
		fd = open(path, flags, 0600);
	if (fd < 0 && errno == EEXIST)
		return cache_has(state_dir, key, kind) ? 0 : -EEXIST;
	if (fd < 0)
		return -errno;
	r = fd_write_all(fd, table, size);
	if (r < 0)
		unlink(path);
	return r < 0 ? r : (int64_t)size_on_disk(size);
}

int cache_draft_open(const char *state_dir, struct cache_draft *draft)
{
	char path[PATH_MAX];
	int r = make_directory(state_dir);

	if (r == 0)
		r = cache_path(state_dir, "draft", ".XXXXXX", path);
	if (r < 0)
		return r;
	draft->fd = mkostemp(path, O_CLOEXEC);
	if (draft->fd < 0)
		return -errno;
	memcpy(draft->path, path, sizeof(path));
	return 0;
}

int64_t cache_draft_commit(struct cache_draft *draft, const char *state_dir,
			   const struct file_key *key, enum cache_kind kind)
{
	char path[PATH_MAX];
	struct stat status;
	int r = cache_path(state_dir, file_key_format(key).text, suffixes[kind], path);

	if (r < 0)
		return r;
	if (fstat(draft->fd, &status) < 0 || rename(draft->path, path) < 0)
		return -errno;
	close(draft->fd);
	draft->path[0] = '\0';
	return (int64_t)size_on_disk(status.st_size);
}

void cache_draft_discard(struct cache_draft *draft)
{
	if (!draft->path[0])
		return;
	unlink(draft->path);
	close(draft->fd);
	draft->path[0] = '\0';
}

static DIR *open_directory(const char *state_dir)
{
	char path[PATH_MAX];

	return cache_path(state_dir, "", "", path) == 0 ? opendir(path) : NULL;
}

int cache_list(const char *state_dir, enum cache_kind kind,
	       void (*each)(void *data, const struct file_key *key), void *data)
{
	__cleanup(closedirp) DIR *directory = open_directory(state_dir);

	if (!directory)
		return -ENOENT;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		struct file_key key;
		const char *suffix = file_key_parse(entry->d_name, &key);

		if (suffix && streq(suffix, suffixes[kind]))
			each(data, &key);
	}
	return 0;
}

struct cached {
	int64_t used_ns;
	uint64_t bytes;
	char name[FILE_KEY_SIZE + 16];
};

static int newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct cached *)b)->used_ns, ((const struct cached *)a)->used_ns);
}

int cache_trim(const char *state_dir, uint64_t limit)
{
	__cleanup(closedirp) DIR *directory = open_directory(state_dir);
	__cleanup(vec_free) VEC(struct cached) tables = { 0 };
	uint64_t total = CACHE_SLACK(limit);

	if (!directory)
		return -ENOENT;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		struct cached table;
		struct stat status;

		if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		table.used_ns = status.st_mtim.tv_sec * NS_PER_SEC + status.st_mtim.tv_nsec;
		table.bytes = MAX(size_on_disk(status.st_size), LEAST_CHARGE);
		snprintf(table.name, sizeof(table.name), "%.*s", (int)sizeof(table.name) - 1,
			 entry->d_name);
		if (vec_push(&tables, table) < 0)
			return -ENOMEM;
	}
	vec_sort(&tables, newest_first);
	vec_foreach(table, &tables) {
		total += table->bytes;
		if (total > limit)
			unlinkat(dirfd(directory), table->name, 0);
	}
	return 0;
}
