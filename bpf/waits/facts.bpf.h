/* Finds what a blocked thread waits for, from the registers with which it entered the kernel. */
#pragma once

#include "bpf/stacks/stack.bpf.h"
#include "include/bpf/waits.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define AF_INET 2
#define AF_INET6 10
#define NFS_MAGIC 0x6969
#define FUSE_MAGIC 0x65735546
#define ANON_INODE_MAGIC 0x09041934
#define VM_WRITE 0x2

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_WAIT_BITSET 9
#define FUTEX_WAIT_REQUEUE_PI 11
#define FUTEX_LOCK_PI2 13
#define FUTEX_COMMAND 0x7f
#define FUTEX_PRIVATE 0x80
#define FUTEX_WAITERS 0x80000000
#define LOCKED_WITH_WAITERS 2 /* In glibc, Rust, Go and most mutexes written by hand. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block___waits {
	unsigned long s_magic;
};

struct inode___waits {
	unsigned short i_mode;
	struct super_block___waits *i_sb;
};

struct file___waits {
	struct inode___waits *f_inode;
	void *private_data;
};

struct sock_common___waits {
	unsigned short skc_family;
};

struct socket___waits {
	struct sock_common___waits *sk;
};

struct fdtable___waits {
	unsigned int max_fds;
	struct file___waits **fd;
};

struct files_struct___waits {
	struct fdtable___waits *fdt;
};

struct task_struct___files {
	struct files_struct___waits *files;
};

#pragma clang attribute pop

const volatile __u8 system_call_kinds[WAIT_SYSTEM_CALLS];

/* Too large for the stack. Only one pass runs at a time. */
static struct arch_regs entry_regs;
static struct maple_copy scratch_node;

static __always_inline enum wait_file kind_of_socket(struct file___waits *file)
{
	struct socket___waits *socket = BPF_CORE_READ(file, private_data);
	struct sock_common___waits *common = BPF_CORE_READ(socket, sk);
	__u16 family = BPF_CORE_READ(common, skc_family);

	return family == AF_INET || family == AF_INET6 ? WAIT_FILE_NETWORK : WAIT_FILE_LOCAL_SOCKET;
}

/* An `enum wait_file`. */
__noinline int kind_of_descriptor(__u64 files, __u32 fd)
{
	struct fdtable___waits *table = BPF_CORE_READ((struct files_struct___waits *)files, fdt);
	struct file___waits *file = NULL;
	unsigned long magic;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return WAIT_FILE_NONE;
	bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	switch (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) {
	case S_IFIFO:
		return WAIT_FILE_PIPE;
	case S_IFSOCK:
		return kind_of_socket(file);
	case S_IFCHR:
		return WAIT_FILE_DEVICE;
	}
	magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
	if (magic == NFS_MAGIC)
		return WAIT_FILE_NFS;
	if (magic == FUSE_MAGIC)
		return WAIT_FILE_FUSE;
	return magic == ANON_INODE_MAGIC ? WAIT_FILE_EVENTS : WAIT_FILE_NONE;
}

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

/* The mapping of the file's data in which an address lies, or whose bss it lies in; or 0. */
__noinline __u64 find_data_mapping(__u64 mm, __u64 address)
{
	struct vm_area_struct___vma *vma = (void *)vma_find(&scratch_node, NULL, mm, address);
	__u64 start = BPF_CORE_READ(vma, vm_start);

	if (vma && !BPF_CORE_READ(vma, vm_file))
		vma = (void *)vma_find(&scratch_node, NULL, mm, start - 1);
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

/* Sets the call, the file and the futex of a record, for a task that has a user part. */
static __always_inline void read_system_call(struct wait_record *record, struct task_struct *task)
{
	struct wait_facts *facts = &record->facts;
	__u64 number, first;

	if (!arch_read_regs(task, &entry_regs) || !arch_in_system_call(&entry_regs))
		return;
	facts->call = WAIT_CALL_OTHER;
	number = arch_system_call_number(&entry_regs);
	OPAQUE(number);
	if (number >= WAIT_SYSTEM_CALLS || arch_is_32_bit(&entry_regs))
		return;
	facts->call = system_call_kinds[number];
	first = arch_system_call_argument(&entry_regs, 0);
	if (facts->call >= WAIT_CALL_READ && facts->call <= WAIT_CALL_FILE)
		facts->file = kind_of_descriptor(
			(__u64)BPF_CORE_READ((struct task_struct___files *)task, files), first);
	if (facts->call != WAIT_CALL_FUTEX)
		return;
	facts->futex = kind_of_futex(arch_system_call_argument(&entry_regs, 1),
				     arch_system_call_argument(&entry_regs, 2));
	locate_futex(record, task, first);
}
