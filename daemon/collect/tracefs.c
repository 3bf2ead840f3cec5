#include "daemon/collect/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* glibc wraps these calls only since 2.36. */
static int mount_detached(void)
{
	__autoclose int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	int fd;

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	return fd < 0 ? -errno : fd;
}

int tracefs_open_root(void)
{
	__autoclose int fd = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs about;

	if (fd >= 0 && fstatfs(fd, &about) == 0 && about.f_type == TRACEFS_MAGIC)
		return take_fd(&fd);
	return mount_detached();
}

bool tracepoint_is_unsafe(const char *system, const char *event)
{
	static const char *const systems[] = {
		"bpf_trace", "context_tracking", "csd", "ipi", "lock", "msr",
		"nmi",	     "preemptirq",	 "rcu"
	};

	for (size_t i = 0; i < ARRAY_SIZE(systems); i++)
		if (streq(systems[i], system))
			return true;
	return skip_prefix(event, "irq_work");
}
