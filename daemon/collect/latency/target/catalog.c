#include "daemon/collect/latency/target/catalog.h"

#include "daemon/collect/latency/target/spec.h"
#include "lib/file.h"
#include "lib/hash.h"
#include "lib/text.h"

/* The pairs that suffixes do not find, or that need more than their events' names tell. */
static const struct pair ready_made[] = {
	{ "block", "block_io", .hook = HOOK_BLOCK, "block requests, from issue to completion" },
	{ "sched", "run_queue", .hook = HOOK_RUN_QUEUE,
	  "waits for a CPU; hooks every context switch" },
	{ "sunrpc", "rpc_task", "rpc_request", "rpc_task_end", "task_id,client_id",
	  "progname,version,procname", HOOK_KEYED_PAIR, "RPC client tasks, by procedure" },
	{ "nfs", "nfs_read", "nfs_initiate_read", "nfs_readpage_done", "dev,fileid,offset", NULL,
	  HOOK_KEYED_PAIR, "NFS reads, from initiation to completion" },
	{ "nfs", "nfs_write", "nfs_initiate_write", "nfs_writeback_done", "dev,fileid,offset", NULL,
	  HOOK_KEYED_PAIR, "NFS writes, from initiation to completion" },
	{ "nfs", "nfs_commit", "nfs_initiate_commit", "nfs_commit_done", "dev,fileid,offset", NULL,
	  HOOK_KEYED_PAIR, "NFS commits, from initiation to completion" },
	{ "nfsd", "nfsd_read", "nfsd_read_start", "nfsd_read_done", "xid", NULL, HOOK_THREAD_PAIR,
	  "reads that the NFS server serves" },
	{ "nfsd", "nfsd_write", "nfsd_write_start", "nfsd_write_done", "xid", NULL,
	  HOOK_THREAD_PAIR, "writes that the NFS server serves" },
};

static bool has_event(const struct catalog *catalog, const char *event)
{
	return intern_find(&catalog->events, event, strlen(event)) >= 0;
}

const struct pair *catalog_pair(const struct catalog *catalog, const char *system, const char *name)
{
	vec_foreach(pair, &catalog->pairs)
		if (streq(pair->name, name) && (!*system || streq(pair->system, system)))
			return pair;
	return NULL;
}

static int discover_pair(struct catalog *catalog, const char *event)
{
	static const char *const suffixes[][2] = {
		{ "_enter", "_exit" }, { "_entry", "_exit" }, { "_begin", "_end" },
		{ "_start", "_done" }, { "_start", "_end" },  { "_start", "_finish" },
	};
	size_t system_length = strcspn(event, ":");

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		struct pair pair = { .enter = event + system_length + 1 };
		int stem = (int)(strlen(pair.enter) - strlen(suffixes[i][0]));
		char exit[EVENT_NAME_SIZE];
		int64_t found;

		if (!has_suffix(event, suffixes[i][0]) || stem <= 0 ||
		    stem >= (int)sizeof(pair.name))
			continue;
		snprintf(pair.system, sizeof(pair.system), "%.*s", (int)system_length, event);
		memcpy(pair.name, pair.enter, stem);
		snprintf(exit, sizeof(exit), "%s:%s%s", pair.system, pair.name, suffixes[i][1]);
		found = intern_find(&catalog->events, exit, strlen(exit));
		if (found < 0 || streq(pair.system, "raw_syscalls") ||
		    catalog_pair(catalog, pair.system, pair.name))
			continue;
		pair.exit = strchr(intern_data(&catalog->events, found), ':') + 1;
		return vec_push(&catalog->pairs, pair);
	}
	return 0;
}

static int read_events(struct catalog *catalog)
{
	__autofree char *text = NULL;
	int r = file_read_at(catalog->tracefs, "available_events", 16 * MIB, &text, NULL);
	char *rest = text;

	for (const char *line; r == 0 && (line = strsep(&rest, "\n"));)
		if (strchr(line, ':') && intern_add(&catalog->events, line, strlen(line)) < 0)
			return -ENOMEM;
	return r;
}

int catalog_load(int tracefs, struct catalog *catalog)
{
	int r = 0;

	*catalog = (struct catalog){ .tracefs = tracefs };
	if (tracefs >= 0)
		r = read_events(catalog);
	if (r < 0 && r != -ENOMEM) { /* Probes that need no tracepoint still work. */
		catalog->tracefs = r;
		r = 0;
	}
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(ready_made); i++)
		r = vec_push(&catalog->pairs, ready_made[i]);
	for (size_t i = 0; r == 0 && i < intern_count(&catalog->events); i++)
		r = discover_pair(catalog, intern_data(&catalog->events, i));
	return r;
}

