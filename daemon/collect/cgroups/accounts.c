/*
 * Reading one cgroup's files takes tens of microseconds, which is too slow to do for a thousand
 * cgroups at every drain. So a drain reads only the busiest, a thread reads the rest for the next
 * drain, and idle cgroups are read less often the more there are. The files hold running totals, so
 * a late reading loses nothing.
 */
#include "daemon/collect/cgroups/accounts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/hash.h"

#define READ_AT_ONCE 64
#define BACKGROUND_GAP_NS (4 * NS_PER_SEC)
#define IDLE_REST_NS_PER_CGROUP (200 * NS_PER_MS)
#define IDLE_REST_LIMIT_NS (2 * NS_PER_MIN)
#define CPU_FIELDS (1U << ACCOUNT_CPU_NS | 1U << ACCOUNT_USER_NS | 1U << ACCOUNT_KERNEL_NS)

static const struct source {
	const char *file, *key; /* The number follows the key's first occurrence. */
	uint64_t unit;
} sources[FILE_FIELD_COUNT] = {
	[ACCOUNT_CPU_NS] = { "cpu.stat", "usage_usec ", NS_PER_US },
	[ACCOUNT_USER_NS] = { "cpu.stat", "user_usec ", NS_PER_US },
	[ACCOUNT_KERNEL_NS] = { "cpu.stat", "system_usec ", NS_PER_US },
	[ACCOUNT_THROTTLED_NS] = { "cpu.stat", "throttled_usec ", NS_PER_US },
	[ACCOUNT_CPU_PRESSURE_NS] = { "cpu.pressure", "total=", NS_PER_US },
	[ACCOUNT_IO_PRESSURE_NS] = { "io.pressure", "total=", NS_PER_US },
	[ACCOUNT_MEMORY_PRESSURE_NS] = { "memory.pressure", "total=", NS_PER_US },
	[ACCOUNT_MEMORY_BYTES] = { "memory.current", "", 1 },
};

struct job {
	uint64_t id;
	uint64_t urgency; /* 0 for an idle cgroup. */
	char *path;
	int64_t read_ns;
	struct cgroup_reading reading;
};

struct batch {
	int root_fd;
	VEC(struct job) jobs;
};

/* CPU time that was sampled in a cgroup and below it, by the hash of its path. */
struct sampled {
	struct u64map all, user;
};

static void batch_free(struct batch *batch)
{
	vec_foreach(job, &batch->jobs)
		free(job->path);
	vec_free(&batch->jobs);
	free(batch);
}

DEFINE_CLEANUP(struct batch *, batch_free)

