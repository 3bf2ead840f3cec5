/*
 * What every program does: find the side of the maps to fill, keep to the observed cgroup, label
 * an event, and count what it drops. Maps named shared_* are one map for all programs.
 */
#pragma once

#include "bpf/common/kernel.bpf.h"
#include "include/bpf/common.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct control);
} shared_control SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* The daemon makes it one for each possible CPU. */
	__type(key, __u32);
	__type(value, struct gate);
} shared_gates SEC(".maps");

/* The id of the `profctl run` that a thread belongs to. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u32);
} shared_runs SEC(".maps");

/* Each program file has its own, indexed by an enum of its own. They only ever rise. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, COUNTERS_MAX);
	__type(key, __u32);
	__type(value, __u64);
} counters SEC(".maps");

static __always_inline void count_add(__u32 counter, __u64 amount)
{
	__u64 *value = bpf_map_lookup_elem(&counters, &counter);

	if (value) /* Atomic, since an interrupt on this CPU may count too. */
		__sync_fetch_and_add(value, amount);
}

static __always_inline void count(__u32 counter)
{
	count_add(counter, 1);
}

static __always_inline struct control *control_get(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&shared_control, &zero);
}

/*
 * Brackets every write to a map that has two sides. The daemon changes `side`, then waits to see
 * each CPU's gate empty once; whoever enters after that reads the new side. That makes a drain
 * exact in microseconds, where waiting for RCU would take tens of milliseconds.
 *
 * Returns the gate to leave by, or NULL if nothing is to be recorded. Takes no lock.
 */
static __always_inline struct gate *gate_enter(__u32 *ret_side)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct gate *gate = bpf_map_lookup_elem(&shared_gates, &cpu);
	struct control *control = control_get();
	__u64 before;

	if (!gate || !control || control->paused)
		return NULL;
	/* Only an atomic whose result is used is a full barrier on every architecture. */
	before = __sync_fetch_and_add(&gate->inside, 1);
	asm volatile("" : : "r"(before) : "memory");
	*ret_side = READ_ONCE(control->side) & 1;
	return gate;
}

static __always_inline void gate_leave(struct gate *gate)
{
	__u64 before = __sync_fetch_and_add(&gate->inside, -1);

	asm volatile("" : : "r"(before) : "memory");
}

static __always_inline __u64 task_cgroup_id(struct task_struct *task)
{
	return task->cgroups->dfl_cgrp->kn->id;
}

/* Where BTF marks a pointer `__rcu`, as in a kernel built by Clang, it must be checked for NULL. */
static __always_inline __u32 task_uid(struct task_struct *task)
{
	const struct cred *cred = task->real_cred;

	return cred ? cred->uid.val : 0;
}

/* Cgroups further than this below the observed one are not seen. */
#define SCOPE_DEPTH 16

/* Whether to observe a task, which must be a BTF pointer: bpf_get_current_task_btf(), say. */
static __always_inline bool task_in_scope(struct task_struct *task)
{
	struct control *control = control_get();
	struct cgroup_subsys_state *css;

	if (!control)
		return false;
	if (!control->only_cgroup)
		return true;
	css = &task->cgroups->dfl_cgrp->self;
	for (int i = 0; i <= SCOPE_DEPTH && css; i++) {
		if (css->cgroup->kn->id == control->only_cgroup)
			return true;
		css = css->parent;
	}
	return false;
}

/* The kernel pads a name with zeros. */
static __always_inline void copy_name(char *to, const struct task_struct *task)
{
	const volatile __u64 *from = (const void *)task->comm;

	for (int i = 0; i < COMM_SIZE / 8; i++)
		((__u64 *)to)[i] = from[i];
}

/* A task's labels, less its run. Takes no lock, so it is safe under spinlock contention. */
static __always_inline void labels_of_task(struct task_labels *labels, struct task_struct *task,
					   enum context context)
{
	__builtin_memset(labels, 0, sizeof(*labels));
	labels->cgroup = task_cgroup_id(task);
	labels->pid = task->tgid;
	labels->tid = task->pid;
	labels->ppid = task->real_parent->tgid;
	labels->uid = task_uid(task);
	labels->context = context;
	copy_name(labels->comm, task->group_leader);
	copy_name(labels->thread, task);
}

/* A task's run, or 0. Reading task storage can take a spinlock. */
static __always_inline __u32 run_of_task(struct task_struct *task)
{
	struct control *control = control_get();
	__u32 *run;

	if (!control || !control->runs_active)
		return 0;
	run = bpf_task_storage_get(&shared_runs, task, NULL, 0);
	return run ? *run : 0;
}

static __always_inline void labels_of_interrupt(struct task_labels *labels, enum context context)
{
	__builtin_memset(labels, 0, sizeof(*labels));
	labels->context = context;
	labels->cpu = bpf_get_smp_processor_id();
}

/* Finds or adds a key's value in a hash map. NULL if the map is full or busy: count that. */
static __always_inline void *map_slot(void *map, const void *key, const void *zero)
{
	void *value = bpf_map_lookup_elem(map, key);

	if (value)
		return value;
	bpf_map_update_elem(map, key, zero, BPF_NOEXIST); /* Another CPU may win the race. */
	return bpf_map_lookup_elem(map, key);
}