void catalog_free(struct catalog *catalog)
{
	intern_free(&catalog->events);
	vec_free(&catalog->pairs);
}

static bool has_system(const struct catalog *catalog, const char *system)
{
	for (size_t i = 0; i < intern_count(&catalog->events); i++) {
		const char *rest = skip_prefix(intern_data(&catalog->events, i), system);

		if (rest && *rest == ':')
			return true;
	}
	return false;
}

int catalog_check_module(const struct catalog *catalog, const char *system, const char *name,
			 struct error *error)
{
	/* The subsystems that distributions build as modules. */
	const char *modular = "9p bcache bridge btrfs ceph cifs drm erofs ext4 f2fs fuse gfs2 jbd2 "
			      "kvm lockd netfs nfs nfs4 nfsd nvme scsi sunrpc xfs";
	char prefix[EVENT_NAME_SIZE];

	snprintf(prefix, sizeof(prefix), "%.*s", (int)strcspn(name, "_*?["), name);
	system = *system ? system : prefix;
	if (catalog->tracefs < 0)
		return error_set(error, -ENOTSUP,
				 "cannot read tracefs: %s; mount it on /sys/kernel/tracing",
				 strerror(-catalog->tracefs));
	if (!matches_any(modular, system) || has_system(catalog, system))
		return 0;
	return error_set(error, -ENODEV, "the module %s is not loaded",
			 streq(system, "9p")	 ? "9pnet"
			 : streq(system, "nfs4") ? "nfsv4"
			 : streq(system, "scsi") ? "scsi_mod"
						 : system);
}

int catalog_format(const struct catalog *catalog, const char *system, const char *event,
		   struct event_format *ret, struct error *error)
{
	char name[EVENT_NAME_SIZE], path[EVENT_NAME_SIZE + 16];
	struct nearest nearest = { .typed = name };
	__autofree char *text = NULL;
	int r;

	snprintf(name, sizeof(name), "%s:%s", system, event);
	if (!has_event(catalog, name)) {
		r = catalog_check_module(catalog, system, event, error);
		if (r < 0)
			return r;
		for (size_t i = 0; i < intern_count(&catalog->events); i++)
			nearest_offer(&nearest, intern_data(&catalog->events, i));
		if (nearest.best)
			return error_set(error, -ENOENT, "no tracepoint %s; did you mean %s?", name,
					 nearest.best);
		return error_set(error, -ENOENT,
				 "no tracepoint %s; `profctl probe list 'count:*'` lists them",
				 name);
	}
	snprintf(path, sizeof(path), "events/%s/%s/format", system, event);
	r = file_read_at(catalog->tracefs, path, MIB, &text, NULL);
	if (r == 0)
		r = format_parse(text, ret);
	if (r < 0)
		return error_set(error, r, "cannot read the format of %s: %s", name, strerror(-r));
	return 0;
}

int catalog_no_pair(const struct catalog *catalog, const char *system, const char *name,
		    struct error *error)
{
	struct nearest nearest = { .typed = name };
	char event[EVENT_NAME_SIZE];
	int r = catalog_check_module(catalog, system, name, error);

	if (r < 0)
		return r;
	snprintf(event, sizeof(event), "%s:%s", system, name);
	if (has_event(catalog, event))
		return error_set(error, -ENOENT,
				 "%s is one tracepoint, not a pair; count it with count:%s", event,
				 event);
	snprintf(event, sizeof(event), "syscalls:sys_enter_%s", name);
	if (has_event(catalog, event))
		return error_set(error, -ENOENT, "no pair '%s'; did you mean syscall:%s?", name,
				 name);
	vec_foreach(pair, &catalog->pairs)
		nearest_offer(&nearest, pair->name);
	if (nearest.best)
		return error_set(error, -ENOENT, "no pair '%s%s%s'; did you mean %s?", system,
				 *system ? ":" : "", name, nearest.best);
	return error_set(
		error, -ENOENT,
		"no pair '%s%s%s'; `profctl probe list` lists them, and func:NAME times a function",
		system, *system ? ":" : "", name);
}

uint64_t modules_fingerprint(void)
{
	__autofree char *text = NULL;
	uint64_t fingerprint = 1;
	char *rest;

	if (file_read("/proc/modules", 4 * MIB, &text, NULL) < 0)
		return 0;
	rest = text;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, " Live "))
			fingerprint = hash_u64(fingerprint) ^ hash_bytes(line, strcspn(line, " "));
	return fingerprint | 1;
}
