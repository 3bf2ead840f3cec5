/* Reads who holds the lock that a thread waits for. Each gives 0 if the lock does not say. */
#pragma once

#include "bpf/common/lock_sleepers.bpf.h"
#include "bpf/waits/channels.bpf.h"
#include "bpf/waits/facts.bpf.h"

#define FUTEX_TID_MASK 0x3fffffff
#define MUTEX_KINDS 1024
#define MUTEX_RECURSIVE 1
#define RWLOCK_WRITE_PHASE 3 /* What both readers and writers expect while a writer holds it. */
#define LONGEST_SWITCH_INTERVAL_US 100000000
#define OWNER_FLAGS 7
#define RWSEM_READER_OWNED 1
#define LOCK_FLAG_READ 2
#define LOCK_FLAG_WRITE 4
#define LOCK_FLAG_MUTEX 32
#define FILE_LOCKS_SEARCHED 256
#define THREAD_KEYS_SEARCHED 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___owners {
	struct list_head___owners *next, *prev;
};

struct mutex___owners {
	struct {
		long counter;
	} owner;
};

struct rw_semaphore___owners {
	struct {
		long counter;
	} owner;
};

struct task_struct___owners {
	void *blocked_on;
	struct list_head___owners children, sibling;
};

/* Until Linux 6.9. */
struct file_lock___owners {
	struct list_head___owners fl_list, fl_blocked_requests, fl_blocked_member;
	int fl_pid;
	struct file *fl_file;
};

struct file_lock_core___owners {
	struct list_head___owners flc_list, flc_blocked_requests, flc_blocked_member;
	int flc_pid;
	struct file *flc_file;
};

struct file_lock_context___owners {
	struct list_head___owners flc_flock, flc_posix;
};

struct inode___owners {
	struct file_lock_context___owners *i_flctx;
};

#pragma clang attribute pop

#define OFFSET_IN(type, field) bpf_core_field_offset(((struct type *)NULL)->field)

/*
 * Robust and priority-inheriting mutexes keep the owner in the futex word. glibc's other mutexes,
 * and its rwlocks, keep it a few words on. Other locks have anything there, so the daemon checks
 * that the result is a thread of the same program.
 */
static __always_inline __u32 futex_owner(struct task_struct *task, __u64 address, __u32 expected,
					 enum wait_futex kind)
{
	static __u32 words[10];

	if (!copy_from_task(words, sizeof(words), address, task))
		return 0;
	if (words[0] & FUTEX_WAITERS && kind != WAIT_FUTEX_UNKNOWN)
		return words[0] & FUTEX_TID_MASK;
	/* A mutex has its lock, a count, the owner, its users, its kind, spins, and an unused list.
	 */
	if (expected == LOCKED_WITH_WAITERS)
		return words[0] && words[3] && words[4] < MUTEX_KINDS &&
				       (!words[1] || (words[4] & 3) == MUTEX_RECURSIVE) &&
				       !(words[6] | words[7] | words[8] | words[9])
			       ? words[2]
			       : 0;
	/* A rwlock has its state, a count, the readers' futex, the writers', padding and the
	 * writer. */
	if (expected != RWLOCK_WRITE_PHASE || words[2] ||
	    !copy_from_task(words, 7 * sizeof(*words), address - (words[1] ? 8 : 12), task))
		return 0;
	return (words[0] & 3) == RWLOCK_WRITE_PHASE && words[2] & 1 && words[3] && !words[4] &&
			       !words[5]
		       ? words[6]
		       : 0;
}

/*
 * CPython's GIL has its switch interval, its last holder, whether it is locked and a count, and
 * then a condition variable, in which glibc has its futex 40 bytes in, or since 2.41, 32.
 */
static __always_inline __u64 gil_owner(struct task_struct *task, __u64 address,
				       const struct python_layout *layout)
{
	static __u64 words[4];
	__u64 holder;

	if (!copy_from_task(words, sizeof(words), address / 8 * 8 - 72, task))
		return 0;
	if ((__u32)words[2] == 1 && words[0] < LONGEST_SWITCH_INTERVAL_US)
		holder = words[1];
	else if ((__u32)words[3] == 1 && words[1] < LONGEST_SWITCH_INTERVAL_US)
		holder = words[2];
	else
		return 0;
	return copy_from_task(words, sizeof(*words), holder + layout->thread_id, task) ? words[0]
										       : 0;
}

/* 0 if it cannot be read. */
static __always_inline __u64 word_of_task(struct task_struct *task, __u64 address)
{
	static __u64 word;

	return address >> ARCH_PAGE_SHIFT && copy_from_task(&word, sizeof(word), address, task)
		       ? word
		       : 0;
}

/*
 * The monitor that a thread of HotSpot's waits to enter. The JVM keeps each thread's struct under a
 * thread-specific key, and the right one leads back to the thread's id.
 */
static __always_inline __u64 pending_monitor(struct task_struct *task, __u32 inner_tid,
					     const struct hotspot_layout *layout)
{
	__u64 values = arch_pthread_self(as_number(task)) + ARCH_THREAD_KEYS + 8;

#pragma nounroll
	for (__u64 key = 0; key < THREAD_KEYS_SEARCHED; key++) {
		__u64 thread = word_of_task(task, values + 16 * key);
		__u64 os_thread = word_of_task(task, thread + layout->thread_os);

		if ((__u32)word_of_task(task, os_thread + layout->os_thread_id) == inner_tid)
			return word_of_task(task, thread + layout->thread_monitor);
	}
	return 0;
}

