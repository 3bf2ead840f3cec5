/*
 * The kernel does not record what type a slab cache holds, and it merges caches of like size under
 * one name. So the name only suggests a structure, which is accepted if it has about the object's
 * size and a lock of the right type at that very offset.
 */
#include "daemon/collect/locks/fields.h"

#include "daemon/collect/kernel_types.h"
#include "lib/hash.h"
#include "lib/host.h"

#define MAX_REMEMBERED 4096
#define MAX_NESTING 16
#define NAME_SIZE 160

/* Caches whose names do not give their structures away. */
static const char *const cache_structs[][2] = {
	{ "filp", "file" },
	{ "bfilp", "backing_file" },
	{ "fs_cache", "fs_struct" },
	{ "mnt_cache", "mount" },
	{ "UNIX", "unix_sock" },
	{ "UNIX-STREAM", "unix_sock" },
	{ "TCP", "tcp_sock" },
	{ "TCPv6", "tcp6_sock" },
	{ "UDP", "udp_sock" },
	{ "UDPv6", "udp6_sock" },
	{ "RAW", "raw_sock" },
	{ "sock_inode_cache", "socket_alloc" },
	{ "sock_inode_cache", "sockfs_inode" },
	{ "bdev_cache", "bdev_inode" },
	{ "file_lock_ctx", "file_lock_context" },
	{ "posix_timers_cache", "k_itimer" },
	{ "pid_2", "pid" },
	{ "jbd2_journal_head", "journal_head" },
};

/* What people call these. */
static const char *const usual_names[][2] = {
	{ "dentry.d_lockref.lock", "dentry.d_lock" },
	{ "mm_struct.mmap_lock", "mmap_lock" },
	{ "sighand_struct.siglock", "siglock" },
};

/* What BTF may call each type of lock. Under PREEMPT_RT most are built on rt-mutexes. */
static const char *const lock_structs[LOCK_TYPE_COUNT] = {
	[LOCK_SPINLOCK] = " spinlock raw_spinlock qspinlock ",
	[LOCK_RWLOCK_READ... LOCK_RWLOCK_WRITE] = " rwlock_t rwlock qrwlock ",
	[LOCK_MUTEX] = " mutex ",
	[LOCK_RWSEM_READ... LOCK_RWSEM_WRITE] = " rw_semaphore ",
	[LOCK_SEMAPHORE] = " semaphore ",
	[LOCK_RT_MUTEX] = " rt_mutex rt_mutex_base spinlock mutex ",
	[LOCK_RT_RWLOCK_READ... LOCK_RT_RWLOCK_WRITE] = " rwlock_t rwlock qrwlock rw_semaphore ",
	[LOCK_PERCPU_RWSEM_READ... LOCK_PERCPU_RWSEM_WRITE] = " percpu_rw_semaphore ",
	[LOCK_OTHER] = "",
};

struct search {
	const struct btf *btf;
	const struct lock_wait *wait;
	char path[NAME_SIZE]; /* "struct.member.member" */
};

static bool is_wanted_lock(const struct search *search, const struct btf_type *type)
{
	char word[NAME_SIZE];

	snprintf(word, sizeof(word), " %s ", btf__name_by_offset(search->btf, type->name_off));
	return strstr(lock_structs[MIN(search->wait->type, LOCK_OTHER)], word);
}

/* Whether the lock is at `offset` in the type. If so, the way there has been added to the path. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as structures nest, and MAX_NESTING at most */
static bool find_member(struct search *search, uint32_t id, uint64_t offset, unsigned int depth)
{
	const struct btf_type *type = btf__type_by_id(search->btf, id);
	size_t length = strlen(search->path);

	if (!type || ++depth > MAX_NESTING || (int64_t)offset >= btf__resolve_size(search->btf, id))
		return false;
	if (offset == 0 && is_wanted_lock(search, type))
		return true;
	if (btf_is_typedef(type) || btf_is_mod(type))
		return find_member(search, type->type, offset, depth);
	if (btf_is_array(type))
		return find_member(search, btf_array(type)->type,
				   offset % btf__resolve_size(search->btf, btf_array(type)->type),
				   depth);
	for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = btf__name_by_offset(search->btf, member->name_off);
		uint64_t start = btf_member_bit_offset(type, i) / 8;

		snprintf(search->path + length, sizeof(search->path) - length, "%s%s",
			 name[0] ? "." : "", name);
		if (offset >= start && find_member(search, member->type, offset - start, depth))
			return true;
	}
	return false;
}

