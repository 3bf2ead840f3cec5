/* Finds what a thread waits on, for the blockers collector. */
#pragma once

#include "bpf/waits/marks.bpf.h"
#include "bpf/waits/owners.bpf.h"

#define THROTTLE_DEPTH 8
#define MINOR_BITS 20

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk___targets {
	int major, first_minor;
	char disk_name[32];
};

struct block_device___targets {
	struct gendisk___targets *bd_disk;
};

struct super_block___targets {
	__u32 s_dev;
	unsigned long s_magic;
	struct block_device___targets *s_bdev;
};

struct inode___targets {
	unsigned long i_ino;
	struct super_block___targets *i_sb;
};

struct vfsmount___targets {
	struct super_block___targets *mnt_sb;
};

struct mount___targets {
	struct vfsmount___targets mnt;
	const char *mnt_devname;
};

struct path___targets {
	struct vfsmount___targets *mnt;
};

struct file___targets {
	struct inode___targets *f_inode;
	struct path___targets f_path;
};

struct nameidata___targets {
	struct path___targets path;
};

struct pid_namespace___targets {
	struct {
		unsigned int inum;
	} ns;
};

struct upid___targets {
	int nr;
	struct pid_namespace___targets *ns;
};

struct pid___targets {
	unsigned int level;
	struct upid___targets numbers[1];
};

struct task_group___targets {
	struct cgroup_subsys_state css;
};

struct cfs_rq___targets {
	int throttled;
	struct task_group___targets *tg;
};

struct sched_entity___targets {
	struct sched_entity___targets *parent;
	struct cfs_rq___targets *cfs_rq;
};

struct cgroup___targets {
	void *root;
};

struct task_struct___targets {
	struct thread_info___targets {
		__u32 cpu;
	} thread_info;
	struct sched_entity___targets se;
	struct nameidata___targets *nameidata;
	struct pid___targets *thread_pid;
	struct task_io_accounting___targets {
		__u64 read_bytes, write_bytes;
	} ioac;
};

#pragma clang attribute pop

/* What is written for the current thread. Only one pass runs at a time. */
static struct seen_thread seen;

static __always_inline struct gendisk___targets *disk_of(__u64 file)
{
	return BPF_CORE_READ((struct file___targets *)file, f_inode, i_sb, s_bdev, bd_disk);
}

