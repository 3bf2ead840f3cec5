/*
 * Acting as another user for a moment, so that the kernel decides what that user may read. Modes,
 * ACLs, the directories on the way and a file server's own rules then all apply.
 */
#pragma once

#include <linux/capability.h>

#include "lib/util.h"

#define CREDENTIALS_MAX_GROUPS 1024

/* A zeroed one is root. */
struct credentials {
	uid_t uid;
	gid_t gid;
	int group_count;
	gid_t groups[CREDENTIALS_MAX_GROUPS];
};

/* A user who owns nothing and is in no group, and so may read only what everyone may. */
extern const struct credentials credentials_anybody;

/* Those of a socket's peer. A peer that cannot be identified in full is taken for anybody. */
void credentials_of_peer(int socket, struct credentials *ret);

/* What it takes to change back. Zero it and give it __cleanup(credentials_restore). */
struct saved_credentials {
	bool changed;
	struct credentials own;
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
	int death_signal;
};

/*
 * Becomes the user, with no capabilities. It changes nothing for NULL, root or the present user,
 * and fails with -EACCES if this process may not change. Only the calling thread changes.
 */
int credentials_assume(const struct credentials *user, struct saved_credentials *saved);
void credentials_restore(struct saved_credentials *saved);
