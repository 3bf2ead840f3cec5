/*
 * The system call and its descriptor mean the same on every kernel and need no symbols, so they
 * decide the waits that a program asks for. The kernel's stack, where it has names, decides those
 * that the program did not ask for, such as a page fault.
 */
#include "daemon/enrich/causes.h"

#include "daemon/enrich/names.h"

/* Prefixes of functions, less any leading underscores. Old names stay for old kernels. */
static const struct {
	const char *name;
	const char *const *functions;
} causes[] = {
	[CAUSE_STOPPED] = { "stopped", NAMES("do_freezer_trap", "refrigerator", "do_signal_stop",
					     "ptrace_stop") },
	[CAUSE_PAGE_FAULT] = { "page fault",
			       NAMES("handle_mm_fault", "do_user_addr_fault", "exc_page_fault",
				     "do_page_fault", "handle_userfault") },
	[CAUSE_MEMORY] = { "memory",
			   NAMES("try_to_free_pages", "try_to_free_mem_cgroup_pages",
				 "reclaim_throttle", "mem_cgroup_handle_over_high",
				 "mem_cgroup_oom", "alloc_pages_direct_compact", "mempool_alloc") },
	[CAUSE_KERNEL_LOCK] = { "kernel lock",
				NAMES("mutex_lock", "rwsem_down_", "percpu_rwsem_wait",
				      "percpu_down_", "down_read", "down_write", "lock_sock") },
	[CAUSE_FILE_LOCK] = { "file lock", NAMES("locks_lock_inode_wait", "do_lock_file_wait",
						 "posix_lock_inode", "flock_lock_inode") },
	[CAUSE_NFS] = { "NFS", NAMES("nfs_", "nfs3_", "nfs4_", "nfs41_", "nfs42_", "pnfs_",
				     "nlmclnt_", "rpc_") },
	[CAUSE_DEVICE] = { "device", NAMES("fuse_dev_", "n_tty_", "tty_read", "devkmsg_read",
					   "evdev_read", "inotify_read", "fanotify_read",
					   "eventfd_read", "timerfd_read", "signalfd_") },
	[CAUSE_FUSE] = { "FUSE", NAMES("fuse_", "request_wait_answer") },
	[CAUSE_REMOTE_FILES] = { "remote files",
				 NAMES("cifs_", "smb2_", "ceph_", "v9fs_", "p9_", "afs_") },
	[CAUSE_RCU] = { "RCU", NAMES("synchronize_rcu", "synchronize_srcu", "wait_rcu_gp",
				     "rcu_barrier") },
	[CAUSE_DISK] = { "disk", NAMES("blk_", "blkdev_", "submit_bio", "bio_await", "rq_qos_wait",
				       "folio_wait_writeback", "wait_on_buffer", "lock_buffer",
				       "balance_dirty_pages", "wb_wait_for_completion",
				       "inode_wait_for_writeback", "inode_dio_wait", "iomap_dio_rw",
				       "jbd2_", "wait_transaction_locked", "ext4_sync_file",
				       "xlog_", "xfs_log_force", "xfs_buf_", "btrfs_sync_",
				       "btrfs_commit_", "btrfs_wait_", "btrfs_start_ordered_extent",
				       "wait_current_trans", "f2fs_sync_", "txg_wait_",
				       "zil_commit", "zio_wait", "md_write_start") },
	[CAUSE_FUTEX] = { "futex", NAMES("futex_", "do_futex") },
	[CAUSE_POLL] = { "poll", NAMES("ep_poll", "do_epoll_", "do_sys_poll", "do_select") },
	[CAUSE_PIPE] = { "pipe", NAMES("pipe_", "anon_pipe_", "fifo_open") },
	[CAUSE_SOCKET] = { "socket", NAMES("sk_wait_", "sk_stream_wait_", "skb_wait_", "sock_",
					   "unix_", "inet_", "tcp_") },
	[CAUSE_CHILD] = { "child", NAMES("do_wait", "kernel_clone", "wait_for_vfork_done") },
	[CAUSE_SLEEP] = { "sleep",
			  NAMES("hrtimer_nanosleep", "do_nanosleep", "msleep", "usleep_range") },
	[CAUSE_ASYNC] = { "async I/O", NULL },
	[CAUSE_SIGNAL] = { "signal", NAMES("sigsuspend", "do_sigtimedwait") },
	[CAUSE_IPC] = { "IPC", NULL },
	[CAUSE_DATABASE_LOCK] = { "database lock", NULL },
	[CAUSE_RUN_QUEUE] = { "run queue", NULL },
	[CAUSE_CPU_QUOTA] = { "CPU quota", NULL },
	[CAUSE_NO_WORK] = { "no work", NULL },
	[CAUSE_OTHER] = { "other", NULL },
};

const char *wait_cause_name(enum wait_cause cause)
{
	return causes[cause].name;
}

enum wait_cause wait_hint_of(const char *function)
{
	function += strspn(function, "_");
	for (size_t cause = 0; cause < ARRAY_SIZE(causes); cause++)
		if (has_any_prefix(function, causes[cause].functions))
			return cause;
	return CAUSE_OTHER;
}

