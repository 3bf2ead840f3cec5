/*
 * Whoever brings a table loads it, one at a time. A worker makes the changes that the collect
 * thread asks for, since that must not wait.
 */
#include <bpf/bpf.h>
#include <stdatomic.h>

#include "daemon/collect/stacks/unwind_file.h"
#include "daemon/collect/stacks/unwind_tables.h"
#include "lib/log.h"
#include "lib/u64map.h"
#include "lib/vec.h"
#include "lib/worker.h"

/* A file that got no table is asked about again this much later, if it is still in use. */
#define RETRY_NS NS_PER_MIN
#define MAX_QUEUED 256

struct table {
	uint64_t digest, first_key;
	uint32_t pages;
	atomic_uint files; /* That use it. */
};

struct file {
	uint64_t id;
	struct table *table; /* NULL if it has none, or there was no room. */
	int64_t answered_ns;
	uint32_t used;	       /* When it was last met. */
	uint32_t wanted_pages; /* If there was no room. */
};

struct unwind_tables {
	struct unwind_maps maps;
	struct worker *worker;
	atomic_uint queued;
	atomic_bool stopping, disabled;

	pthread_mutex_t loading; /* Over these two, and over adding and removing. Taken first. */
	uint64_t next_key;
	struct u64map by_digest;

	pthread_mutex_t lock; /* Over the rest. */
	VEC(struct file) files;
	struct u64map file_index;
	uint32_t now, pages, table_count;
	uint64_t evictions;
};

struct absence {
	struct unwind_tables *tables;
	uint64_t id;
};

static struct file *find_file(struct unwind_tables *tables, uint64_t id)
{
	const uint64_t *index = u64map_find(&tables->file_index, id);

	return index ? &tables->files.items[*index] : NULL;
}

static void account(struct unwind_tables *tables, const struct table *table, int sign)
{
	LOCKED(&tables->lock);

	tables->pages += (uint32_t)sign * table->pages;
	tables->table_count += (uint32_t)sign;
}

static void release_table(struct unwind_tables *tables, struct table *table)
{
	if (!table || --table->files)
		return;
	for (uint64_t i = 0; i < table->pages && !tables->stopping; i++)
		bpf_map_delete_elem(tables->maps.pages_fd, &(uint64_t){ table->first_key + i });
	u64map_remove(&tables->by_digest, table->digest);
	account(tables, table, -1);
	free(table);
}

static void remove_file(struct unwind_tables *tables, struct file *file)
{
	struct table *table = file->table;

	if (!tables->stopping)
		bpf_map_delete_elem(tables->maps.tables_fd, &file->id);
	pthread_mutex_lock(&tables->lock);
	u64map_remove(&tables->file_index, file->id);
	if (file != &tables->files.items[--tables->files.count]) {
		*file = tables->files.items[tables->files.count];
		*u64map_find(&tables->file_index, file->id) = (size_t)(file - tables->files.items);
	}
	pthread_mutex_unlock(&tables->lock);
	release_table(tables, table);
}

/*
 * A table that was used in this interval or the last is not evicted. Otherwise two tables that do
 * not both fit would evict each other for ever.
 */
static bool has_idle_table(const struct unwind_tables *tables, const struct file *file)
{
	return file->table && file->used + 1 < tables->now;
}

/* Whether evicting could make this much room. The caller holds the lock. */
static bool could_fit(const struct unwind_tables *tables, uint32_t pages)
{
	double room = tables->maps.max_pages - tables->pages;

	vec_foreach(file, &tables->files)
		if (has_idle_table(tables, file))
			room += (double)file->table->pages / file->table->files;
	return pages < room + 0.5;
}

/* Evicts the file that has gone unused for longest. */
static bool evict(struct unwind_tables *tables, bool for_pages)
{
	struct file *oldest = NULL;

	pthread_mutex_lock(&tables->lock);
	vec_foreach(file, &tables->files) {
		if (for_pages && !has_idle_table(tables, file))
			continue;
		if (!oldest || file->used < oldest->used)
			oldest = file;
	}
	tables->evictions += oldest != NULL;
	pthread_mutex_unlock(&tables->lock);
	if (oldest)
		remove_file(tables, oldest);
	return oldest != NULL;
}

static int copy_pages(struct unwind_tables *tables, const struct unwind_file *file,
		      uint64_t first_key)
{
	for (uint32_t i = 0; i < file->pages; i++) {
		struct unwind_page page;
		int r = unwind_file_page(file, i, &page);

		if (r == 0)
			r = bpf_map_update_elem(tables->maps.pages_fd, &(uint64_t){ first_key + i },
						&page, BPF_ANY);
		if (r < 0)
			return r;
	}
	return 0;
}

static int add_table(struct unwind_tables *tables, const struct unwind_file *file, uint64_t digest,
		     struct table **ret)
{
	struct table *table;
	bool fits;
	int r;

	pthread_mutex_lock(&tables->lock);
	fits = could_fit(tables, file->pages);
	pthread_mutex_unlock(&tables->lock);
	while (tables->pages + file->pages > tables->maps.max_pages)
		if (!fits || !evict(tables, true))
			return -ENOSPC;
	table = malloc(sizeof(*table));
	if (!table)
		return -ENOMEM;
	*table = (struct table){ digest, tables->next_key, file->pages, 1 };
	tables->next_key += file->pages;
	account(tables, table, 1);
	r = u64map_set(&tables->by_digest, digest, (uintptr_t)table);
	if (r == 0)
		r = copy_pages(tables, file, table->first_key);
	if (r < 0)
		release_table(tables, table);
	else
		*ret = table;
	return r;
}

