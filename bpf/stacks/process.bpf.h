/* What the daemon must know of a process to find its files, even after it has ended. */
#pragma once

#include "bpf/common/common.bpf.h"
#include "include/bpf/stack.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid___process {
	int nr;
};

struct pid___process {
	unsigned int level;
	struct upid___process numbers[1];
};

struct ns_common___process {
	unsigned int inum;
};

struct mnt_namespace___process {
	struct ns_common___process ns;
};

struct nsproxy___process {
	struct mnt_namespace___process *mnt_ns;
};

struct cred___process {
	struct {
		__u32 val;
	} fsuid, fsgid;
};

struct task_struct___process {
	struct task_struct___process *group_leader;
	struct cred___process *real_cred;
	struct nsproxy___process *nsproxy;
	struct pid___process *thread_pid;
};

#pragma clang attribute pop

static __always_inline void describe_process(struct task_struct *task, struct code_record *record)
{
	struct task_struct___process *it = (void *)task;
	struct pid___process *pid = BPF_CORE_READ(it, group_leader, thread_pid);
	struct upid___process *innermost =
		(void *)pid + bpf_core_field_offset(pid->numbers) +
		(__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid___process);

	record->pid = BPF_CORE_READ(task, tgid);
	record->process_start_ns = BPF_CORE_READ(task, group_leader, start_boottime);
	record->cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	record->own_pid = BPF_CORE_READ(innermost, nr);
	record->uid = BPF_CORE_READ(it, real_cred, fsuid.val);
	record->gid = BPF_CORE_READ(it, real_cred, fsgid.val);
	record->mount_namespace = BPF_CORE_READ(it, nsproxy, mnt_ns, ns.inum);
}