/* For a thread that sleeps in a system call whose purpose is to wait. */
static enum wait_cause cause_of_call(enum wait_call call)
{
	static const enum wait_cause of_call[WAIT_CALL_COUNT] = {
		[WAIT_CALL_FILE_LOCK] = CAUSE_FILE_LOCK,
		[WAIT_CALL_ACCEPT] = CAUSE_SOCKET,
		[WAIT_CALL_FUTEX] = CAUSE_FUTEX,
		[WAIT_CALL_SLEEP] = CAUSE_SLEEP,
		[WAIT_CALL_POLL... WAIT_CALL_EPOLL] = CAUSE_POLL,
		[WAIT_CALL_ASYNC] = CAUSE_ASYNC,
		[WAIT_CALL_CHILD] = CAUSE_CHILD,
		[WAIT_CALL_SIGNAL] = CAUSE_SIGNAL,
		[WAIT_CALL_IPC] = CAUSE_IPC,
	};

	return call < WAIT_CALL_COUNT && of_call[call] ? of_call[call] : CAUSE_OTHER;
}

/* For a stack that tells nothing, as when the kernel's names are hidden. */
static enum wait_cause cause_without_names(const struct wait_facts *facts)
{
	static const enum wait_cause of_file[] = {
		[WAIT_FILE_PIPE] = CAUSE_PIPE,
		[WAIT_FILE_SOCKET] = CAUSE_SOCKET,
		[WAIT_FILE_SERVER_SOCKET] = CAUSE_SOCKET,
		[WAIT_FILE_DEVICE] = CAUSE_DEVICE,
		[WAIT_FILE_NFS] = CAUSE_NFS,
		[WAIT_FILE_FUSE] = CAUSE_FUSE,
	};

	if (facts->file != WAIT_FILE_NONE && facts->file < ARRAY_SIZE(of_file))
		return of_file[facts->file];
	if (facts->flags & WAIT_IN_IOWAIT)
		return CAUSE_DISK;
	if (facts->flags & WAIT_IN_MEMSTALL)
		return CAUSE_MEMORY;
	if (facts->call == WAIT_CALL_FILE && facts->state == WAIT_UNINTERRUPTIBLE)
		return CAUSE_DISK;
	return facts->call == WAIT_CALL_RESTART ? CAUSE_SLEEP : CAUSE_OTHER;
}

static bool has_no_work(const struct wait_facts *facts)
{
	return facts->state == WAIT_IDLE ||
	       (facts->flags & WAIT_KERNEL_THREAD && facts->state == WAIT_SLEEPING);
}

enum wait_cause wait_cause_of(const struct wait_facts *facts, enum wait_cause hint, bool in_call)
{
	if (facts->state == WAIT_RUNNABLE)
		return facts->flags & WAIT_THROTTLED ? CAUSE_CPU_QUOTA : CAUSE_RUN_QUEUE;
	if (facts->state == WAIT_STOPPED)
		return CAUSE_STOPPED;
	if (has_no_work(facts) && !in_call)
		return CAUSE_NO_WORK;
	if (hint <= CAUSE_MEMORY)
		return hint;
	if (facts->call == WAIT_CALL_NONE && !(facts->flags & WAIT_KERNEL_THREAD) &&
	    hint == CAUSE_OTHER)
		return CAUSE_PAGE_FAULT;
	/* The kernel leaves the functions of its sleeping locks out of another task's stack. */
	if (facts->flags & WAIT_ON_LOCK)
		return CAUSE_KERNEL_LOCK;
	if (facts->state == WAIT_SLEEPING && cause_of_call(facts->call) != CAUSE_OTHER)
		return cause_of_call(facts->call);
	return hint != CAUSE_OTHER ? hint : cause_without_names(facts);
}

enum idle_test wait_idle_test(const struct wait_facts *facts, enum wait_cause cause)
{
	if (cause == CAUSE_NO_WORK)
		return IDLE_ALWAYS;
	if (facts->state != WAIT_SLEEPING || facts->call == WAIT_CALL_WRITE ||
	    facts->flags & (WAIT_FOR_REPLY | WAIT_IN_IOWAIT))
		return IDLE_NEVER;
	if (cause == CAUSE_SIGNAL || facts->call == WAIT_CALL_ACCEPT)
		return IDLE_ALWAYS;
	switch (cause) {
	case CAUSE_FUTEX:
	case CAUSE_POLL:
	case CAUSE_CHILD:
	case CAUSE_ASYNC:
	case CAUSE_DEVICE:
		return IDLE_IF_RESTING;
	case CAUSE_SOCKET:
		return facts->file == WAIT_FILE_SERVER_SOCKET ? IDLE_IF_OLD : IDLE_NEVER;
	case CAUSE_PIPE:
	case CAUSE_SLEEP:
	case CAUSE_OTHER:
		return IDLE_IF_OLD;
	case CAUSE_IPC:
		return IDLE_IF_LONG;
	default:
		return IDLE_NEVER;
	}
}
