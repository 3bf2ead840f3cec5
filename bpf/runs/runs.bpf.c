// SPDX-License-Identifier: MIT OR GPL-2.0
/* Hands the label of a `profctl run` down to new threads and processes. */
#include "bpf/common/common.bpf.h"
#include "include/bpf/runs.h"

SEC("tp_btf/sched_process_fork")
int inherit_run(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	__u32 run = run_of_task(parent), *label;

	if (!run)
		return 0;
	label = bpf_task_storage_get(&shared_runs, child, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (label)
		*label = run;
	else
		count(RUNS_UNLABELLED);
	return 0;
}