static void read_text(int directory, const char *file, char *text, size_t size)
{
	__autoclose int fd = openat(directory, file, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

	text[MAX(got, 0)] = '\0';
}

static void read_cgroup(int root_fd, struct job *job)
{
	__autoclose int directory =
		openat(root_fd, cgroup_relative(job->path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	char text[1024] = "";

	job->read_ns = clock_ns(CLOCK_MONOTONIC);
	/* The path may be a newer cgroup's by now. */
	if (directory < 0 || fstat(directory, &status) < 0 || status.st_ino != job->id)
		return;
	for (size_t field = 0; field < FILE_FIELD_COUNT; field++) {
		const struct source *source = &sources[field];
		const char *found;

		if (field == 0 || !streq(source->file, source[-1].file))
			read_text(directory, source->file, text, sizeof(text));
		found = text[0] ? strstr(text, source->key) : NULL;
		if (!found)
			continue;
		job->reading.present |= 1U << field;
		job->reading.value[field] =
			strtoull(found + strlen(source->key), NULL, 10) * source->unit;
	}
}

static void read_batch(void *argument)
{
	struct batch *batch = argument;

	vec_foreach(job, &batch->jobs)
		if (!job->read_ns)
			read_cgroup(batch->root_fd, job);
}

/* Makes a reading the cgroup's last, and returns what it adds. */
static struct account advance(struct cgroup *cgroup, const struct job *job)
{
	struct account account = { .present = cgroup->counted ? job->reading.present : 0 };

	cgroup->busy = false;
	for (size_t field = 0; field < FILE_FIELD_COUNT; field++) {
		uint64_t now = job->reading.value[field], before = cgroup->last.value[field];
		bool level = ACCOUNT_LEVELS >> field & 1;

		if (!(job->reading.present >> field & 1))
			continue;
		cgroup->last.value[field] = now;
		/* A total starts again when its controller is turned off and on. */
		account.value[field] = level || now < before ? now : now - before;
		cgroup->busy |= !level && account.value[field];
	}
	cgroup->counted |= job->reading.present != 0;
	cgroup->read_ns = job->read_ns;
	return account;
}

static uint64_t path_key(const struct cgroup *cgroup)
{
	return hash_bytes(cgroup->path, strlen(cgroup->path));
}

/* Takes up to `most` out of a cgroup's sampled time. */
static uint64_t sampled_take(const struct u64map *map, const struct cgroup *cgroup, uint64_t most)
{
	uint64_t *ns = u64map_find(map, path_key(cgroup)), taken = ns ? MIN(*ns, most) : 0;

	if (ns)
		*ns -= taken;
	return taken;
}

/* Accounts for the jobs that were read. `interval` is NULL for the first readings. */
static int add_readings(struct accounts *accounts, const struct job *jobs, size_t count,
			const struct sampled *sampled, struct interval *interval)
{
	for (size_t i = 0; i < count; i++) {
		struct cgroup *cgroup = cgroup_tree_find(accounts->tree, jobs[i].id);
		struct account account;

		if (!cgroup || jobs[i].read_ns <= cgroup->read_ns)
			continue;
		cgroup->unreadable = !jobs[i].reading.present;
		account = advance(cgroup, &jobs[i]);
		if (!interval || !account.present ||
		    (!cgroup->busy && !account.value[ACCOUNT_MEMORY_BYTES]))
			continue;
		sampled_take(&sampled->all, cgroup, account.value[ACCOUNT_CPU_NS]);
		sampled_take(&sampled->user, cgroup, account.value[ACCOUNT_USER_NS]);
		if (cgroup_add_account(cgroup, account, interval) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_to_ancestors(struct u64map *map, const char *path, uint64_t ns)
{
	for (size_t end = 1, length = strlen(path); end <= length; end++) {
		uint64_t *total;

		if (end > 1 && end < length && path[end] != '/')
			continue;
		total = u64map_slot(map, hash_bytes(path, end));
		if (!total)
			return -ENOMEM;
		*total += ns;
	}
	return 0;
}

static int sum_samples(const struct interval *interval, struct sampled *sampled)
{
	const struct dict *dict = interval->dict;
	int r = 0;

	vec_foreach(sample, &interval->samples[SIGNAL_CPU]) {
		const char *path = dict_label(dict, sample->labels, LABEL_CGROUP);

		if (r == 0)
			r = add_to_ancestors(&sampled->all, path, sample->value);
		if (r == 0 && streq(dict_label(dict, sample->labels, LABEL_CONTEXT), "user"))
			r = add_to_ancestors(&sampled->user, path, sample->value);
	}
	return r;
}

static void sampled_free(struct sampled *sampled)
{
	u64map_free(&sampled->all);
	u64map_free(&sampled->user);
}

/* A cgroup's files go with it, so samples stand in for its last stretch. */
static int estimate_removed(const struct cgroup_tree *tree, const struct sampled *sampled,
			    struct interval *interval)
{
	u64map_foreach(entry, &tree->by_id) {
		const struct cgroup *cgroup = cgroup_of_entry(entry);
		struct account account = { .present = CPU_FIELDS };
		uint64_t *value = account.value;

		if ((!cgroup->removed && !cgroup->unreadable) || cgroup->drains_gone)
			continue;
		value[ACCOUNT_CPU_NS] = sampled_take(&sampled->all, cgroup, UINT64_MAX);
		value[ACCOUNT_USER_NS] =
			sampled_take(&sampled->user, cgroup, value[ACCOUNT_CPU_NS]);
		value[ACCOUNT_KERNEL_NS] = value[ACCOUNT_CPU_NS] - value[ACCOUNT_USER_NS];
		if (value[ACCOUNT_CPU_NS] && cgroup_add_account(cgroup, account, interval) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int most_urgent_first(const void *a, const void *b)
{
	return COMPARE(((const struct job *)b)->urgency, ((const struct job *)a)->urgency);
}

/* A parent is read whenever a child is, or its figures would lag behind the child's. */
static void mark_due(const struct cgroup_tree *tree, const struct sampled *sampled)
{
	int64_t rest =
		MIN((int64_t)tree->by_id.count * IDLE_REST_NS_PER_CGROUP, IDLE_REST_LIMIT_NS);
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	u64map_foreach(entry, &tree->by_id) {
		struct cgroup *cgroup = cgroup_of_entry(entry);
		bool busy = cgroup->busy;

		if (cgroup->removed || (!busy && now - cgroup->read_ns < rest &&
					!u64map_find(&sampled->all, path_key(cgroup))))
			continue;
		for (; cgroup; cgroup = cgroup_tree_find(tree, cgroup->parent)) {
			cgroup->due = true;
			cgroup->busy |= busy;
		}
	}
}

static struct batch *plan(const struct cgroup_tree *tree, const struct sampled *sampled)
{
	__cleanup(batch_freep) struct batch *batch = calloc(1, sizeof(*batch));

	if (!batch)
		return NULL;
	batch->root_fd = tree->root_fd;
	mark_due(tree, sampled);
	u64map_foreach(entry, &tree->by_id) {
		struct cgroup *cgroup = cgroup_of_entry(entry);
		const uint64_t *ns = u64map_find(&sampled->all, path_key(cgroup));
		struct job job = { .id = cgroup->id, .urgency = (ns ? *ns : 0) + cgroup->busy };

		if (cgroup->removed || !cgroup->due)
			continue;
		cgroup->due = false;
		job.path = strdup(cgroup->path);
		if (!job.path || vec_push(&batch->jobs, job) < 0) {
			free(job.path);
			return NULL;
		}
	}
	vec_sort(&batch->jobs, most_urgent_first);
	return TAKE(batch);
}

static int read_due(struct accounts *accounts, const struct sampled *sampled,
		    struct interval *interval)
{
	__cleanup(batch_freep) struct batch *batch = plan(accounts->tree, sampled);
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	size_t at_once = batch ? MIN(batch->jobs.count, READ_AT_ONCE) : 0;
	int r;

	if (!batch)
		return -ENOMEM;
	for (size_t i = 0; i < at_once; i++)
		read_cgroup(batch->root_fd, &batch->jobs.items[i]);
	r = add_readings(accounts, batch->jobs.items, at_once, sampled, interval);
	if (r < 0 || at_once == batch->jobs.count)
		return r;
	if (interval && batch->jobs.items[at_once].urgency > 1)
		interval_notice(
			interval, "cgroups",
			"many cgroups were busy, so the figures of the less busy ones are up to one interval late");
	/* A cgroup that ran must be read soon, even if it has no sample next time. */
	for (size_t i = at_once; i < batch->jobs.count && batch->jobs.items[i].urgency; i++)
		cgroup_tree_find(accounts->tree, batch->jobs.items[i].id)->busy = true;
	if (accounts->background || now - accounts->background_ns < BACKGROUND_GAP_NS)
		return 0;
	r = worker_post(accounts->reader, read_batch, batch);
	if (r == 0) {
		accounts->background = TAKE(batch);
		accounts->background_ns = now;
	}
	return r;
}

int accounts_begin(struct accounts *accounts)
{
	int r = worker_new("profd-cgroups", &accounts->reader);

	accounts->background_ns = -BACKGROUND_GAP_NS;
	u64map_foreach(entry, &accounts->tree->by_id) {
		cgroup_of_entry(entry)->counted = false;
		cgroup_of_entry(entry)->busy = true;
	}
	return r < 0 ? r : read_due(accounts, &(struct sampled){ 0 }, NULL);
}

int accounts_close(struct accounts *accounts, struct interval *interval)
{
	__cleanup(sampled_free) struct sampled sampled = { 0 };
	int r = sum_samples(interval, &sampled);

	if (r == 0 && accounts->background && worker_wait(accounts->reader, 0)) {
		__cleanup(batch_freep) struct batch *batch = TAKE(accounts->background);

		/* These readings are of earlier intervals, so they explain none of the samples. */
		r = add_readings(accounts, batch->jobs.items, batch->jobs.count,
				 &(struct sampled){ 0 }, interval);
	}
	if (r == 0)
		r = read_due(accounts, &sampled, interval);
	return r < 0 ? r : estimate_removed(accounts->tree, &sampled, interval);
}

void accounts_end(struct accounts *accounts)
{
	if (worker_free_unless_stuck(TAKE(accounts->reader)))
		batch_freep(&accounts->background);
	accounts->background = NULL;
}
