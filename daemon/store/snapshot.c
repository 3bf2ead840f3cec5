/* A snapshot is a store of its own, with one window's intervals and the names that they need. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/store/inlines.h"
#include "daemon/store/internal.h"
#include "daemon/store/schema.h"
#include "daemon/store/version1.h"
#include "lib/u64map.h"

/* Each takes disk space for as long as its client takes to read it. */
#define MOST_SNAPSHOTS 2

struct copier {
	struct store_reader *reader;
	const struct snapshot_request *request;
	struct catalog *to;
	struct u64map objects;
	struct entries entries;
	int64_t until_ns; /* The end of those, in the store's time. */
	struct function_cache names;
};

static void copier_free(struct copier *copier)
{
	catalog_close(copier->to, true);
	u64map_free(&copier->objects);
	vec_free(&copier->entries.list);
	function_cache_trim(&copier->names, 0);
}

/* The window widens to whole intervals, the finest that there are. Every level inside it comes. */
static int choose_intervals(struct copier *copier)
{
	struct scan scan = { .since_ns = copier->request->since_ns,
			     .until_ns = copier->request->until_ns,
			     .step_ns = 1 };
	struct entries *entries = &copier->entries;
	int r = plan_scan(copier->reader, &scan, entries);
	size_t kept = 0;
	int64_t since;

	if (r < 0 || !entries->list.count)
		return r;
	since = entries->list.items[0].start_ns;
	copier->until_ns = entries->list.items[entries->list.count - 1].end_ns;
	entries->list.count = 0;
	for (int level = 0; r == 0 && level < LEVEL_COUNT; level++)
		r = catalog_list(copier->reader->catalog, level, since, copier->until_ns, entries);
	vec_foreach(entry, &entries->list)
		if (entry->start_ns >= since && entry->end_ns <= copier->until_ns)
			entries->list.items[kept++] = *entry;
	entries->list.count = kept;
	return r;
}

static int note_object(void *objects, const struct stored_frame *frame)
{
	return !frame->object || u64map_slot(objects, frame->object) ? 0 : -ENOMEM;
}

/* Blobs are copied as they are, with any addresses that version 1 left in them. */
static int check_no_addresses(const struct copier *copier)
{
	int64_t id;
	int r = db_get(copier->to->db,
		       "SELECT id FROM objects WHERE key GLOB '" VERSION_1_JIT_PREFIX "*'", NULL,
		       &id);

	vec_foreach(entry, &copier->entries.list)
		if (entry->format->id == FORMAT_VERSION_1 &&
		    entry->tables[VARIANT_MAIN] & PART_SAMPLES(SIGNAL_WAITS))
			return -EPERM;
	return r > 0 ? -EPERM : r;
}

static int copy_intervals(struct copier *copier)
{
	struct catalog *from = copier->reader->catalog;
	bool damaged = false;
	int r = 0;

	from->codec.spent = 0;
	vec_foreach(entry, &copier->entries.list) {
		if (copier->request->cancelled && *copier->request->cancelled)
			return -ECANCELED;
		r = catalog_walk_frames(from, entry, note_object, &copier->objects);
		damaged |= r > 0;
		if (r >= 0)
			r = catalog_copy(from, copier->to, entry,
					 copier->request->may_have_addresses);
		if (r < 0)
			return r;
	}
	u64map_foreach(object, &copier->objects) {
		r = names_copy(from, copier->to->db, (uint32_t)object->key);
		if (r < 0)
			return r;
		damaged |= r > 0;
	}
	/* Readers refuse a snapshot with damage, unless it says that the store had it already. */
	r = damaged && !copier->reader->store->read_only
		    ? catalog_set(copier->to, META_DAMAGED_NS, copier->until_ns)
		    : 0;
	return r < 0 ? r : catalog_set(copier->to, META_REACHED_NS, copier->until_ns);
}

