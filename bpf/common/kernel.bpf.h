/*
 * The kernel types that several programs use, with only the fields that they read. CO-RE finds the
 * real offsets at load time, so the build needs nothing of the kernel that it runs on. A program
 * that needs more declares a flavour, such as `struct task_struct___waits`, and casts.
 */
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/types.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))

#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_local_storage;
struct mm_struct;
struct cgroup;

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	int level;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

typedef struct {
	__u32 val;
} kuid_t;

struct cred {
	kuid_t uid;
};

struct sched_entity {
	__u64 exec_start, sum_exec_runtime;
};

struct sched_info {
	unsigned long pcount;
	unsigned long long run_delay, last_arrival, last_queued;
};

struct task_struct {
	unsigned int __state, flags;
	int pid, tgid;
	char comm[16];
	struct task_struct *group_leader, *real_parent;
	struct mm_struct *mm;
	const struct cred *real_cred;
	struct css_set *cgroups;
	struct bpf_local_storage *bpf_storage;
	struct sched_entity se;
	struct sched_info sched_info;
	unsigned long nvcsw, nivcsw;
	__u64 start_time, start_boottime, self_exec_id;
};

#pragma clang attribute pop
