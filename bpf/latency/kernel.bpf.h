/* The ready-made probes that read the kernel's own structures: block I/O and run-queue delay. */
#pragma once

#include "bpf/latency/keyed.bpf.h"

#define SECTOR_NONE (~0ULL)
#define REQ_OP_MASK 0xff
#define MQ_RQ_IDLE 0

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk___latency {
	int major, first_minor;
};

struct request_queue___latency {
	struct gendisk___latency *disk;
};

enum mq_rq_state___latency {
	MQ_RQ_IN_FLIGHT___latency = 1
};

struct request___latency {
	struct request_queue___latency *q;
	__u32 cmd_flags;
	unsigned int __data_len;
	__u64 __sector;
	enum mq_rq_state___latency state;
};

#pragma clang attribute pop

static __always_inline struct pending_key request_key(const void *request)
{
	return (struct pending_key){ plain_address(request), probe_at(ROUTE_BLOCK), 0 };
}

/*
 * A request that waits in a scheduler is often issued by a worker, so it gets its origin when it
 * is inserted. It has no start until it is issued.
 */
SEC("tp_btf/block_rq_insert")
int block_insert(__u64 *ctx)
{
	struct pending_key key = request_key((void *)ctx[0]);
	struct probe_plan *plan = plan_hit(key.probe);

	if (plan && plan->divisor <= 1 && !bpf_map_lookup_elem(&pending, &key))
		keyed_prepare(ctx, plan, &key);
	return 0;
}

SEC("tp_btf/block_rq_merge")
int block_merge(__u64 *ctx)
{
	struct pending_key key = request_key((void *)ctx[0]);

	bpf_map_delete_elem(&pending, &key);
	return 0;
}

SEC("tp_btf/block_rq_issue")
int block_issue(__u64 *ctx)
{
	struct request___latency *request = (void *)ctx[0];
	struct pending_key key = request_key(request);
	struct gendisk___latency *disk = request->q->disk;
	struct probe_plan *plan = plan_hit(key.probe);
	struct pending_call *begun;

	if (!plan || !disk)
		return 0;
	/* One that has a start already was handed back by its driver, and starts anew. */
	begun = bpf_map_lookup_elem(&pending, &key);
	if (!begun && !(begun = keyed_prepare(ctx, plan, &key)))
		return 0;
	begun->call.values.number[BLOCK_DEVICE] = disk->major << MINOR_BITS | disk->first_minor;
	begun->call.values.number[BLOCK_OPERATION] = request->cmd_flags & REQ_OP_MASK;
	begun->call.values.number[BLOCK_SECTOR] =
		request->__sector == SECTOR_NONE ? 0 : request->__sector;
	begun->call.values.number[BLOCK_BYTES] = request->__data_len;
	begun->call.start_ns = bpf_ktime_get_ns();
	return 0;
}

/* The block layer's status codes whose numbers are the same in every supported kernel. */
static __always_inline __s64 block_result(__u8 status)
{
	static const __u8 errors[] = { 0,	  EOPNOTSUPP, ETIMEDOUT, ENOSPC, ENOLINK,
				       EREMOTEIO, EBADE,      ENODATA,	 EILSEQ, ENOMEM,
				       EIO,	  EREMCHG,    EAGAIN,	 EBUSY };
	__u64 index = status;

	asm volatile("" : "+r"(index));
	return index < sizeof(errors) ? -(__s64)errors[index] : -EIO;
}

SEC("tp_btf/block_rq_complete")
int block_complete(__u64 *ctx)
{
	struct request___latency *request = (void *)ctx[0];
	struct pending_key key = request_key(request);
	struct call_measure measure = { .result = block_result(ctx[1]), .has_result = true };
	struct probe_plan *plan = plan_hit(key.probe);
	struct pending_call *begun;

	if (!plan || (__u32)ctx[2] < request->__data_len) /* The rest is still to come. */
		return 0;
	begun = bpf_map_lookup_elem(&pending, &key);
	if (begun)
		keyed_finish(&key, begun, &measure);
	else if (request->state != MQ_RQ_IDLE && request->q->disk)
		count_lone_keyed_end(plan); /* An idle one shared a flush, and was never issued. */
	return 0;
}

/* These run under the run queue's lock, so they only use storage that a task already has. */

static __always_inline void note_queued(struct probe_plan *plan, struct task_struct *task,
					bool runnable)
{
	struct thread_calls *calls = bpf_task_storage_get(&shared_calls, task, NULL, 0);

	if (calls)
		calls->queued_ns = runnable && task_in_scope(task) ? bpf_ktime_get_ns() : 0;
	else if (runnable && task->pid && task_in_scope(task))
		count_lost(plan, LATENCY_NO_STORAGE);
}

static __always_inline int note_wakeup(__u64 *ctx)
{
	struct probe_plan *plan = plan_hit(probe_at(ROUTE_RUN_QUEUE));

	if (plan)
		note_queued(plan, (struct task_struct *)ctx[0], true);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int queue_wakeup(__u64 *ctx)
{
	return note_wakeup(ctx);
}

SEC("tp_btf/sched_wakeup_new")
int queue_wakeup_new(__u64 *ctx)
{
	return note_wakeup(ctx);
}

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct pending_call);
} queued_call SEC(".maps");

SEC("tp_btf/sched_switch")
int queue_switch(__u64 *ctx)
{
	struct task_struct *previous = (void *)ctx[1], *next = (void *)ctx[2];
	__u32 probe = probe_at(ROUTE_RUN_QUEUE);
	struct probe_plan *plan = plan_hit(probe);
	struct call_measure measure = { .split = true };
	struct pending_call *wait;
	struct thread_calls *calls;
	__u32 zero = 0;

	if (!plan)
		return 0;
	/* A preempted task stays runnable whatever its state says. */
	note_queued(plan, previous, (bool)ctx[0] || !READ_ONCE(previous->__state));
	calls = bpf_task_storage_get(&shared_calls, next, NULL, 0);
	wait = bpf_map_lookup_elem(&queued_call, &zero);
	if (!calls || !wait)
		return 0;
	wait->call.start_ns = calls->queued_ns;
	calls->queued_ns = 0;
	if (wait->call.start_ns < plan->since_ns || leave_untimed(plan, probe))
		return 0;
	wait->call.probe = probe;
	labels_of_task(&wait->origin.task, next, CONTEXT_KERNEL);
	wait->origin.task.run = run_of_task(next);
	wait->origin.tid = next->pid;
	calls_enclosing(calls, calls->depth, wait->origin.during);
	measure.duration_ns = measure.run_queue_ns = bpf_ktime_get_ns() - wait->call.start_ns;
	record_foreign_call(&wait->call, &measure, &wait->origin);
	return 0;
}
