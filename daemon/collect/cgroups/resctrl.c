/* Resctrl knows threads and not cgroups, so each update compares the two lists of members. */
#include "daemon/collect/cgroups/resctrl.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/hash.h"
#include "lib/units.h"

DEFINE_CLEANUP(FTS *, fts_close)

static const struct counter_file {
	enum account_field field;
	const char *name;
} counter_files[] = {
	{ ACCOUNT_CACHE_BYTES, "llc_occupancy" },
	{ ACCOUNT_TRAFFIC_BYTES, "mbm_total_bytes" },
	{ ACCOUNT_LOCAL_TRAFFIC_BYTES, "mbm_local_bytes" },
};

const char *resctrl_problem_text(enum resctrl_problem problem)
{
	static const char *const texts[RESCTRL_PROBLEM_COUNT] = {
		[RESCTRL_ABSENT] =
			"resctrl is not mounted or cannot monitor; mount -t resctrl resctrl /sys/fs/resctrl",
		[RESCTRL_NO_IDS] =
			"resctrl has run out of monitoring ids, so some cgroups are not monitored; list fewer",
		[RESCTRL_REFUSED] =
			"resctrl refused a group or a thread; that takes root, and threads in the default control group",
		[RESCTRL_NO_CGROUP] = "a cgroup that is listed under `resctrl` does not exist",
		[RESCTRL_TAKEN] =
			"some threads are in another program's resctrl group, and are not monitored",
	};

	return texts[problem];
}

struct path {
	char text[PATH_MAX];
};

/* A path that is too long comes out empty, and so names no file. */
static struct path join(const char *directory, const char *name)
{
	struct path path;

	if ((size_t)snprintf(path.text, sizeof(path.text), "%s/%s", directory, name) >=
	    sizeof(path.text))
		path.text[0] = '\0';
	return path;
}

static int deepest_first(const void *a, const void *b)
{
	const struct resctrl_group *left = a, *right = b;

	return COMPARE(strlen(right->cgroup), strlen(left->cgroup));
}

/* Accepts "/a/b", "a/b/" and the directory's own path. */
static int add_group(struct resctrl *resctrl, const char *word)
{
	const char *given = skip_prefix(word, resctrl->cgroup_root) ?: word;
	struct path cgroup = join("", given + strspn(given, "/"));
	struct resctrl_group group = { 0 };
	size_t length = strlen(cgroup.text);
	char name[NAME_MAX];

	while (length > 1 && cgroup.text[length - 1] == '/')
		cgroup.text[--length] = '\0';
	vec_foreach(other, &resctrl->groups)
		if (streq(other->cgroup, cgroup.text))
			return 0;
	snprintf(name, sizeof(name), "mon_groups/%s%016" PRIx64, resctrl->prefix,
		 hash_bytes(cgroup.text, length));
	group.cgroup = strdup(cgroup.text);
	group.directory = strdup(join(resctrl->root, name).text);
	if (group.cgroup && group.directory && vec_push(&resctrl->groups, group) == 0)
		return 0;
	free(group.cgroup);
	free(group.directory);
	return -ENOMEM;
}

struct resctrl *resctrl_new(const char *root, const char *cgroup_root, const char *cgroups,
			    const char *owner)
{
	struct resctrl *resctrl = calloc(1, sizeof(*resctrl));
	__autofree char *list = strdup(cgroups);
	char *rest = list;
	int r;

	if (!resctrl)
		return NULL;
	resctrl->root = strdup(root);
	resctrl->cgroup_root = strdup(cgroup_root);
	snprintf(resctrl->prefix, sizeof(resctrl->prefix), "profd-%08x-",
		 (uint32_t)hash_bytes(owner, strlen(owner)));
	r = list && resctrl->root && resctrl->cgroup_root ? 0 : -ENOMEM;
	for (const char *word; r == 0 && (word = strsep(&rest, " "));)
		r = word[0] ? add_group(resctrl, word) : 0;
	if (r < 0) {
		resctrl_free(resctrl);
		return NULL;
	}
	vec_sort(&resctrl->groups, deepest_first);
	return resctrl;
}

