/* How full the local file systems are. Asking one can block, so this is not for the collect thread.
 */
#pragma once

#include "daemon/collect/mountinfo.h"
#include "daemon/model/machine.h"
#include "lib/vec.h"

struct filesystem {
	char *point, *source;
	unsigned int major, minor;
	bool whole, in_memory; /* It is not a bind mount of a folder; it is a tmpfs. */
	bool measured;
	uint64_t value[DEVICE_FIELD_COUNT];
};

struct filesystems {
	VEC(struct filesystem) list;
};

/*
 * Lists each writable local file system once. It leaves out those that are reached through a mount
 * that a server or another program answers for, since looking those up can hang.
 */
int filesystems_list(struct filesystems *filesystems, struct mountinfo *mounts);
/* Measures them, and sorts them with the fullest first. */
void filesystems_measure(struct filesystems *filesystems);
void filesystems_free(struct filesystems *filesystems);
