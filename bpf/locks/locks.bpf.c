/*
 * Times waits for kernel locks, from contention_begin to contention_end.
 *
 * These fire inside the slow path of every spinlock, those of BPF's own hash maps, ring buffers and
 * task storage included. A program that used one of them there could deadlock the machine, so all
 * state is in arrays.
 */
#include "bpf/common/lock_sleepers.bpf.h"
#include "bpf/locks/record.bpf.h"

#include <bpf/bpf_tracing.h>

#define FLAG_SPIN 1
#define FLAG_READ 2
#define FLAG_WRITE 4
#define FLAG_RT 8
#define FLAG_PERCPU 16
#define FLAG_MUTEX 32

#define OWNER_FLAGS 7
#define RWSEM_READER_OWNED 1

#define SPIN_DEPTH 8 /* Task, softirq, hardirq and NMI, each in a rwlock and its inner lock. */
#define RWLOCK_INNER_OFFSET 4
#define SLEEPING_LOCK_SIZE 24 /* Each kind has its inner spinlock in its first bytes. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mutex___locks {
	struct {
		long counter;
	} owner;
};

struct rt_mutex_base___locks {
	struct task_struct *owner;
};

#pragma clang attribute pop

struct spin {
	__u64 address, start_ns;
	__u32 type;
	__u32 waits; /* How many it stands for. 0: it is not timed. */
};

struct cpu_state {
	/* Changes at each task switch. No spin outlasts one, so older entries are stale. */
	__u64 switch_id;
	__u32 depth;
	__u32 ending; /* While set, the kernel skips the end of any other wait on this CPU. */
	struct spin spins[SPIN_DEPTH];
	struct recorder recorder;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} lock_cpus SEC(".maps");

static __always_inline enum lock_type type_of(__u32 flags)
{
	/* One more than the type, so that flags of an unknown meaning give 0. */
	static const __u8 types[2 * FLAG_MUTEX] = {
		[FLAG_SPIN] = 1 + LOCK_SPINLOCK,
		[FLAG_SPIN | FLAG_READ] = 1 + LOCK_RWLOCK_READ,
		[FLAG_SPIN | FLAG_WRITE] = 1 + LOCK_RWLOCK_WRITE,
		[FLAG_MUTEX] = 1 + LOCK_MUTEX,
		[FLAG_MUTEX | FLAG_SPIN] = 1 + LOCK_MUTEX,
		[FLAG_READ] = 1 + LOCK_RWSEM_READ,
		[FLAG_WRITE] = 1 + LOCK_RWSEM_WRITE,
		[0] = 1 + LOCK_SEMAPHORE,
		[FLAG_RT] = 1 + LOCK_RT_MUTEX,
		[FLAG_RT | FLAG_READ] = 1 + LOCK_RT_RWLOCK_READ,
		[FLAG_RT | FLAG_WRITE] = 1 + LOCK_RT_RWLOCK_WRITE,
		[FLAG_PERCPU | FLAG_READ] = 1 + LOCK_PERCPU_RWSEM_READ,
		[FLAG_PERCPU | FLAG_WRITE] = 1 + LOCK_PERCPU_RWSEM_WRITE,
	};
	__u32 type = types[flags % sizeof(types)];

	return type && flags < sizeof(types) ? type - 1 : LOCK_OTHER;
}

static __always_inline struct cpu_state *cpu_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&lock_cpus, &zero);
}

static __always_inline __u64 switch_id_of(const struct task_struct *task)
{
	return (task->nvcsw + task->nivcsw) << 32 | (__u32)task->pid;
}

/* A wait for the spinlock inside another lock is part of the wait for that lock. */
static __always_inline bool is_inner_lock(const struct cpu_state *cpu, __u32 tid, __u64 address)
{
	const struct spin *outer = &cpu->spins[(cpu->depth - 1) % SPIN_DEPTH];
	const struct lock_sleeper *sleeper = sleeper_at(tid, 0);

	if (cpu->depth && outer->type != LOCK_SPINLOCK &&
	    address == outer->address + RWLOCK_INNER_OFFSET)
		return true;
	return tid && sleeper && sleeper->tid == tid &&
	       address - sleeper->address < SLEEPING_LOCK_SIZE;
}

static __always_inline void begin_spinning(struct task_struct *task, __u64 address, __u32 flags)
{
	struct cpu_state *cpu = cpu_state();
	__u32 waits = divisor;
	struct spin *spin;

	if (!cpu)
		return;
	if (cpu->switch_id != switch_id_of(task)) {
		cpu->switch_id = switch_id_of(task);
		cpu->depth = 0;
	}
	if (cpu->ending || cpu->depth >= SPIN_DEPTH) {
		count(LOCK_LOST_NESTED);
		return;
	}
	if (is_inner_lock(cpu, task->pid, address) || (waits > 1 && bpf_get_prandom_u32() % waits))
		waits = 0;
	spin = &cpu->spins[READ_ONCE(cpu->depth) % SPIN_DEPTH];
	spin->address = address;
	spin->type = type_of(flags);
	spin->waits = waits;
	spin->start_ns = waits ? bpf_ktime_get_ns() : 0;
	cpu->depth++;
}