static int add_extra(struct copier *copier, size_t index)
{
	const struct snapshot_request *request = copier->request;
	const struct interval *extra;
	struct interval view;
	int r = request->fetch_extra(request->extra, index, &extra);

	if (r < 0)
		return r;
	view = *extra;
	if (!request->may_have_addresses)
		view.kernel_log.count = 0;
	return save_interval(copier->to, &copier->names, &(struct store_clock){ 0 }, &view);
}

static int fill(struct copier *copier)
{
	const struct snapshot_request *request = copier->request;
	int r = schema_migrate(copier->to->db, 0, STORE_VERSION);

	if (r == 0)
		r = db_copy_rows(copier->reader->catalog->db, "SELECT * FROM marks LIMIT 256", NULL,
				 copier->to->db, "REPLACE INTO marks VALUES (?, ?)");
	if (r == 0)
		r = catalog_begin(copier->to, "BEGIN");
	if (r == 0)
		r = copy_intervals(copier);
	if (r == 0 && !request->may_have_addresses)
		r = check_no_addresses(copier);
	for (size_t i = 0; r == 0 && i < request->extra_count; i++)
		r = add_extra(copier, i);
	if (r == 0 && request->inlines)
		r = inlines_save(copier->to, request->inlines);
	return catalog_end(copier->to, r);
}

static int check_room(const struct copier *copier, int fd, struct error *error)
{
	uint64_t needed = SPARE_DISK_BYTES;
	struct statvfs disk;

	vec_foreach(entry, &copier->entries.list)
		needed += (uint64_t)entry->bytes * 5 / 4;
	if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks ||
	    (uint64_t)disk.f_bavail * disk.f_frsize >= needed)
		return 0;
	return error_set(
		error, -ENOSPC,
		"making this snapshot needs %s free on the daemon's disk; choose a shorter window",
		format_size(needed).text);
}

static int make(struct store_reader *reader, const struct snapshot_request *request,
		struct store_snapshot *snapshot, struct error *error)
{
	__cleanup(copier_free) struct copier copier = { .reader = reader, .request = request };
	char path[sizeof(reader->store->path) + 16];
	struct stat st = { 0 };
	int r;

	if (reader->store->read_only)
		snprintf(path, sizeof(path), "%s/profd-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	else
		snprintf(path, sizeof(path), "%s-XXXXXX", reader->store->path);
	snapshot->fd = mkostemp(path, O_CLOEXEC);
	if (snapshot->fd < 0)
		return error_set(error, -errno,
				 "cannot make a temporary file for the snapshot: %m");
	r = catalog_open(path, DB_SCRATCH, &copier.to);
	unlink(path);
	if (r == 0)
		r = choose_intervals(&copier);
	if (r == 0 && check_room(&copier, snapshot->fd, error) < 0)
		return -ENOSPC;
	if (r == 0)
		r = fill(&copier);
	if (r == -EPERM)
		return error_set(
			error, r,
			"profd 0.1.0 recorded part of this window, with addresses in other users' processes; ask as root, or choose a later window");
	if (r == 0 && fstat(snapshot->fd, &st) < 0)
		r = -errno;
	snapshot->bytes = (uint64_t)st.st_size;
	return r < 0 ? reader_explain(reader, r, "copy", error) : 0;
}

int store_snapshot(struct store_reader *reader, const struct snapshot_request *request,
		   struct store_snapshot *ret, struct error *error)
{
	int r;

	*ret = (struct store_snapshot){ .store = reader->store, .fd = -1 };
	if (reader->store->snapshots++ >= MOST_SNAPSHOTS)
		r = error_set(error, -E2BIG,
			      "%d snapshots are being taken already; try again when one is done",
			      MOST_SNAPSHOTS);
	else
		r = make(reader, request, ret, error);
	if (r < 0)
		store_snapshot_free(ret);
	return r;
}

void store_snapshot_free(struct store_snapshot *snapshot)
{
	if (!snapshot->store)
		return;
	closep(&snapshot->fd);
	TAKE(snapshot->store)->snapshots--;
}
