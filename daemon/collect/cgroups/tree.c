/* Keeps the table of cgroups, from events and from walks of the file system. */
#include "daemon/collect/cgroups/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/collect/cgroups/mount.h"
#include "daemon/collect/cgroups/paths.h"
#include "lib/directory.h"

/* A task can run on in a removed cgroup while it exits, and so into the next interval. */
#define DRAINS_KEPT 2

struct cgroup *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id)
{
	const uint64_t *value = u64map_find(&tree->by_id, id);

	return value ? cgroup_of_entry(&(struct u64map_entry){ id, *value }) : NULL;
}

static struct cgroup *insert(struct cgroup_tree *tree, uint64_t id, const struct cgroup *parent,
			     const char *path)
{
	size_t size = strlen(path) + 1;
	struct cgroup *cgroup = calloc(1, sizeof(*cgroup) + size);

	if (!cgroup || u64map_set(&tree->by_id, id, (uintptr_t)cgroup) < 0) {
		free(cgroup);
		return NULL;
	}
	cgroup->id = id;
	cgroup->parent = parent ? parent->id : 0;
	/* One that is made while profd watches starts from zero. */
	cgroup->counted = tree->walks > 0;
	cgroup->busy = true;
	memcpy(cgroup->path, path, size);
	cgroup->container = container_of_cgroup(path, parent ? parent->container : NULL);
	container_look_up(cgroup->container, tree->hooks);
	return cgroup;
}

struct cgroup *cgroup_tree_add(struct cgroup_tree *tree, uint64_t id, uint64_t parent_id,
			       const char *name)
{
	const struct cgroup *parent = cgroup_tree_find(tree, parent_id);
	struct cgroup *known = cgroup_tree_find(tree, id);
	char path[PATH_MAX];

	if (known || !parent)
		return known;
	if (tree->by_id.count >= tree->limit) {
		tree->overflowed = true;
		return NULL;
	}
	if ((size_t)snprintf(path, sizeof(path), "%s/%s", parent->path[1] ? parent->path : "",
			     name) >= sizeof(path))
		return NULL;
	return insert(tree, id, parent, path);
}

typedef VEC(uint64_t) id_list;

static int list_children(struct cgroup_tree *tree, const struct cgroup *parent, id_list *found)
{
	const char *path = cgroup_relative(parent->path);
	__cleanup(closedirp) DIR *listing = NULL;
	struct stat status;

	if (fstatat(tree->root_fd, path, &status, 0) < 0)
		return errno == ENOENT ? 0 : -errno;
	/* Most cgroups are leaves, and listing their dozens of files is what takes the time. */
	if (status.st_ino != parent->id || status.st_nlink == 2)
		return 0;
	listing = opendir_at(tree->root_fd, path);
	if (!listing)
		return errno == ENOENT ? 0 : -errno;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (entry->d_type != DT_DIR || streq(entry->d_name, ".") ||
		    streq(entry->d_name, ".."))
			continue;
		if (cgroup_tree_add(tree, entry->d_ino, parent->id, entry->d_name) &&
		    vec_push(found, entry->d_ino) < 0)
			return -ENOMEM;
	}
	return 0;
}

void cgroup_tree_walk(struct cgroup_tree *tree)
{
	__cleanup(vec_free) id_list found = { 0 };
	bool whole = vec_push(&found, tree->top) == 0;

	tree->overflowed = false;
	for (size_t i = 0; i < found.count; i++) {
		struct cgroup *cgroup = cgroup_tree_find(tree, found.items[i]);

		cgroup->walk = tree->walks + 1;
		whole &= list_children(tree, cgroup, &found) == 0;
	}
	tree->walks++;
	u64map_foreach(entry, &tree->by_id) {
		struct cgroup *cgroup = cgroup_of_entry(entry);

		cgroup->removed |= whole && cgroup->walk != tree->walks;
	}
}

static void cgroup_free(struct cgroup *cgroup)
{
	container_release(cgroup->container);
	free(cgroup);
}

/* A table never shrinks, so after a burst of cgroups its memory comes back only with a new one. */
static void shrink(struct u64map *map)
{
	struct u64map smaller = { 0 };

	if (map->capacity <= MAX(8 * map->count, 256))
		return;
	u64map_foreach(entry, map) {
		if (u64map_set(&smaller, entry->key, entry->value) < 0) {
			u64map_free(&smaller);
			return;
		}
	}
	u64map_free(map);
	*map = smaller;
}

void cgroup_tree_age(struct cgroup_tree *tree)
{
	__cleanup(vec_free) id_list expired = { 0 };

	u64map_foreach(entry, &tree->by_id) {
		struct cgroup *cgroup = cgroup_of_entry(entry);

		if (!cgroup->removed || cgroup->id == tree->top)
			continue;
		cgroup->drains_gone = (uint8_t)MIN(cgroup->drains_gone + 1, DRAINS_KEPT);
		if (cgroup->drains_gone == DRAINS_KEPT && vec_push(&expired, cgroup->id) < 0)
			break;
	}
	vec_foreach(id, &expired) {
		cgroup_free(cgroup_tree_find(tree, *id));
		u64map_remove(&tree->by_id, *id);
	}
	shrink(&tree->by_id);
}

int cgroup_tree_open(struct cgroup_tree *tree, const char *only, size_t limit,
		     const struct collect_hooks *hooks, struct error *error)
{
	char mount[PATH_MAX], path[PATH_MAX];
	int r = cgroup2_mount(mount, sizeof(mount));

	*tree = (struct cgroup_tree){ .root_fd = -1, .limit = limit, .hooks = hooks };
	if (r < 0)
		return error_set(error, r, "cannot find the cgroup v2 hierarchy: %s", strerror(-r));
	r = cgroup2_identify(only[0] ? only : mount, &tree->top, path, sizeof(path), error);
	if (r < 0)
		return r;
	tree->root_fd = open(mount, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (tree->root_fd < 0)
		return error_set(error, -errno, "cannot open %s: %m", mount);
	return insert(tree, tree->top, NULL, path) ? 0 : -ENOMEM;
}

void cgroup_tree_close(struct cgroup_tree *tree)
{
	u64map_foreach(entry, &tree->by_id)
		cgroup_free(cgroup_of_entry(entry));
	u64map_free(&tree->by_id);
	closep(&tree->root_fd);
}

void cgroup_set_labels(const struct cgroup *cgroup, struct dict *dict, struct labels *labels)
{
	size_t length = 0;
	const char *unit = cgroup_path_unit(cgroup->path, &length);

	labels->value[LABEL_CGROUP] = dict_add_string(dict, cgroup->path);
	if (unit)
		labels->value[LABEL_UNIT] = dict_add_field(dict, unit, length);
	if (cgroup->container)
		labels->value[LABEL_CONTAINER] =
			dict_add_string(dict, container_name(cgroup->container));
}

int cgroup_add_account(const struct cgroup *cgroup, struct account account,
		       struct interval *interval)
{
	struct labels labels = { 0 };

	cgroup_set_labels(cgroup, interval->dict, &labels);
	account.labels = dict_add_labels(interval->dict, &labels);
	return vec_push(&interval->accounts, account);
}