/* The locks signal knows which lock it is on any kernel, and newer kernels know of mutexes. */
__noinline int kernel_lock_owner(__u64 address, __u32 tid)
{
	struct task_struct___owners *task = (void *)address;
	const struct lock_sleeper *sleeper = sleeper_find(tid);
	__u32 flags = sleeper ? sleeper->flags : LOCK_FLAG_MUTEX;
	struct mutex___owners *mutex = sleeper ? (void *)sleeper->address : NULL;
	struct rw_semaphore___owners *rwsem = (void *)mutex;
	__u64 word = 0;

	if (!mutex && bpf_core_field_exists(task->blocked_on))
		mutex = BPF_CORE_READ(task, blocked_on);
	if (flags & LOCK_FLAG_MUTEX) {
		if (bpf_core_field_exists(mutex->owner))
			word = BPF_CORE_READ(mutex, owner.counter);
	} else if ((flags == LOCK_FLAG_READ || flags == LOCK_FLAG_WRITE) &&
		   bpf_core_field_exists(rwsem->owner)) {
		word = BPF_CORE_READ(rwsem, owner.counter);
		if (word & RWSEM_READER_OWNED) /* It then names some past reader. */
			return 0;
	}
	return BPF_CORE_READ((struct task_struct *)(word & ~OWNER_FLAGS), pid);
}

#define FILE_LOCK_OFFSET(field)                                                                    \
	(bpf_core_type_exists(struct file_lock_core___owners)                                      \
		 ? OFFSET_IN(file_lock_core___owners, flc_##field)                                 \
		 : OFFSET_IN(file_lock___owners, fl_##field))

static __always_inline __u64 next_in_list(__u64 node)
{
	return (__u64)BPF_CORE_READ((struct list_head___owners *)node, next);
}

static __always_inline __u32 pid_of_file_lock(__u64 lock)
{
	__u32 pid = 0;

	bpf_probe_read_kernel(&pid, sizeof(pid), (void *)(lock + FILE_LOCK_OFFSET(pid)));
	return pid;
}

/*
 * A walk over a file's granted locks, which takes no lock. Only one pass runs at a time. Unless it
 * is volatile, Clang splits it into variables that each have the type of the whole.
 */
static volatile struct {
	__u64 head, node;
	__u64 file; /* The open file to which the owner's lock belongs, if flock() took it. */
	__u32 waiter, owner;
	bool ambiguous, of_flock;
} lock_walk;

static long visit_file_lock(__u64 index, void *unused)
{
	__u64 lock = lock_walk.node - FILE_LOCK_OFFSET(list);
	__u64 requests = lock + FILE_LOCK_OFFSET(blocked_requests), first = next_in_list(requests);
	__u32 pid = pid_of_file_lock(lock);
	__u64 file = 0;

	if (!lock_walk.node || lock_walk.node == lock_walk.head)
		return 1;
	lock_walk.node = next_in_list(lock_walk.node);
	if (first == requests)
		return 0;
	lock_walk.ambiguous |= lock_walk.owner && lock_walk.owner != pid;
	lock_walk.owner = pid;
	if (lock_walk.of_flock)
		bpf_probe_read_kernel(&file, sizeof(file), (void *)(lock + FILE_LOCK_OFFSET(file)));
	lock_walk.file = file;
	if (pid_of_file_lock(first - FILE_LOCK_OFFSET(blocked_member)) != lock_walk.waiter)
		return 0;
	lock_walk.ambiguous = false;
	return 1;
}

/* The process whose lock the waiter is first in line for, or the only one that anybody waits for.
 */
__noinline int file_lock_owner(__u64 file, __u32 waiter)
{
	struct inode___owners *inode = (void *)BPF_CORE_READ((struct file___waits *)file, f_inode);
	__u64 context = (__u64)BPF_CORE_READ(inode, i_flctx);

	lock_walk.waiter = waiter;
	lock_walk.owner = 0;
	lock_walk.ambiguous = false;
	lock_walk.of_flock = true;
	lock_walk.head = context + OFFSET_IN(file_lock_context___owners, flc_flock);
	lock_walk.node = next_in_list(lock_walk.head);
	bpf_loop(FILE_LOCKS_SEARCHED, visit_file_lock, NULL, 0);
	lock_walk.of_flock = false;
	lock_walk.head = context + OFFSET_IN(file_lock_context___owners, flc_posix);
	lock_walk.node = next_in_list(lock_walk.head);
	bpf_loop(FILE_LOCKS_SEARCHED, visit_file_lock, NULL, 0);
	return lock_walk.ambiguous ? 0 : (int)lock_walk.owner;
}

/* The process that a thread has started, if it has only one. */
static __always_inline __u32 only_child(__u64 task)
{
	__u64 head = task + OFFSET_IN(task_struct___owners, children);
	__u64 first = next_in_list(head);

	if (first == head || next_in_list(first) != head)
		return 0;
	return BPF_CORE_READ(
		(struct task_struct *)(first - OFFSET_IN(task_struct___owners, sibling)), tgid);
}