static bool try_struct(struct search *search, const char *name)
{
	const struct lock_location *location = &search->wait->location;
	int id = btf__find_by_name_kind(search->btf, name, BTF_KIND_STRUCT);
	uint32_t size = id > 0 ? btf__type_by_id(search->btf, id)->size : 0;

	/* Some structures have an array behind them. */
	if (!size || size > location->number || size < location->number / 2)
		return false;
	snprintf(search->path, sizeof(search->path), "%s", name);
	return find_member(search, id, location->offset, 0);
}

/* "signal_cache" holds signal_struct, and "shmem_inode_cache" holds shmem_inode_info. */
static bool try_cache(struct search *search, const char *cache)
{
	static const char *const endings[] = { "", "_struct", "_info" };
	size_t stem = strlen(cache) - (has_suffix(cache, "_cache") ? strlen("_cache") : 0);
	char name[NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(cache_structs); i++)
		if (streq(cache_structs[i][0], cache) && try_struct(search, cache_structs[i][1]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		snprintf(name, sizeof(name), "%.*s%s", (int)stem, cache, endings[i]);
		if (try_struct(search, name))
			return true;
	}
	return false;
}

static bool search_btf(struct lock_fields *fields, const char *cache, struct search *search)
{
	__cleanup(btf__freep) struct btf *module = NULL;
	char path[NAME_SIZE];

	if (fields->without_btf || skip_prefix(cache, "kmalloc-"))
		return false;
	if (!fields->kernel)
		fields->kernel = btf__parse_raw(HOST_BTF);
	if (!fields->kernel)
		return false;
	/* A module's caches start with its name, and its BTF extends the kernel's. */
	snprintf(path, sizeof(path), "/sys/kernel/btf/%.*s", (int)strcspn(cache, "_/"), cache);
	if (access(path, R_OK) == 0)
		module = btf__parse_raw_split(path, fields->kernel);
	search->btf = module ?: fields->kernel;
	return try_cache(search, cache);
}

static int64_t add_name(struct lock_fields *fields, const struct lock_wait *wait)
{
	struct search search = { .wait = wait };
	const char *name = search.path;
	char cache[LOCATION_NAME_SIZE];
	int copy_end = 0;

	snprintf(cache, sizeof(cache), "%.*s", (int)sizeof(cache) - 1, wait->location.name);
	/* Which copy of a cache serves, as in "kmalloc-rnd-07-192", changes from boot to boot. */
	sscanf(cache, "kmalloc-rnd-%*u-%n", &copy_end); /* NOLINT(cert-err34-c): no value is read */
	if (!search_btf(fields, cache, &search))
		snprintf(search.path, sizeof(search.path), "%s%s+0x%llx",
			 copy_end ? "kmalloc-" : "", cache + copy_end, wait->location.offset);
	for (size_t i = 0; i < ARRAY_SIZE(usual_names); i++)
		if (streq(usual_names[i][0], name))
			name = usual_names[i][1];
	return intern_add(&fields->names, name, strlen(name) + 1);
}

uint32_t lock_fields_class(struct lock_fields *fields, const struct lock_wait *wait,
			   struct dict *dict)
{
	uint64_t key = hash_bytes(&wait->location, sizeof(wait->location)) + wait->type;
	const uint64_t *known;
	int64_t id;

	if (fields->by_location.count >= MAX_REMEMBERED)
		lock_fields_free(fields);
	known = u64map_find(&fields->by_location, key);
	id = known ? (int64_t)*known : add_name(fields, wait);
	if (id >= 0 && u64map_set(&fields->by_location, key, id) == 0)
		return dict_add_string(dict, intern_data(&fields->names, id));
	dict->failed = true;
	return 0;
}

void lock_fields_drop_btf(struct lock_fields *fields)
{
	btf__free(TAKE(fields->kernel));
}

void lock_fields_free(struct lock_fields *fields)
{
	lock_fields_drop_btf(fields);
	intern_free(&fields->names);
	u64map_free(&fields->by_location);
}
