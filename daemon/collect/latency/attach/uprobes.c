#include "daemon/collect/latency/attach/uprobes.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/collect/latency/timed_job.h"
#include "include/bpf/latency.h"
#include "include/bpf/probe_sites.h"

#define BUILDS_MAX 4
#define STAT_TIMEOUT_NS (2 * NS_PER_SEC)
/* A writer that does not wait for a lease fails, and has this long to try again. */
#define YIELD_NS (5 * NS_PER_SEC)

/* One file that is or was at the path. */
struct build {
	struct stat status;
	int fd; /* Belongs to `links`. */
	const char *caveat;
	struct links links;
	VEC(uint64_t) jumps; /* Its keys in the map of indirect jumps. */
};

struct path_lookup {
	char path[PATH_MAX];
	int result;
	struct stat status;
};

struct uprobes {
	LIST_ENTRY(uprobes) link;
	struct uprobes_setup setup;
	char *function;
	struct path_lookup seen; /* At the last attempt to attach. */
	bool retry;		 /* Even if the same file is there. */
	struct stat yielded;	 /* The build that was last given up to a writer. */
	int64_t yielded_ns;
	struct timed_job *stuck;
	uint32_t sites_made;
	VEC(struct build) builds; /* Oldest first. */
};

int uprobes_new(const struct uprobes_setup *setup, const char *path, const char *function,
		struct uprobes **ret)
{
	__autofree struct uprobes *uprobes = calloc(1, sizeof(*uprobes));

	if (!uprobes || !(uprobes->function = strdup(function)))
		return -ENOMEM;
	uprobes->setup = *setup;
	snprintf(uprobes->seen.path, sizeof(uprobes->seen.path), "%s", path);
	LIST_INSERT_HEAD(setup->all, uprobes, link);
	*ret = TAKE(uprobes);
	return 0;
}

void uprobes_free(struct uprobes *uprobes)
{
	if (!uprobes)
		return;
	LIST_REMOVE(uprobes, link);
	timed_job_free(uprobes->stuck);
	vec_free(&uprobes->builds);
	free(uprobes->function);
	free(uprobes);
}

static void stat_job(void *data)
{
	struct path_lookup *lookup = data;

	lookup->result = stat(lookup->path, &lookup->status) < 0 ? -errno : 0;
}

