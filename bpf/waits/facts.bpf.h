/* Finds what a blocked thread waits for, from the registers with which it entered the kernel. */
#pragma once

#include "bpf/stacks/stack.bpf.h"
#include "bpf/waits/descriptors.bpf.h"

#define VM_WRITE 0x2

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_WAIT_REQUEUE_PI 11
#define FUTEX_LOCK_PI2 13
#define FUTEX_COMMAND 0x7f
#define FUTEX_PRIVATE 0x80
#define FUTEX_WAITERS 0x80000000
#define LOCKED_WITH_WAITERS 2		/* In glibc, Rust, Go and most mutexes written by hand. */
#define CONDITION_MOST_WAITS (1U << 30) /* In its two groups together. */

const volatile __u8 system_call_kinds[WAIT_SYSTEM_CALLS];

/* Too large for the stack. Only one pass runs at a time. */
static struct arch_regs entry_regs;
static struct maple_copy scratch_node;

/* An `enum wait_futex`, from the operation and the expected value. */
__noinline int kind_of_futex(__u32 operation, __u32 value)
{
	__u32 command = operation & FUTEX_COMMAND;

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
		return WAIT_FUTEX_MUTEX;
	if (command == FUTEX_WAIT_REQUEUE_PI || value == ~0U)
		return WAIT_FUTEX_PARKED;
	if (value == LOCKED_WITH_WAITERS)
		return command == FUTEX_WAIT ? WAIT_FUTEX_MUTEX : WAIT_FUTEX_LIKELY_MUTEX;
	if (value & FUTEX_WAITERS) /* A robust mutex, or one of musl's. */
		return WAIT_FUTEX_LIKELY_MUTEX;
	if (command != FUTEX_WAIT_BITSET)
		return WAIT_FUTEX_UNKNOWN;
	if (!value)
		return WAIT_FUTEX_CONDITION;
	/* The kernel wakes a joiner through a shared futex that holds the thread's id. */
	return !(operation & FUTEX_PRIVATE) && value > 3 ? WAIT_FUTEX_JOIN : WAIT_FUTEX_UNKNOWN;
}

static __always_inline bool copy_from_task(void *to, __u32 size, __u64 from,
					   struct task_struct *task)
{
	return !mm_is_locked((__u64)task->mm) &&
	       !bpf_copy_from_user_task(to, size, (void *)from, task, 0);
}

/*
 * From glibc 2.41 the waiter of a condition variable expects not 0 but a count of earlier waits,
 * which may look like any lock's value. So the fields before the futex must show that it is one.
 * Its waits are numbered and split into two groups, of which the older gets the signals.
 */
static __always_inline bool is_counting_condition(struct task_struct *task, __u64 address,
						  __u32 operation, __u32 value)
{
	static struct {
		__u64 waits; /* Times two, plus the index of the newer group. */
		__u64 older_start;
		__u32 unsignalled[2];
		__u32 older_size; /* Times four. */
		__u32 waiters;	  /* Times eight, plus 1 if it is shared between processes. */
	} head;
	__u64 in_groups;
	__u32 older_size;

	if (!copy_from_task(&head, sizeof(head), address / 8 * 8 - sizeof(head), task))
		return false;
	in_groups = head.waits / 2 - head.older_start;
	older_size = head.older_size / 4;
	return in_groups < CONDITION_MOST_WAITS && older_size && older_size <= in_groups &&
	       (head.waits & 1 ? head.unsignalled[0] : head.unsignalled[1]) <= older_size &&
	       (__u32)head.older_start - value < CONDITION_MOST_WAITS && head.waiters / 8 &&
	       (head.waiters & 1) == !(operation & FUTEX_PRIVATE);
}

/* The mapping of the file's data in which an address lies, or whose bss it lies in; or 0. */
__noinline __u64 find_data_mapping(__u64 mm, __u64 address)
{
	struct vm_area_struct___vma *vma = (void *)vma_find(&scratch_node, mm, address);
	__u64 start = BPF_CORE_READ(vma, vm_start);

	if (vma && !BPF_CORE_READ(vma, vm_file))
		vma = (void *)vma_find(&scratch_node, mm, start - 1);
	if (!BPF_CORE_READ(vma, vm_file) ||
	    (BPF_CORE_READ(vma, vm_flags) & (VM_WRITE | VM_MAYSHARE)) != VM_WRITE)
		return 0;
	return (__u64)vma;
}

