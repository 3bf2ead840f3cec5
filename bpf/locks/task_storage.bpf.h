/*
 * A thread's run and watched calls, read out of its task storage by hand. The helper for that can
 * take a spinlock, which a program on spinlock contention must never do.
 */
#pragma once

#include "bpf/common/calls.bpf.h"
#include "bpf/locks/location.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node___locks {
	struct hlist_node___locks *next;
};

struct hlist_head___locks {
	struct hlist_node___locks *first;
};

struct bpf_local_storage___locks {
	struct hlist_head___locks list;
};

struct bpf_local_storage_data___locks {
	struct bpf_local_storage_map *smap;
};

struct bpf_local_storage_elem___locks {
	struct hlist_node___locks snode;
	struct bpf_local_storage_data___locks sdata;
};

struct task_struct___storage {
	struct bpf_local_storage___locks *bpf_storage;
};

#pragma clang attribute pop

#define MAX_STORAGE_MAPS 8

/* The address of the current thread's value in a task-storage map, or 0. */
static __noinline __u64 storage_lockless(__u64 map)
{
	struct task_struct___storage *task = (void *)bpf_get_current_task();
	struct bpf_local_storage___locks *storage = NULL;
	struct bpf_local_storage_elem___locks *element = NULL;
	struct hlist_node___locks *node;

	if (!bpf_core_field_exists(element->snode) || !bpf_core_field_exists(element->sdata.smap) ||
	    !bpf_core_field_exists(storage->list.first))
		return 0;
	storage = BPF_CORE_READ(task, bpf_storage);
	node = storage ? BPF_CORE_READ(storage, list.first) : NULL;
	for (int i = 0; i < MAX_STORAGE_MAPS && node; i++) {
		element = CONTAINER_OF((__u64)node, struct bpf_local_storage_elem___locks, snode);
		/* The value follows the header, as its flexible array. */
		if ((__u64)BPF_CORE_READ(element, sdata.smap) == map)
			return (__u64)element +
			       OFFSET_OF(struct bpf_local_storage_elem___locks, sdata) +
			       bpf_core_type_size(struct bpf_local_storage_data___locks);
		node = BPF_CORE_READ(node, next);
	}
	return 0;
}

static __always_inline void run_lockless(__u32 *run)
{
	struct control *control = control_get();
	__u64 value = control && control->runs_active ? storage_lockless((__u64)&shared_runs) : 0;

	if (value)
		bpf_probe_read_kernel(run, sizeof(*run), (void *)value);
}

/* As call_mark_of() on a zeroed mark, except that it cannot ask for the calls' durations. */
static __always_inline void call_mark_lockless(struct call_mark *mark)
{
	const struct thread_calls *calls = (void *)storage_lockless((__u64)&shared_calls);
	typeof(((struct thread_calls *)0)->depth) depth = 0;

	if (calls)
		bpf_probe_read_kernel(&depth, sizeof(depth), &calls->depth);
	for (__u32 i = 0; i < CALL_MARK_DEPTH && i < depth; i++) {
		bpf_probe_read_kernel(&mark->probe[i], sizeof(mark->probe[i]),
				      &calls->call[i].probe);
		bpf_probe_read_kernel(&mark->serial[i], sizeof(mark->serial[i]),
				      &calls->call[i].serial);
	}
}
