#include "daemon/collect/machine/filesystems.h"

#include <limits.h>
#include <sys/vfs.h>

#include "lib/host.h"

#define MILLION 1000000
/* A host with containers has hundreds of nearly empty tmpfs mounts. */
#define LEAST_TMPFS_BYTES MIB

static bool is_one_of(const char *word, const char *const *words)
{
	for (; *words; words++)
		if (streq(word, *words))
			return true;
	return false;
}

/* Whether it has space of its own, on a block device or not. */
static bool is_storage(const struct mountinfo *mount)
{
	static const char *const no_device[] = { "btrfs", "zfs",   "bcachefs", "ubifs",
						 "jffs2", "tmpfs", NULL };
	static const char *const not_local[] = { "fuseblk", "gfs2", "ocfs2", NULL };

	if (streq(mount->type, "overlay"))
		return streq(mount->point, "/");
	return mount->major ? !is_one_of(mount->type, not_local)
			    : is_one_of(mount->type, no_device);
}

static bool can_hang(const struct mountinfo *mount)
{
	static const char *const in_kernel[] = { "rootfs", "ramfs",   "devtmpfs", "proc",
						 "sysfs",  "overlay", "nsfs",	  NULL };

	return !is_storage(mount) && !is_one_of(mount->type, in_kernel);
}

static bool is_below(const char *path, const char *folder)
{
	const char *rest = skip_prefix(path, folder);

	return rest && (!*rest || *rest == '/');
}

static void filesystem_done(struct filesystem *filesystem)
{
	free(filesystem->point);
	free(filesystem->source);
}

/* Of several mounts of one file system, a whole one with the shortest path comes first. */
static int compare_mounts(const void *left, const void *right)
{
	const struct filesystem *a = left, *b = right;

	if (a->major != b->major || a->minor != b->minor)
		return a->major != b->major ? COMPARE(a->major, b->major)
					    : COMPARE(a->minor, b->minor);
	return a->whole != b->whole ? COMPARE(b->whole, a->whole)
				    : COMPARE(strlen(a->point), strlen(b->point));
}

static int add_mount(struct filesystems *filesystems, const struct mountinfo *mount)
{
	struct filesystem added = { .point = strdup(mount->point),
				    .source = strdup(mount->source),
				    .major = mount->major,
				    .minor = mount->minor,
				    .whole = streq(mount->root, "/"),
				    .in_memory = streq(mount->type, "tmpfs") };

	if (added.point && added.source && vec_push(&filesystems->list, added) == 0)
		return 0;
	filesystem_done(&added);
	return -ENOMEM;
}

static bool is_reachable(const struct filesystem *filesystem, const struct filesystems *hanging)
{
	vec_foreach(other, &hanging->list)
		if (is_below(filesystem->point, other->point))
			return false;
	return true;
}

int filesystems_list(struct filesystems *filesystems, struct mountinfo *mounts)
{
	__cleanup(filesystems_free) struct filesystems hanging = { 0 };
	struct filesystem *last = NULL;
	int r = 0;

	filesystems_free(filesystems);
	while (r == 0 && mountinfo_next(mounts)) {
		/* This mount hides those that were at the same place before it. */
		vec_foreach(it, &filesystems->list)
			if (streq(it->point, mounts->point))
				*it->point = '\0';
		if (can_hang(mounts))
			r = add_mount(&hanging, mounts);
		else if (is_storage(mounts) && !mounts->read_only)
			r = add_mount(filesystems, mounts);
	}
	vec_sort(&filesystems->list, compare_mounts);
	vec_foreach(it, &filesystems->list) {
		if (r < 0 || !*it->point || !is_reachable(it, &hanging) ||
		    (last && last->major == it->major && last->minor == it->minor)) {
			filesystem_done(it);
			continue;
		}
		last = last ? last + 1 : filesystems->list.items;
		*last = *it;
	}
	filesystems->list.count = last ? (size_t)(last - filesystems->list.items) + 1 : 0;
	return r;
}

static uint64_t parts_in_a_million(uint64_t used, uint64_t free)
{
	return used ? (uint64_t)(MILLION * (double)used / ((double)used + (double)free)) : 0;
}

static void measure(struct filesystem *filesystem)
{
	uint64_t *value = filesystem->value;
	struct statfs space;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%s/root%s", host_process(), filesystem->point);
	filesystem->measured = statfs(path, &space) == 0 && space.f_blocks;
	if (!filesystem->measured)
		return;
	value[FILESYSTEM_USED_BYTES] =
		(space.f_blocks - MIN(space.f_bfree, space.f_blocks)) * (uint64_t)space.f_frsize;
	value[FILESYSTEM_AVAILABLE_BYTES] = space.f_bavail * (uint64_t)space.f_frsize;
	value[FILESYSTEM_FULL_PPM] =
		parts_in_a_million(value[FILESYSTEM_USED_BYTES], value[FILESYSTEM_AVAILABLE_BYTES]);
	value[FILESYSTEM_INODES_FULL_PPM] = parts_in_a_million(
		space.f_files - MIN(space.f_ffree, space.f_files), space.f_ffree);
	if (filesystem->in_memory && value[FILESYSTEM_USED_BYTES] < LEAST_TMPFS_BYTES)
		filesystem->measured = MAX(value[FILESYSTEM_FULL_PPM],
					   value[FILESYSTEM_INODES_FULL_PPM]) > MILLION / 2;
}

static int compare_fullness(const void *left, const void *right)
{
	const uint64_t *a = ((const struct filesystem *)left)->value,
		       *b = ((const struct filesystem *)right)->value;

	return COMPARE(MAX(b[FILESYSTEM_FULL_PPM], b[FILESYSTEM_INODES_FULL_PPM]),
		       MAX(a[FILESYSTEM_FULL_PPM], a[FILESYSTEM_INODES_FULL_PPM]));
}

void filesystems_measure(struct filesystems *filesystems)
{
	vec_foreach(filesystem, &filesystems->list)
		measure(filesystem);
	vec_sort(&filesystems->list, compare_fullness);
}

void filesystems_free(struct filesystems *filesystems)
{
	vec_foreach(filesystem, &filesystems->list)
		filesystem_done(filesystem);
	vec_free(&filesystems->list);
}
