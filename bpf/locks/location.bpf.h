/*
 * Finds what structure a lock lies in, from its address. Nothing here takes a lock or needs a
 * kernel symbol: each guess is checked by reading what it implies, and a read of a bad address
 * gives 0.
 */
#pragma once

#include "bpf/common/common.bpf.h"
#include "include/bpf/locks.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___locks {
	struct list_head___locks *next, *prev;
};

struct kmem_cache___locks {
	unsigned int size, object_size, red_left_pad;
	const char *name;
	struct list_head___locks list;
};

struct slab___locks {
	struct kmem_cache___locks *slab_cache;
};

struct page___locks {
	unsigned long compound_head;
};

struct page___info {
	unsigned long compound_info;
};

struct vm_struct___locks {
	struct page___locks **pages;
};

struct rw_semaphore___locks {
	struct {
		long counter;
	} owner;
};

struct mm_struct___locks {
	struct rw_semaphore___locks mmap_lock;
	struct task_struct *owner;
};

/* clang 19 crashes on relocating a field of an empty type. */
struct spinlock___locks {
	char unread;
};

struct raw_spinlock___locks {
	char unread;
};

struct sighand_struct___locks {
	struct spinlock___locks siglock;
};

struct task_struct___locks {
	struct sighand_struct___locks *sighand;
	struct signal_struct *signal;
	struct files_struct *files;
	struct vm_struct___locks *stack_vm_area;
};

struct rq___locks {
	struct raw_spinlock___locks __lock;
	struct task_struct *idle;
	int cpu;
};

struct pglist_data___locks {
	int node_id;
};

struct zone___locks {
	struct pglist_data___locks *zone_pgdat;
	const char *name;
	struct spinlock___locks lock;
};

#pragma clang attribute pop

#define OFFSET_OF(type, field) bpf_core_field_offset(((type *)0)->field)
#define CONTAINER_OF(address, type, field) ((type *)((address)-OFFSET_OF(type, field)))
#define PAGE_STRUCT_SIZE bpf_core_type_size(struct page___locks)

const volatile __u32 page_shift;
const volatile __u64 page_array_reach; /* No two `struct page` are further apart, in bytes. */

/* Set by find_page_array(). An address's page is at page_array + (address >> page_shift) pages. */
__u64 page_array, some_page;

/* A fault is slow, so do not follow what cannot be a pointer. */
static __always_inline bool is_kernel_pointer(const void *pointer)
{
	return (__u64)pointer >> 56 == 0xff && (__u64)pointer % 8 == 0;
}

static __always_inline __u64 head_page(__u64 page)
{
	__u64 link;

	if (bpf_core_field_exists(((struct page___info *)0)->compound_info))
		link = BPF_CORE_READ((struct page___info *)page, compound_info);
	else
		link = BPF_CORE_READ((struct page___locks *)page, compound_head);
	if (!(link & 1))
		return page;
	/* Newer kernels keep a mask for the page's own address, not a pointer. */
	return link >> 32 == 0xffffffff ? page & (link - 1) : link - 1;
}

/* The flag that marks a slab keeps moving, so ask instead whether its cache is on a list. */
static __always_inline bool is_cache(struct kmem_cache___locks *cache)
{
	struct list_head___locks *next;

	if (!is_kernel_pointer(cache))
		return false;
	next = BPF_CORE_READ(cache, list.next);
	return is_kernel_pointer(next) &&
	       (__u64)BPF_CORE_READ(next, prev) ==
		       (__u64)cache + OFFSET_OF(struct kmem_cache___locks, list);
}

static __always_inline bool near_some_page(__u64 address)
{
	return address - some_page + page_array_reach < 2 * page_array_reach;
}

static __noinline bool locate_in_slab(__u64 array, __u64 address, struct lock_location *location)
{
	__u64 page = array + (address >> page_shift) * PAGE_STRUCT_SIZE, head, offset;
	struct kmem_cache___locks *cache = NULL;
	__u32 size, object_size;

	if (!bpf_core_field_exists(cache->red_left_pad) || !near_some_page(page))
		return false;
	head = head_page(page);
	cache = BPF_CORE_READ((struct slab___locks *)head, slab_cache);
	if (!is_cache(cache))
		return false;
	size = BPF_CORE_READ(cache, size);
	object_size = BPF_CORE_READ(cache, object_size);
	if (!object_size || object_size > size || size > 1 << 22)
		return false;
	offset = ((page - head) / PAGE_STRUCT_SIZE << page_shift) +
		 (address & ((1ULL << page_shift) - 1)) - BPF_CORE_READ(cache, red_left_pad);
	if (bpf_probe_read_kernel_str(location->name, sizeof(location->name),
				      BPF_CORE_READ(cache, name)) < 2)
		return false;
	location->kind = IN_SLAB;
	location->number = object_size;
	location->offset = offset % size;
	return true;
}

static __always_inline bool locate_in_process(struct task_struct *task, enum location_kind kind,
					      struct lock_location *location)
{
	location->kind = kind;
	location->number = BPF_CORE_READ(task, tgid);
	BPF_CORE_READ_STR_INTO(&location->name, task, group_leader, comm);
	return true;
}

