/* What bpf/cgroups/cgroups.bpf.c tells the daemon. */
#pragma once

#include <linux/types.h>

#define CGROUP_NAME_SIZE 256

/* A cgroup was made or removed. The record ends with the name's NUL. */
struct cgroup_event {
	__u64 id, parent;
	__u32 removed;
	char name[CGROUP_NAME_SIZE];
};
