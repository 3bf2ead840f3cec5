#include "lib/credentials.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* Distributions give this id to nobody, not even to the user "nobody". */
const struct credentials credentials_anybody = { .uid = 65533, .gid = 65533 };

void credentials_of_peer(int socket, struct credentials *ret)
{
	socklen_t size = sizeof(struct ucred), group_bytes = sizeof(ret->groups);
	struct ucred peer;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, ret->groups, &group_bytes) < 0) {
		*ret = credentials_anybody;
		return;
	}
	ret->uid = peer.uid;
	ret->gid = peer.gid;
	ret->group_count = (int)(group_bytes / sizeof(gid_t));
}

static bool capabilities_call(long call, struct __user_cap_data_struct *sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return syscall(call, &header, sets) == 0;
}

/* The kernel keeps ids for each thread. The C library's functions would change those of all. */
static bool set_thread_groups(const struct credentials *user)
{
	return syscall(SYS_setgroups, user->group_count, user->groups) == 0;
}

static bool set_thread_id(long call, uint32_t effective)
{
	return syscall(call, -1, effective, -1) == 0;
}

int credentials_assume(const struct credentials *user, struct saved_credentials *saved)
{
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];
	struct credentials *own = &saved->own;

	if (!user || user->uid == 0 || user->uid == geteuid())
		return 0;
	own->uid = geteuid();
	own->gid = getegid();
	own->group_count = getgroups(CREDENTIALS_MAX_GROUPS, own->groups);
	prctl(PR_GET_PDEATHSIG, &saved->death_signal);
	if (own->group_count < 0 || !capabilities_call(SYS_capget, saved->capabilities) ||
	    !set_thread_groups(user))
		return -EACCES;
	saved->changed = true;
	memcpy(none, saved->capabilities, sizeof(none));
	none[0].effective = none[1].effective = 0;
	if (!set_thread_id(SYS_setresgid, user->gid) || !set_thread_id(SYS_setresuid, user->uid) ||
	    !capabilities_call(SYS_capset, none))
		return -EACCES;
	prctl(PR_SET_PDEATHSIG, saved->death_signal); /* Each change of user clears it. */
	return 0;
}

void credentials_restore(struct saved_credentials *saved)
{
	const struct credentials *own = &saved->own;

	if (!saved->changed)
		return;
	if (!set_thread_id(SYS_setresuid, own->uid) ||
	    !capabilities_call(SYS_capset, saved->capabilities) ||
	    !set_thread_id(SYS_setresgid, own->gid) || !set_thread_groups(own))
		abort();
	prctl(PR_SET_PDEATHSIG, saved->death_signal);
	saved->changed = false;
}