static __always_inline void read_owner(void *lock, __u32 flags, struct lock_owner *owner)
{
	struct task_struct *task;
	__u64 word = 0;

	if (flags & FLAG_MUTEX) {
		if (bpf_core_field_exists(((struct mutex___locks *)0)->owner))
			word = BPF_CORE_READ((struct mutex___locks *)lock, owner.counter);
	} else if (flags == FLAG_RT) {
		word = (__u64)BPF_CORE_READ((struct rt_mutex_base___locks *)lock, owner);
	} else if ((flags == FLAG_READ || flags == FLAG_WRITE) &&
		   bpf_core_field_exists(((struct rw_semaphore___locks *)0)->owner)) {
		word = BPF_CORE_READ((struct rw_semaphore___locks *)lock, owner.counter);
		/* The word then names some past reader, which may be long gone. */
		if (word & RWSEM_READER_OWNED) {
			owner->tid = LOCK_OWNER_READERS;
			return;
		}
	}
	task = (void *)(word & ~OWNER_FLAGS);
	if (!task)
		return;
	owner->tid = BPF_CORE_READ(task, pid);
	BPF_CORE_READ_STR_INTO(&owner->name, task, comm);
}

/* A mutex begins by spinning, then sleeps and spins by turns, with a begin for each. */
static __always_inline bool goes_on(const struct lock_sleeper *sleeper, __u64 address, __u32 flags)
{
	return sleeper->address == address && (sleeper->flags & flags & FLAG_MUTEX) &&
	       !(sleeper->flags & flags & FLAG_SPIN);
}

static __always_inline void begin_sleeping(__u32 tid, void *lock, __u32 flags)
{
	struct lock_sleeper *sleeper = sleeper_find(tid);

	if (!sleeper || !goes_on(sleeper, (__u64)lock, flags)) {
		if (sleeper)
			count(LOCK_LOST_NESTED);
		else
			sleeper = sleeper_claim(tid);
		if (!sleeper) {
			/* A mutex that goes on to sleep will try again. */
			if (!(flags & FLAG_SPIN))
				count(LOCK_LOST_NO_ROOM);
			return;
		}
		sleeper->address = (__u64)lock;
		sleeper->owner = (struct lock_owner){};
		sleeper->start_ns = bpf_ktime_get_ns();
	}
	sleeper->flags = flags;
	if (!sleeper->owner.tid)
		read_owner(lock, flags, &sleeper->owner);
}

SEC("tp_btf/contention_begin")
int BPF_PROG(lock_wait_begin, void *lock, unsigned int flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct control *control = control_get();

	if (!control || control->paused || !task_in_scope(task))
		return 0;
	if ((flags & (FLAG_SPIN | FLAG_MUTEX)) == FLAG_SPIN)
		begin_spinning(task, (__u64)lock, flags);
	else if (task->pid)
		begin_sleeping(task->pid, lock, flags);
	return 0;
}

static __always_inline const struct spin *end_spinning(struct cpu_state *cpu,
						       struct task_struct *task, __u64 address)
{
	__u32 depth = cpu->depth;

	if (!depth || cpu->switch_id != switch_id_of(task))
		return NULL;
	/* The top entry may be one whose end was missed. */
	if (cpu->spins[(depth - 1) % SPIN_DEPTH].address != address)
		depth--;
	if (!depth || cpu->spins[(depth - 1) % SPIN_DEPTH].address != address)
		return NULL;
	cpu->depth = depth - 1;
	return &cpu->spins[(depth - 1) % SPIN_DEPTH];
}

/* Fills the recorder, with the start in `ns`. False if the wait was not timed. */
static __always_inline bool take_wait(struct cpu_state *cpu, __u64 address)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct spin *spin = end_spinning(cpu, task, address);
	struct recorder *recorder = &cpu->recorder;
	struct lock_sleeper *sleeper;

	recorder->address = address;
	if (spin) {
		recorder->ns = spin->start_ns;
		recorder->type = spin->type;
		recorder->waits = spin->waits;
		recorder->owner = (struct lock_owner){};
		return spin->waits;
	}
	sleeper = task->pid ? sleeper_find(task->pid) : NULL;
	if (!sleeper || sleeper->address != address)
		return false;
	recorder->ns = sleeper->start_ns;
	recorder->type = type_of(sleeper->flags);
	recorder->waits = 1;
	recorder->owner = sleeper->owner;
	return __sync_lock_test_and_set(&sleeper->tid, 0);
}

SEC("tp_btf/contention_end")
int BPF_PROG(lock_wait_end, void *lock)
{
	struct cpu_state *cpu = cpu_state();
	struct recorder *recorder;

	if (!cpu)
		return 0;
	recorder = &cpu->recorder;
	READ_ONCE(cpu->ending) = true;
	if (take_wait(cpu, (__u64)lock)) {
		recorder->end_ns = bpf_ktime_get_ns();
		recorder->ns =
			recorder->end_ns > recorder->ns ? recorder->end_ns - recorder->ns : 0;
		record_wait(ctx, recorder, lock_type_spins(recorder->type));
	}
	READ_ONCE(cpu->ending) = false;
	return 0;
}