/* Finds or loads the table in a file, and counts one more user of it. */
static int hold_table(struct unwind_tables *tables, const struct unwind_file *file,
		      struct table **ret)
{
	const uint64_t *known;
	uint64_t digest;
	int r;

	if (file->pages > tables->maps.max_pages)
		return -ENOSPC;
	r = unwind_file_digest(file, &digest);
	if (r < 0)
		return r;
	known = u64map_find(&tables->by_digest, digest);
	if (!known)
		return add_table(tables, file, digest, ret);
	*ret = (struct table *)(uintptr_t)*known; /* NOLINT(performance-no-int-to-ptr) */
	(*ret)->files++;
	return 0;
}

static struct file *add_file(struct unwind_tables *tables, uint64_t id)
{
	struct file *file = find_file(tables, id);

	if (file)
		return file;
	if (tables->files.count >= tables->maps.max_files)
		evict(tables, false);
	pthread_mutex_lock(&tables->lock);
	if (vec_reserve(&tables->files, 1) == 0 &&
	    u64map_set(&tables->file_index, id, tables->files.count) == 0) {
		file = &tables->files.items[tables->files.count++];
		*file = (struct file){ .id = id, .used = tables->now };
	}
	pthread_mutex_unlock(&tables->lock);
	return file;
}

static void load(struct unwind_tables *tables, uint64_t id, int fd)
{
	struct unwind_table entry = { .status = UNWIND_ABSENT };
	struct file *file = find_file(tables, id);
	struct unwind_file source = { 0 };
	struct table *table = NULL;
	int r;

	if (file && file->table)
		return;
	r = fd < 0 ? -ENODATA : unwind_file_open(fd, &source);
	if (r == 0)
		r = hold_table(tables, &source, &table);
	if (r == 0)
		entry = (struct unwind_table){ UNWIND_LOADED, table->pages - 1, table->first_key };
	else if (r == -ENOSPC || r == -ENOMEM)
		entry.status = UNWIND_NO_ROOM;
	else if (r != -ENODATA)
		log_debug("the unwind table of code %016jx: %s", (uintmax_t)id, strerror(-r));

	file = add_file(tables, id);
	if (!file) {
		release_table(tables, table);
		return;
	}
	pthread_mutex_lock(&tables->lock);
	file->table = table;
	file->wanted_pages = r == -ENOSPC ? source.pages : 0;
	file->answered_ns = clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_unlock(&tables->lock);
	if (bpf_map_update_elem(tables->maps.tables_fd, &id, &entry, BPF_ANY) < 0)
		remove_file(tables, file);
}

static void load_if_enabled(struct unwind_tables *tables, uint64_t id, int fd)
{
	LOCKED(&tables->loading);

	if (!tables->stopping && !tables->disabled)
		load(tables, id, fd);
}

static void note_absent(void *argument)
{
	__autofree struct absence *job = argument;

	load_if_enabled(job->tables, job->id, -1);
	job->tables->queued--;
}

/* An offer that is dropped here is asked for again in the next epoch. */
void unwind_tables_load(struct unwind_tables *tables, uint64_t code_id, int table_fd)
{
	struct absence *job;

	if (table_fd >= 0) {
		load_if_enabled(tables, code_id, table_fd);
		return;
	}
	job = tables->queued < MAX_QUEUED ? malloc(sizeof(*job)) : NULL;
	if (!job)
		return;
	*job = (struct absence){ tables, code_id };
	tables->queued++;
	if (worker_post(tables->worker, note_absent, job) == 0)
		return;
	tables->queued--;
	free(job);
}

bool unwind_tables_use(struct unwind_tables *tables, uint64_t code_id, uint32_t now)
{
	LOCKED(&tables->lock);
	struct file *file = find_file(tables, code_id);

	tables->now = now;
	if (!file)
		return true;
	file->used = now;
	if (file->wanted_pages)
		return could_fit(tables, file->wanted_pages);
	return !file->table && clock_ns(CLOCK_MONOTONIC) - file->answered_ns >= RETRY_NS;
}

static void remove_all(void *argument)
{
	struct unwind_tables *tables = argument;
	LOCKED(&tables->loading);

	while (tables->files.count)
		remove_file(tables, &tables->files.items[tables->files.count - 1]);
}

void unwind_tables_enable(struct unwind_tables *tables, bool enabled)
{
	tables->disabled = !enabled;
	if (!enabled)
		worker_post(tables->worker, remove_all, tables);
}

struct unwind_usage unwind_tables_usage(struct unwind_tables *tables)
{
	LOCKED(&tables->lock);

	return (struct unwind_usage){
		.files = tables->files.count,
		.tables = tables->table_count,
		.bytes = (uint64_t)tables->pages * UNWIND_PAGE_COST,
		.limit_bytes = (uint64_t)tables->maps.max_pages * UNWIND_PAGE_COST,
		.evictions = tables->evictions,
	};
}

int unwind_tables_new(const struct unwind_maps *maps, struct unwind_tables **ret)
{
	__autofree struct unwind_tables *tables = calloc(1, sizeof(*tables));
	int r;

	if (!tables)
		return -ENOMEM;
	tables->maps = *maps;
	pthread_mutex_init(&tables->loading, NULL);
	pthread_mutex_init(&tables->lock, NULL);
	r = worker_new("profd-unwind", &tables->worker);
	if (r < 0)
		return r;
	*ret = TAKE(tables);
	return 0;
}

void unwind_tables_free(struct unwind_tables *tables)
{
	if (!tables)
		return;
	tables->stopping = true;
	worker_free(tables->worker);
	remove_all(tables);
	vec_free(&tables->files);
	u64map_free(&tables->file_index);
	u64map_free(&tables->by_digest);
	pthread_mutex_destroy(&tables->loading);
	pthread_mutex_destroy(&tables->lock);
	free(tables);
}
