#include "lib/uevent.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#define KERNEL_GROUP 1 /* udev repeats its messages to group 2. */

int uevent_open(struct sock_filter *filter, size_t length)
{
	const struct sock_fprog program = { (unsigned short)length, filter };
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
	__autoclose int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				    NETLINK_KOBJECT_UEVENT);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return take_fd(&fd);
}