/* The offset of bss is what it would be if the file went on. */
static __always_inline void locate_futex(struct wait_record *record, struct task_struct *task,
					 __u64 address)
{
	struct vm_area_struct___vma *vma =
		(void *)find_data_mapping((__u64)BPF_CORE_READ(task, mm), address);

	record->futex_address = address;
	if (!vma)
		return;
	record->futex_offset = address - BPF_CORE_READ(vma, vm_start) +
			       (BPF_CORE_READ(vma, vm_pgoff) << ARCH_PAGE_SHIFT);
	record->futex_code = code_of_vma(task, (__u64)vma);
}

static __always_inline void read_futex_call(struct wait_facts *facts, struct task_struct *task,
					    __u64 address)
{
	__u32 operation = arch_system_call_argument(&entry_regs, 1);
	__u32 value = arch_system_call_argument(&entry_regs, 2);

	facts->futex = kind_of_futex(operation, value);
	facts->flags |= arch_system_call_argument(&entry_regs, 3) ? WAIT_TIMED : 0;
	if ((operation & FUTEX_COMMAND) != FUTEX_WAIT_BITSET || !value)
		return;
	if (is_counting_condition(task, address, operation, value))
		facts->futex = WAIT_FUTEX_CONDITION;
	else if (mm_is_locked((__u64)task->mm))
		facts->flags |= WAIT_UNREAD;
}

/*
 * The way in which a blocking client waits with a timeout: poll() on one descriptor. While that
 * cannot be read, what an earlier pass found of this wait stays.
 */
static __always_inline __u32 flags_of_poll(struct task_struct *task, __u64 fds, __u32 found)
{
	__u32 fd;

	if (arch_system_call_argument(&entry_regs, 1) != 1)
		return 0;
	if (mm_is_locked((__u64)task->mm))
		return found ?: WAIT_UNREAD;
	if (bpf_copy_from_user_task(&fd, sizeof(fd), (void *)fds, task, 0) ||
	    state_of_socket(socket_of(file_of(task, fd))) != SOCKET_AWAITS_REPLY)
		return 0;
	return WAIT_FOR_REPLY;
}

/*
 * Sets the call, the file and the futex of a record, for a task that has a user part. Returns a
 * hash of the place of the call that needs no unwinding, or 0 if the task is in no system call.
 */
static __always_inline __u64 read_system_call(struct wait_record *record, struct task_struct *task)
{
	struct wait_facts *facts = &record->facts;
	__u32 found = facts->flags & WAIT_FOR_REPLY;
	__u64 number, first, place;

	if (!arch_read_regs(task, &entry_regs) || !arch_in_system_call(&entry_regs))
		return 0;
	facts->call = WAIT_CALL_OTHER;
	facts->flags &= ~(WAIT_FOR_REPLY | WAIT_UNREAD);
	place = arch_entry_signature(&entry_regs);
	number = arch_system_call_number(&entry_regs);
	OPAQUE(number);
	if (number >= WAIT_SYSTEM_CALLS || arch_is_32_bit(&entry_regs))
		return place;
	facts->call = arch_is_pause(&entry_regs) ? WAIT_CALL_SIGNAL : system_call_kinds[number];
	first = arch_system_call_argument(&entry_regs, 0);
	if (facts->call >= WAIT_CALL_READ && facts->call <= WAIT_CALL_FILE)
		facts->file = kind_of_file((__u64)file_of(task, first));
	if (facts->call == WAIT_CALL_POLL)
		facts->flags |= flags_of_poll(task, first, found);
	if (facts->call == WAIT_CALL_EPOLL && epoll_awaits_upstream((__u64)file_of(task, first)))
		facts->flags |= WAIT_FOR_REPLY;
	if (facts->call != WAIT_CALL_FUTEX)
		return place;
	read_futex_call(facts, task, first);
	locate_futex(record, task, first);
	/* The waiters of a condition variable use two neighbouring words by turns. */
	return hash_add(place, first / 8);
}