static void look_up(struct uprobes *uprobes, struct path_lookup *lookup)
{
	int r = timed_job_run(&uprobes->stuck, stat_job, lookup, sizeof(*lookup), STAT_TIMEOUT_NS);

	if (r < 0)
		lookup->result = r;
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_same_build(const struct stat *a, const struct stat *b)
{
	return is_same_inode(a, b) && a->st_size == b->st_size &&
	       memcmp(&a->st_mtim, &b->st_mtim, sizeof(a->st_mtim)) == 0;
}

static void release_build(struct uprobes *uprobes, struct build *build, struct links *closing)
{
	const struct build *last = &uprobes->builds.items[--uprobes->builds.count];

	links_take(closing, &build->links);
	vec_foreach(cookie, &build->jumps)
		bpf_map_delete_elem(uprobes->setup.jumps_fd, cookie);
	vec_free(&build->jumps);
	memmove(build, build + 1, (size_t)(last - build) * sizeof(*build));
}

static void close_build(struct uprobes *uprobes, struct build *build)
{
	struct links closing = { 0 };

	release_build(uprobes, build, &closing);
	links_close(&closing, NULL);
}

void uprobes_detach(struct uprobes *uprobes, struct links *closing)
{
	while (uprobes_are_attached(uprobes))
		release_build(uprobes, uprobes->builds.items, closing);
}

/* The kernel grants a write lease only on a file that nobody else has open or mapped. */
static bool is_in_use(const struct build *build)
{
	if (fcntl(build->fd, F_SETLEASE, F_WRLCK) < 0)
		return true;
	fcntl(build->fd, F_SETLEASE, F_RDLCK);
	return false;
}

void uprobes_yield_to_writers(struct uprobes_list *all)
{
	struct links closing = { 0 };

	for (struct uprobes *one = LIST_FIRST(all); one; one = LIST_NEXT(one, link)) {
		for (size_t i = one->builds.count; i-- > 0;) {
			struct build *build = &one->builds.items[i];

			if (fcntl(build->fd, F_GETLEASE) != F_UNLCK)
				continue;
			one->yielded = build->status;
			one->retry = true;
			one->yielded_ns = clock_ns(CLOCK_MONOTONIC);
			release_build(one, build, &closing);
		}
	}
	links_close(&closing, NULL);
}

bool uprobes_are_stale(struct uprobes *uprobes)
{
	struct path_lookup now;

	if (!uprobes)
		return false;
	now = uprobes->seen;
	look_up(uprobes, &now);
	if (now.result == -ETIME)
		return false;
	for (size_t i = uprobes->builds.count; i-- > 0;) {
		struct build *build = &uprobes->builds.items[i];

		if (now.result == 0 && is_same_build(&build->status, &now.status))
			continue;
		if ((now.result == 0 && is_same_inode(&build->status, &now.status)) ||
		    !is_in_use(build)) {
			close_build(uprobes, build);
			uprobes->retry = true;
		}
	}
	return uprobes->retry || now.result != uprobes->seen.result ||
	       (now.result == 0 && !is_same_build(&now.status, &uprobes->seen.status));
}

/* Another machine can overwrite a remote file without waiting for the probes to be taken out. */
static int take_lease(const struct build *build)
{
	struct statfs system;

	if (fstatfs(build->fd, &system) == 0 &&
	    (system.f_type == NFS_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC ||
	     system.f_type == SMB2_SUPER_MAGIC))
		return -ENOLCK;
	if (fcntl(build->fd, F_SETLEASE, F_RDLCK) == 0)
		return 0;
	return errno == EAGAIN ? -ETXTBSY : -ENOLCK;
}

/* Opening a file twice would make it look in use for ever, so another probe's is duplicated. */
static int reopen(const struct uprobes_list *all, int handle, const struct build *build)
{
	char link[32];

	for (const struct uprobes *other = LIST_FIRST(all); other; other = LIST_NEXT(other, link))
		vec_foreach(known, &other->builds)
			if (known != build && is_same_inode(&known->status, &build->status))
				return fcntl(known->fd, F_DUPFD_CLOEXEC, 3);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Opens nothing but a regular file, since opening a device can have effects. */
static int open_build(const struct uprobes *uprobes, struct build *build)
{
	__autoclose int handle = open(uprobes->seen.path, O_PATH | O_CLOEXEC);

	if (handle < 0 || fstat(handle, &build->status) < 0)
		return -errno;
	if (!S_ISREG(build->status.st_mode))
		return -EMEDIUMTYPE;
	build->fd = reopen(uprobes->setup.all, handle, build);
	if (build->fd < 0)
		return -errno;
	return links_add_file(&build->links, build->fd) < 0 ? -ENOMEM : take_lease(build);
}

static int explain_open_failure(int r, const char *path, struct error *error)
{
	if (r == -ETXTBSY)
		return error_set(error, r, "%s is open for writing; close it first", path);
	if (r == -ENOLCK)
		return error_set(
			error, r,
			"cannot hold a lease on %s, so overwriting it would leave probes in the wrong code; use a copy on a local file system, and give profd CAP_LEASE",
			path);
	return error_set(error, r, "cannot read %s: %s", path,
			 r == -ENOENT	     ? "there is no such file"
			 : r == -ETIME	     ? "it did not answer in time; check its mount"
			 : r == -EMEDIUMTYPE ? "it is not a regular file"
					     : strerror(-r));
}

static int attach_site(struct uprobes *uprobes, struct build *build, const struct probe_site *site)
{
	uint64_t cookie = SITE_COOKIE(uprobes->setup.probe, site->flags, site->condition,
				      uprobes->sites_made++);
	int r = 0;

	if (site->flags & SITE_TAIL_CALL)
		build->caveat =
			"a call that ends by jumping to another library or through a pointer is timed up to that jump";
	if (site->flags & SITE_INDIRECT) {
		r = vec_push(&build->jumps, cookie);
		if (r == 0)
			r = bpf_map_update_elem(uprobes->setup.jumps_fd, &cookie, &site->jump,
						BPF_ANY);
	}
	return r < 0 ? r
		     : links_add_uprobe(&build->links, uprobes->setup.program_fd, build->fd,
					site->offset, cookie);
}

static int attach_build(struct uprobes *uprobes, struct build *build, struct error *error)
{
	__autofree struct probe_sites *sites = malloc(sizeof(*sites));
	const char *path = uprobes->seen.path;
	int r = sites ? open_build(uprobes, build) : -ENOMEM;

	if (r < 0)
		return explain_open_failure(r, path, error);
	r = uprobes->setup.hooks->find_function(uprobes->setup.hooks->data, build->fd, path,
						uprobes->function, sites, error);
	if (r < 0)
		return r;
	for (size_t i = 0; r == 0 && i < sites->count; i++)
		r = attach_site(uprobes, build, &sites->site[i]);
	if (r == -ENOSYS)
		return error_set(error, -ENOTSUP,
				 "this kernel has no uprobes; it needs CONFIG_UPROBE_EVENTS");
	if (r < 0)
		return error_set(error, -EIO, "the kernel refuses to probe %s in %s: %s",
				 uprobes->function, path, strerror(-r));
	return 0;
}

int uprobes_attach(struct uprobes *uprobes, const char **ret_caveat, struct error *error)
{
	struct path_lookup *seen = &uprobes->seen;
	struct build *build;
	int r;

	uprobes->retry = false;
	look_up(uprobes, seen);
	if (seen->result < 0)
		return explain_open_failure(seen->result, seen->path, error);
	vec_foreach(known, &uprobes->builds) {
		*ret_caveat = known->caveat;
		if (is_same_build(&known->status, &seen->status))
			return 0;
	}
	uprobes->retry = is_same_build(&uprobes->yielded, &seen->status) &&
			 clock_ns(CLOCK_MONOTONIC) - uprobes->yielded_ns < YIELD_NS;
	if (uprobes->retry)
		return error_set(error, -ETXTBSY, "%s has just been opened for writing",
				 seen->path);
	if (vec_push(&uprobes->builds, (struct build){ 0 }) < 0)
		return -ENOMEM;
	build = &uprobes->builds.items[uprobes->builds.count - 1];
	r = attach_build(uprobes, build, error);
	*ret_caveat = build->caveat;
	if (r < 0)
		close_build(uprobes, build);
	else if (uprobes->builds.count > BUILDS_MAX)
		close_build(uprobes, uprobes->builds.items);
	uprobes->retry = r == -ETXTBSY;
	return r;
}

struct links *uprobes_links(struct uprobes *uprobes, size_t index)
{
	return uprobes && index < uprobes->builds.count ? &uprobes->builds.items[index].links
							: NULL;
}

bool uprobes_are_attached(const struct uprobes *uprobes)
{
	return uprobes && uprobes->builds.count;
}