/* How far below the root of cgroup v2 the group is whose quota has run out; 0 if not known. */
__noinline int quota_level(__u64 address)
{
	struct sched_entity___targets *entity =
		(void *)(address + OFFSET_IN(task_struct___targets, se));
	struct cgroup___targets *own =
		(void *)BPF_CORE_READ((struct task_struct *)address, cgroups, dfl_cgrp);

	if (!bpf_core_field_exists(((struct cfs_rq___targets *)NULL)->throttled))
		return 0;
	for (int i = 0; i < THROTTLE_DEPTH && entity; i++) {
		struct cfs_rq___targets *queue = BPF_CORE_READ(entity, cfs_rq);
		struct cgroup *group = BPF_CORE_READ(queue, tg, css.cgroup);

		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it knows every size. */
		if (BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
			return BPF_CORE_READ((struct cgroup___targets *)group, root) ==
					       BPF_CORE_READ(own, root)
				       ? BPF_CORE_READ(group, level)
				       : 0;
		entity = BPF_CORE_READ(entity, parent);
	}
	return 0;
}

/* For a wait inside a file system. `file` is that of the system call, or 0. */
__noinline int aim_at_storage(__u64 address, __u64 file)
{
	struct task_struct___targets *task = (void *)address;
	struct vfsmount___targets *mount =
		file ? BPF_CORE_READ((struct file___targets *)file, f_path.mnt)
		     : BPF_CORE_READ(task, nameidata, path.mnt);
	struct mount___targets *whole = (void *)((__u64)mount - OFFSET_IN(mount___targets, mnt));
	struct gendisk___targets *disk = disk_of(file);

	if (BPF_CORE_READ(mount, mnt_sb, s_magic) == NFS_MAGIC) {
		bpf_probe_read_kernel_str(seen.target.name, TARGET_NAME_SIZE,
					  BPF_CORE_READ(whole, mnt_devname));
		return TARGET_NFS;
	}
	if (disk)
		bpf_core_read_str(seen.target.name, TARGET_NAME_SIZE, &disk->disk_name);
	return disk || seen.record.facts.flags & WAIT_IN_IOWAIT ? TARGET_DISK : TARGET_UNKNOWN;
}

/* `writes`: it waits for room, so the other end is behind it even if that is a client. */
__noinline int aim_at_channel(__u64 file, int writes)
{
	struct unix_sock___waits *local = (void *)socket_of((void *)file);
	struct sock___waits *sk = (void *)local;
	bool serves = !writes && sk && state_of_socket((__u64)sk) == SOCKET_SERVER;
	__u32 address[4] = { 0 };

	seen.target.channel = channel_key(file, OTHER_END);
	if (!seen.target.channel)
		return serves ? TARGET_NONE : TARGET_UNKNOWN;
	if (!sk)
		return TARGET_PIPE;
	if (BPF_CORE_READ(sk, __sk_common.skc_family) == AF_UNIX) {
		if (!serves || !bpf_core_field_exists(local->addr))
			return TARGET_UNIX;
		return BPF_CORE_READ(local, addr) ? TARGET_NONE : TARGET_SOCKET_PAIR;
	}
	if (serves)
		return TARGET_NONE;
	seen.target.peer.port = read_endpoint((__u64)sk, OTHER_END, address);
	__builtin_memcpy(seen.target.peer.address, address, sizeof(address));
	return BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP ? TARGET_TCP : TARGET_UDP;
}

/* A monitor's owner is a lock record on a thread's stack, or else the JVM's struct for a thread. */
static __always_inline enum target_kind aim_at_monitor(struct task_struct *task)
{
	__u64 code = anonymous_code_id(task), monitor;
	const struct runtime_layout *runtime = bpf_map_lookup_elem(&shared_runtimes, &code);
	const struct hotspot_layout *layout;

	if (!runtime || runtime->kind != RUNTIME_JAVA)
		return TARGET_UNKNOWN;
	layout = RUNTIME_WORDS_AS(const struct hotspot_layout, runtime->words);
	monitor = layout->thread_monitor ? pending_monitor(task, seen.inner_tid, layout) : 0;
	if (!monitor)
		return TARGET_UNKNOWN;
	seen.target.owner = word_of_task(task, monitor + layout->monitor_owner);
	/* The thread pointer is in the last page of the stack's mapping. */
	seen.target.other_owner =
		word_of_task(task, seen.target.owner + layout->thread_stack_base) -
		(1 << ARCH_PAGE_SHIFT);
	return TARGET_RUNTIME;
}

static __always_inline enum target_kind aim_at_futex(struct task_struct *task)
{
	__u64 address = arch_system_call_argument(&entry_regs, 0), code = seen.record.futex_code;
	__u32 expected = arch_system_call_argument(&entry_regs, 2);
	enum wait_futex kind = seen.record.facts.futex;
	const struct runtime_layout *layout;

	/* glibc's mutex uses a bit set only with a deadline. Rust's has none, and no owner. */
	if (kind == WAIT_FUTEX_MUTEX || expected == RWLOCK_WRITE_PHASE ||
	    (kind == WAIT_FUTEX_LIKELY_MUTEX &&
	     (expected != LOCKED_WITH_WAITERS || arch_system_call_argument(&entry_regs, 3))))
		seen.target.owner = futex_owner(task, address, expected, kind);
	seen.target.is_shared = !(arch_system_call_argument(&entry_regs, 1) & FUTEX_PRIVATE);
	if (seen.target.owner || kind == WAIT_FUTEX_MUTEX)
		return TARGET_LOCK_WORD;
	layout = RUNTIMES_SEEN & 1 << RUNTIME_PYTHON && code
			 ? bpf_map_lookup_elem(&shared_runtimes, &code)
			 : NULL;
	if (layout && layout->kind == RUNTIME_PYTHON)
		seen.target.owner = gil_owner(
			task, address, RUNTIME_WORDS_AS(const struct python_layout, layout->words));
	if (seen.target.owner)
		return TARGET_RUNTIME;
	return RUNTIMES_SEEN & 1 << RUNTIME_JAVA ? aim_at_monitor(task) : TARGET_UNKNOWN;
}

static __always_inline enum target_kind aim_at_file_lock(struct task_struct *task)
{
	__u32 fd = arch_system_call_argument(&entry_regs, 0);
	struct file___targets *file = (void *)file_of(task, fd);

	seen.target.owner = file_lock_owner((__u64)file, task->tgid);
	seen.target.channel = seen.target.owner ? open_file_key(lock_walk.file) : 0;
	seen.target.file = (struct locked_file){ BPF_CORE_READ(file, f_inode, i_ino),
						 BPF_CORE_READ(file, f_inode, i_sb, s_dev), fd };
	return TARGET_FILE_LOCK;
}

/* The one file that a thread polls, or the upstream connection that an event loop waits for. */
static __always_inline __u64 polled_file(struct task_struct *task)
{
	struct sock___channels *upstream = (void *)epoll_walk.upstream;
	static __u32 fd;

	if (seen.record.facts.call == WAIT_CALL_EPOLL)
		return seen.record.facts.flags & WAIT_FOR_REPLY
			       ? (__u64)BPF_CORE_READ(upstream, sk_socket, file)
			       : 0;
	if (arch_system_call_argument(&entry_regs, 1) != 1 ||
	    !copy_from_task(&fd, sizeof(fd), arch_system_call_argument(&entry_regs, 0), task))
		return 0;
	return (__u64)file_of(task, fd);
}

/* `entry_regs` are the thread's, and `file` is that of its system call, or 0. */
static __always_inline enum target_kind aim(struct task_struct *task, __u64 file)
{
	const struct wait_facts *facts = &seen.record.facts;

	if (seen.running || facts->state == WAIT_IDLE || facts->state == WAIT_STOPPED)
		return TARGET_NONE;
	if (facts->state == WAIT_RUNNABLE && !(facts->flags & WAIT_THROTTLED))
		return TARGET_CPU;
	if (facts->state == WAIT_RUNNABLE) {
		seen.target.quota_level = quota_level(as_number(task));
		return TARGET_QUOTA;
	}
	if (facts->flags & WAIT_ON_LOCK) {
		seen.target.owner = kernel_lock_owner(as_number(task), task->pid);
		return TARGET_KERNEL_LOCK;
	}
	if (facts->call == WAIT_CALL_CHILD) {
		seen.target.owner = only_child(as_number(task));
		return TARGET_CHILD;
	}
	if (facts->state == WAIT_UNINTERRUPTIBLE)
		return aim_at_storage(as_number(task), file);
	switch (facts->call) {
	case WAIT_CALL_FUTEX:
		return aim_at_futex(task);
	case WAIT_CALL_FILE_LOCK:
		return aim_at_file_lock(task);
	case WAIT_CALL_POLL:
	case WAIT_CALL_EPOLL:
		return aim_at_channel(polled_file(task), false);
	case WAIT_CALL_READ:
	case WAIT_CALL_WRITE:
		return aim_at_channel(file, facts->call == WAIT_CALL_WRITE);
	case WAIT_CALL_SLEEP:
	case WAIT_CALL_RESTART:
	case WAIT_CALL_SIGNAL:
	case WAIT_CALL_ACCEPT:
		return TARGET_NONE;
	default:
		return facts->flags & WAIT_KERNEL_THREAD ? TARGET_NONE : TARGET_UNKNOWN;
	}
}

/* What does not change, or changes only while a thread runs. */
__noinline int describe_thread(__u64 address, __u64 file)
{
	struct task_struct___targets *task = (void *)address;
	struct pid___targets *pid = BPF_CORE_READ(task, thread_pid);
	struct upid___targets *inner = (void *)((__u64)pid + OFFSET_IN(pid___targets, numbers) +
						(__u64)BPF_CORE_READ(pid, level) *
							bpf_core_type_size(struct upid___targets));
	struct gendisk___targets *disk = disk_of(file);

	seen.inner_tid = BPF_CORE_READ(inner, nr);
	seen.pid_namespace = BPF_CORE_READ(inner, ns, ns.inum);
	seen.thread_pointer = arch_pthread_self(address);
	seen.cpu = BPF_CORE_READ(task, thread_info.cpu);
	if (disk)
		seen.disk =
			BPF_CORE_READ(disk, major) << MINOR_BITS | BPF_CORE_READ(disk, first_minor);
	if (bpf_core_field_exists(task->ioac.write_bytes))
		seen.io_bytes = BPF_CORE_READ(task, ioac.read_bytes) +
				BPF_CORE_READ(task, ioac.write_bytes);
	return 0;
}

/* Completes `seen`, whose record is set. A thread that has run is marked for the hook on waking. */
static __always_inline void find_target(struct task_struct *task, bool has_run)
{
	const struct wait_facts *facts = &seen.record.facts;
	struct wake_mark *mark = mark_at(task->pid);
	__u64 file = 0;

	if (!has_run)
		arch_read_regs(task, &entry_regs);
	if (facts->call >= WAIT_CALL_READ && facts->call <= WAIT_CALL_FILE)
		file = (__u64)file_of(task, arch_system_call_argument(&entry_regs, 0));
	describe_thread(as_number(task), file);
	seen.run_ns = task->se.sum_exec_runtime;
	seen.stack_pointer = *arch_stack_pointer_in(&entry_regs);
	seen.target.kind = aim(task, file);
	if (mark && has_run && seen.target.kind != TARGET_NONE && seen.target.kind < TARGET_CPU)
		*mark = (struct wake_mark){
			.tid = task->pid,
			.switches = seen.switches,
			.channel = target_has_address(seen.target.kind) ? seen.target.channel : 0,
		};
}
