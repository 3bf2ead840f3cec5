/* The numbers come from the C library, so this serves any architecture. */
#include "daemon/collect/waits/system_calls.h"

#include <sys/syscall.h>

#include "lib/util.h"

#define SET_KIND(kinds, kind, ...)                                                                 \
	set_kind(kinds, kind, (const int[]){ __VA_ARGS__ },                                        \
		 ARRAY_SIZE(((const int[]){ __VA_ARGS__ })))

static void set_kind(__u8 *kinds, enum wait_call kind, const int *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (numbers[i] < WAIT_SYSTEM_CALLS)
			kinds[numbers[i]] = kind;
}

void describe_system_calls(__u8 kinds[WAIT_SYSTEM_CALLS])
{
	SET_KIND(kinds, WAIT_CALL_READ, SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2,
		 SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_splice, SYS_tee);
	SET_KIND(kinds, WAIT_CALL_WRITE, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev,
		 SYS_pwritev2, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_sendfile, SYS_connect);
	SET_KIND(kinds, WAIT_CALL_FILE, SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync_file_range,
		 SYS_ftruncate, SYS_fallocate, SYS_fstat, SYS_getdents64, SYS_copy_file_range,
		 SYS_ioctl);
	SET_KIND(kinds, WAIT_CALL_FILE_LOCK, SYS_flock, SYS_fcntl);
	SET_KIND(kinds, WAIT_CALL_ACCEPT, SYS_accept, SYS_accept4);
	SET_KIND(kinds, WAIT_CALL_FUTEX, SYS_futex);
	SET_KIND(kinds, WAIT_CALL_SLEEP, SYS_nanosleep, SYS_clock_nanosleep);
	SET_KIND(kinds, WAIT_CALL_POLL, SYS_ppoll);
	SET_KIND(kinds, WAIT_CALL_SELECT, SYS_pselect6);
	SET_KIND(kinds, WAIT_CALL_EPOLL, SYS_epoll_pwait, SYS_epoll_pwait2);
	SET_KIND(kinds, WAIT_CALL_ASYNC, SYS_io_getevents, SYS_io_pgetevents, SYS_io_uring_enter);
	SET_KIND(kinds, WAIT_CALL_CHILD, SYS_wait4, SYS_waitid, SYS_clone, SYS_clone3);
	SET_KIND(kinds, WAIT_CALL_SIGNAL, SYS_rt_sigsuspend, SYS_rt_sigtimedwait);
	SET_KIND(kinds, WAIT_CALL_IPC, SYS_semop, SYS_semtimedop, SYS_msgrcv, SYS_msgsnd,
		 SYS_mq_timedreceive, SYS_mq_timedsend);
	SET_KIND(kinds, WAIT_CALL_RESTART, SYS_restart_syscall);
#ifdef SYS_poll /* The newer architectures lack these. */
	kinds[SYS_poll] = WAIT_CALL_POLL;
	kinds[SYS_select] = WAIT_CALL_SELECT;
	kinds[SYS_epoll_wait] = WAIT_CALL_EPOLL;
	SET_KIND(kinds, WAIT_CALL_CHILD, SYS_vfork);
	SET_KIND(kinds, WAIT_CALL_SIGNAL, SYS_pause);
#endif
}
