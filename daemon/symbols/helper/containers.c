/*
 * Finds a container's name in the files of Docker, Podman or the kubelet. No runtime's socket is
 * asked. A rootless runtime's files belong to its user, so the JSON is read in a parser.
 */
#include <pwd.h>
#include <stdarg.h>

#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/parse/runtime_json.h"
#include "lib/directory.h"
#include "lib/host.h"

#define DOCKER_SNAP_DATA "/var/snap/docker/common/var-lib-docker"

struct lookup {
	const struct sandbox *sandbox;
	int root_fd;
	const struct container_ref *ref;
	struct credentials owner;
	char data[PATH_MAX]; /* The directory below which runtimes keep their data. */
};

static int parse_json(const struct sandbox_job *job)
{
	return runtime_json_find(job->fds[0], job->argument, job->result, job->result_size);
}

/*
 * Looks a key up in a file, which for a user's container must be that user's own. Leaves `value`
 * alone if that fails.
 */
PRINTF(4, 5)
static bool read_json(const struct lookup *lookup, const char *key, char value[CONTAINER_NAME_SIZE],
		      const char *format, ...)
{
	char path[2 * PATH_MAX], found[CONTAINER_NAME_SIZE];
	struct sandbox_job job = { parse_json, key, .result = found, .result_size = sizeof(found) };
	__autoclose int fd = -1;
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	job.fds[0] = fd = open_regular(&lookup->owner, lookup->root_fd, path, true, &status);
	if (fd < 0 || (lookup->owner.uid && status.st_uid != lookup->owner.uid) ||
	    sandbox_run(lookup->sandbox, &job) < 0)
		return false;
	snprintf(value, CONTAINER_NAME_SIZE, "%.*s", CONTAINER_NAME_SIZE - 1, found);
	return value[0];
}

/* Reads /etc/passwd itself, since a name service could use the network. */
static bool find_owner(struct lookup *lookup)
{
	__cleanup(fclosep) FILE *file = NULL;
	__autoclose int fd = -1;
	struct stat status;

	if (!lookup->ref->uid)
		return true;
	fd = open_regular(&lookup->owner, lookup->root_fd, "/etc/passwd", true, &status);
	file = fd < 0 ? NULL : fdopen(fd, "r");
	if (file)
		take_fd(&fd);
	for (const struct passwd *user; file && (user = fgetpwent(file));) {
		if (user->pw_uid == lookup->ref->uid) {
			lookup->owner = (struct credentials){ user->pw_uid, .gid = user->pw_gid };
			snprintf(lookup->data, sizeof(lookup->data), "%s/.local/share",
				 user->pw_dir);
			return true;
		}
	}
	return false;
}

static bool read_docker_name(const struct lookup *lookup, const char *data, const char *folder,
			     char *name)
{
	return read_json(lookup, "Name", name, "%s%s/containers/%s/config.v2.json", data, folder,
			 lookup->ref->id);
}

static bool docker_name(const struct lookup *lookup, char *name)
{
	char moved[CONTAINER_NAME_SIZE];

	if (!(read_json(lookup, "data-root", moved, "/etc/docker/daemon.json") &&
	      read_docker_name(lookup, moved, "", name)) &&
	    !read_docker_name(lookup, lookup->data, "/docker", name) &&
	    !read_docker_name(lookup, DOCKER_SNAP_DATA, "", name))
		return false;
	if (name[0] == '/')
		memmove(name, name + 1, strlen(name));
	return name[0];
}

static bool podman_name(const struct lookup *lookup, char *name)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(drivers); i++)
		if (read_json(lookup, lookup->ref->id, name,
			      "%s/containers/storage/%s-containers/%scontainers.json", lookup->data,
			      drivers[i / 2], i % 2 ? "volatile-" : ""))
			return true;
	return false;
}

/* Finds the entry of one of the kubelet's log directories that ends so, and copies the rest. */
static bool find_log(const struct lookup *lookup, const char *directory, const char *ending,
		     char stem[static NAME_MAX + 1])
{
	__autoclose int handle = open_handle(&lookup->owner, lookup->root_fd, directory, 0);
	__cleanup(closedirp) DIR *listing = opendir_at(handle, ".");

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (has_suffix(entry->d_name, ending)) {
			snprintf(stem, NAME_MAX + 1, "%.*s",
				 (int)(strlen(entry->d_name) - strlen(ending)), entry->d_name);
			return true;
		}
	}
	return false;
}

/* The logs are containers/POD_NAMESPACE_CONTAINER-ID.log and pods/NAMESPACE_POD_UID. */
static bool kubernetes_name(const struct lookup *lookup, char *name)
{
	char ending[NAME_MAX + 1], stem[NAME_MAX + 1], *rest = stem;
	bool is_pod = !lookup->ref->id[0];
	const char *first, *second;

	if (is_pod)
		snprintf(ending, sizeof(ending), "_%s", lookup->ref->pod);
	else
		snprintf(ending, sizeof(ending), "-%s.log", lookup->ref->id);
	if (!find_log(lookup, is_pod ? "/var/log/pods" : "/var/log/containers", ending, stem))
		return false;
	first = strsep(&rest, "_");
	second = strsep(&rest, "_");
	if (is_pod)
		return second && snprintf(name, CONTAINER_NAME_SIZE, "%s/%s", first, second);
	return rest && snprintf(name, CONTAINER_NAME_SIZE, "%s/%s/%s", second, first, rest);
}

bool container_find_name(const struct sandbox *sandbox, int root_fd,
			 const struct container_ref *ref, char name[static CONTAINER_NAME_SIZE])
{
	struct lookup lookup = { sandbox, root_fd, ref, .data = "/var/lib" };

	if (ref->runtime == RUNTIME_KUBERNETES)
		return kubernetes_name(&lookup, name);
	if (!find_owner(&lookup))
		return false;
	return ref->runtime == RUNTIME_DOCKER ? docker_name(&lookup, name)
					      : podman_name(&lookup, name);
}

int opener_container_name(struct opener *opener)
{
	const struct container_ref *ref = &opener->request.container;
	__autoclose int fd = -1;
	char root[64];

	snprintf(root, sizeof(root), "/proc/%s/root", host_process());
	fd = open(root, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	return container_find_name(&opener->sandbox, fd, ref, opener->reply.name) ? 0 : -ENOENT;
}