static __always_inline bool locate_in_mm(__u64 address, struct lock_location *location)
{
	struct mm_struct___locks *mm = CONTAINER_OF(address, struct mm_struct___locks, mmap_lock);
	struct task_struct *task = (void *)bpf_get_current_task();

	if (BPF_CORE_READ(task, mm) == (void *)mm)
		return locate_in_process(task, IN_MM, location);
	if (!bpf_core_field_exists(mm->owner))
		return false;
	task = BPF_CORE_READ(mm, owner);
	return is_kernel_pointer(task) && BPF_CORE_READ(task, mm) == (void *)mm &&
	       locate_in_process(task, IN_MM, location);
}

/* Nothing points from a siglock to its process, so try the waiter's own and its parent's. */
static __always_inline bool locate_in_sighand(__u64 address, struct lock_location *location)
{
	void *sighand = CONTAINER_OF(address, struct sighand_struct___locks, siglock);
	struct task_struct *task = (void *)bpf_get_current_task();

	if (BPF_CORE_READ((struct task_struct___locks *)task, sighand) != sighand)
		task = BPF_CORE_READ(task, real_parent);
	return BPF_CORE_READ((struct task_struct___locks *)task, sighand) == sighand &&
	       locate_in_process(task, IN_SIGHAND, location);
}

static __always_inline bool locate_in_run_queue(__u64 address, struct lock_location *location)
{
	struct rq___locks *queue = CONTAINER_OF(address, struct rq___locks, __lock);
	struct task_struct *idle = BPF_CORE_READ(queue, idle);
	char name[8] = {};

	if (!is_kernel_pointer(idle) || BPF_CORE_READ(idle, pid) != 0)
		return false;
	bpf_core_read(name, sizeof(name), &idle->comm);
	if (bpf_strncmp(name, sizeof(name), "swapper/") != 0)
		return false;
	location->kind = IN_RUN_QUEUE;
	location->number = bpf_core_field_exists(queue->cpu) ? BPF_CORE_READ(queue, cpu) : 0;
	return true;
}

/* A node's zones are an array at the start of its `pglist_data`. */
static __always_inline bool locate_in_zone(__u64 address, struct lock_location *location)
{
	struct zone___locks *zone = CONTAINER_OF(address, struct zone___locks, lock);
	struct pglist_data___locks *node = BPF_CORE_READ(zone, zone_pgdat);
	__u64 distance = (__u64)zone - (__u64)node, size = bpf_core_type_size(struct zone___locks);

	if (distance >= 8 * size || distance % size ||
	    bpf_probe_read_kernel_str(location->name, sizeof(location->name),
				      BPF_CORE_READ(zone, name)) < 2)
		return false;
	location->kind = IN_ZONE;
	location->number = BPF_CORE_READ(node, node_id);
	return true;
}

/* `location` starts zeroed. */
static __always_inline void locate_lock(__u64 address, enum lock_type type,
					struct lock_location *location)
{
	bool spinlock = type == LOCK_SPINLOCK;

	if ((type == LOCK_RWSEM_READ || type == LOCK_RWSEM_WRITE) &&
	    locate_in_mm(address, location))
		return;
	if (spinlock && locate_in_sighand(address, location))
		return;
	if (page_array && locate_in_slab(page_array, address, location))
		return;
	if (!spinlock || locate_in_run_queue(address, location) ||
	    locate_in_zone(address, location))
		return;
	if (page_array && near_some_page(address))
		location->kind = IN_PAGE;
}

static __always_inline bool starts_object(__u64 array, const void *object,
					  struct lock_location *location)
{
	return locate_in_slab(array, (__u64)object, location) && location->offset == 0;
}

/*
 * The kernel places both the array of pages and its map of all memory at random, but on whole
 * gigabytes. So `page_array` has one candidate for each gigabyte of memory, on either side of a
 * known page, and the right one finds this thread's own structures at the starts of slab objects.
 */
static long try_page_array(__u32 attempt, void *unused)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();
	__u64 step = (1ULL << 30 >> page_shift) * PAGE_STRUCT_SIZE;
	__u64 array = (some_page - ((__u64)task >> page_shift) * PAGE_STRUCT_SIZE) / step * step;
	struct lock_location location = {};

	array += attempt & 1 ? (attempt / 2 + 1) * step : -(attempt / 2 * step);
	if (!starts_object(array, task, &location) ||
	    !starts_object(array, BPF_CORE_READ(task, signal), &location) ||
	    !starts_object(array, BPF_CORE_READ(task, files), &location) ||
	    !starts_object(array, BPF_CORE_READ(task, sighand), &location) ||
	    bpf_strncmp(location.name, sizeof("sighand_cache"), "sighand_cache") != 0)
		return 0;
	page_array = array;
	return 1;
}

/* The daemon runs this once. It is attached to nothing. */
SEC("raw_tp")
int find_page_array(void *ctx)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();
	__u64 step = (1ULL << 30 >> page_shift) * PAGE_STRUCT_SIZE;

	if (!bpf_core_field_exists(task->stack_vm_area))
		return 0;
	bpf_probe_read_kernel(&some_page, sizeof(some_page),
			      BPF_CORE_READ(task, stack_vm_area, pages));
	bpf_loop(2 * (page_array_reach / step + 2), try_page_array, NULL, 0);
	return 0;
}