/* Its threads go back to the default group. */
static void unmake(struct resctrl_group *group)
{
	if (group->made)
		rmdir(group->directory);
	group->made = false;
	u64map_free(&group->totals);
}

void resctrl_free(struct resctrl *resctrl)
{
	if (!resctrl)
		return;
	vec_foreach(group, &resctrl->groups) {
		unmake(group);
		free(group->cgroup);
		free(group->directory);
	}
	vec_free(&resctrl->groups);
	free(resctrl->root);
	free(resctrl->cgroup_root);
	free(resctrl);
}

/* Adds the ids in a file to a set, with this value, except those that it has. */
static int read_ids(const char *path, uint64_t value, struct u64map *set)
{
	__cleanup(fclosep) FILE *file = fopen(path, "re");
	char line[32];

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t id = strtoull(line, NULL, 10);

		if (id && !u64map_find(set, id) && u64map_set(set, id, value) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_subtree_threads(char *directory, uint64_t value, struct u64map *set)
{
	__cleanup(fts_closep) FTS *walk = fts_open((char *[]){ directory, NULL },
						   FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	int r = walk ? 0 : -errno;

	for (const FTSENT *entry; r == 0 && (entry = fts_read(walk));)
		if (entry->fts_info == FTS_D)
			r = read_ids(join(entry->fts_path, "cgroup.threads").text, value, set);
	return r;
}

/* Lists other programs' threads. The first time, it removes what a killed daemon left behind. */
static int list_taken_threads(struct resctrl *resctrl, struct u64map *taken)
{
	__cleanup(globfree) glob_t found = { 0 };
	int r = 0;

	if (glob(join(resctrl->root, "mon_groups/*").text, GLOB_NOSORT, NULL, &found) ==
	    GLOB_NOSPACE)
		return -ENOMEM;
	for (size_t i = 0; r == 0 && i < found.gl_pathc; i++) {
		if (!skip_prefix(strrchr(found.gl_pathv[i], '/') + 1, resctrl->prefix))
			r = read_ids(join(found.gl_pathv[i], "tasks").text, 0, taken);
		else if (!resctrl->tidied)
			rmdir(found.gl_pathv[i]);
	}
	resctrl->tidied = true;
	return r;
}

static void make(struct resctrl *resctrl, struct resctrl_group *group, const char *cgroup_directory)
{
	struct stat status;

	if (stat(cgroup_directory, &status) < 0) {
		resctrl->problems |= 1U << RESCTRL_NO_CGROUP;
		unmake(group); /* Ids are scarce. */
		return;
	}
	group->cgroup_id = status.st_ino;
	group->made = mkdir(group->directory, 0755) == 0 || errno == EEXIST;
	/* EBUSY: the free ids still have lines in the cache. The next update tries again. */
	if (!group->made)
		resctrl->problems |= 1U << (errno == ENOSPC || errno == EBUSY ? RESCTRL_NO_IDS
									      : RESCTRL_REFUSED);
}

static void move_thread(struct resctrl *resctrl, const char *directory, uint64_t tid)
{
	__autoclose int fd = open(join(directory, "tasks").text, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0 || (dprintf(fd, "%" PRIu64 "\n", tid) < 0 && errno != ESRCH))
		resctrl->problems |= 1U << RESCTRL_REFUSED;
}

/* `wanted` has, for each thread, its group's index plus one; 0 for another program's. */
static int update_members(struct resctrl *resctrl, size_t index, const struct u64map *wanted)
{
	const char *directory = resctrl->groups.items[index].directory;
	__cleanup(u64map_free) struct u64map members = { 0 };
	int r = read_ids(join(directory, "tasks").text, 0, &members);

	if (r < 0)
		return r;
	u64map_foreach(thread, wanted)
		if (thread->value == index + 1 && !u64map_find(&members, thread->key))
			move_thread(resctrl, directory, thread->key);
	u64map_foreach(member, &members)
		if (!u64map_find(wanted, member->key))
			move_thread(resctrl, resctrl->root, member->key);
	return 0;
}

/* The kernel writes a word, such as "Unavailable", where it has no number. That is not a zero. */
static bool read_domain(struct resctrl_group *group, const char *path, bool level, uint64_t *sum)
{
	uint64_t key = hash_bytes(path, strlen(path)), value;
	const uint64_t *last = u64map_find(&group->totals, key);
	bool known;

	if (file_read_u64(path, &value) < 0) {
		u64map_remove(&group->totals, key);
		return false;
	}
	known = level || (last && value >= *last); /* Some processors reset their counters. */
	if (known)
		*sum += level ? value : value - *last;
	return u64map_set(&group->totals, key, value) == 0 && known;
}

static void read_counters(struct resctrl_group *group)
{
	__cleanup(globfree) glob_t domains = { 0 };

	if (glob(join(group->directory, "mon_data/mon_L3_*").text, GLOB_NOSORT, NULL, &domains))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(counter_files); i++) {
		enum account_field field = counter_files[i].field;
		uint64_t sum = 0;
		bool whole = true;

		for (size_t domain = 0; domain < domains.gl_pathc; domain++)
			whole &= read_domain(
				group, join(domains.gl_pathv[domain], counter_files[i].name).text,
				ACCOUNT_LEVELS >> field & 1, &sum);
		group->account.present |= (uint32_t)whole << field;
		group->account.value[field] = whole ? sum : 0;
	}
}

static bool is_below(const char *path, const char *ancestor)
{
	const char *rest = skip_prefix(path, ancestor);

	return rest && (*rest == '/' || streq(ancestor, "/"));
}

/* A thread is in one group, the deepest, so each group's account is added to the next one up. */
static void add_to_outer(struct resctrl *resctrl, const struct resctrl_group *inner)
{
	vec_foreach(outer, &resctrl->groups) {
		if (outer <= inner || !outer->made || !is_below(inner->cgroup, outer->cgroup))
			continue;
		outer->account.present &= inner->account.present;
		for (size_t field = 0; field < ACCOUNT_FIELD_COUNT; field++)
			outer->account.value[field] += inner->account.value[field];
		return;
	}
}

static int follow_members(struct resctrl *resctrl)
{
	__cleanup(u64map_free) struct u64map taken = { 0 }, wanted = { 0 };
	int r = list_taken_threads(resctrl, &taken);

	for (size_t i = 0; r == 0 && i < resctrl->groups.count; i++) {
		struct resctrl_group *group = &resctrl->groups.items[i];
		struct path directory = join(resctrl->cgroup_root, group->cgroup + 1);

		make(resctrl, group, directory.text);
		if (group->made)
			r = read_subtree_threads(directory.text, i + 1, &wanted);
	}
	u64map_foreach(thread, &wanted) {
		if (u64map_find(&taken, thread->key)) {
			thread->value = 0;
			resctrl->problems |= 1U << RESCTRL_TAKEN;
		}
	}
	for (size_t i = 0; r == 0 && i < resctrl->groups.count; i++)
		if (resctrl->groups.items[i].made)
			r = update_members(resctrl, i, &wanted);
	return r;
}

void resctrl_update(struct resctrl *resctrl)
{
	resctrl->problems = 0;
	vec_foreach(group, &resctrl->groups)
		group->account = (struct account){ 0 };
	if (access(join(resctrl->root, "mon_groups").text, F_OK) < 0) {
		resctrl->problems = 1U << RESCTRL_ABSENT;
		return;
	}
	if (follow_members(resctrl) < 0)
		return;
	vec_foreach(group, &resctrl->groups)
		if (group->made)
			read_counters(group);
	vec_foreach(group, &resctrl->groups)
		if (group->made)
			add_to_outer(resctrl, group);
}
