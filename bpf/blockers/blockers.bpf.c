/*
 * What a pass over the threads cannot tell about who is behind a wait: who ends it, who has the
 * other end of its channel, and what a running thread is doing.
 */
#include "bpf/common/context.bpf.h"
#include "bpf/common/iterator.bpf.h"
#include "bpf/stacks/stack.bpf.h"
#include "bpf/waits/channels.bpf.h"
#include "bpf/waits/marks.bpf.h"

#include <bpf/bpf_tracing.h>

#define SIGUSR1_BIT (1UL << 9)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	unsigned long sig[1];
} sigset_t___blockers;

struct sigpending___blockers {
	sigset_t___blockers signal;
};

struct signal_struct___blockers {
	struct sigpending___blockers shared_pending;
};

struct task_struct___blockers {
	struct sigpending___blockers pending;
	sigset_t___blockers blocked;
	struct signal_struct___blockers *signal;
	unsigned long jobctl;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* The daemon sizes it. */
} wakes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WANTED_CHANNELS);
	__type(key, __u64);
	__type(value, __u8);
} wanted_channels SEC(".maps");

struct running_sample running;

/*
 * Whether a signal or the freezer is what wakes it. Whoever kills a thread that hangs was not its
 * blocker. But to version 13 PostgreSQL's processes hand locks on with SIGUSR1.
 */
static __always_inline bool is_signalled(struct task_struct *task)
{
	struct task_struct___blockers *more = (void *)task;
	unsigned long pending = BPF_CORE_READ(more, pending.signal.sig[0]) |
				BPF_CORE_READ(more, signal, shared_pending.signal.sig[0]);

	pending &= ~BPF_CORE_READ(more, blocked.sig[0]);
	if (task->real_parent == bpf_get_current_task_btf()->real_parent)
		pending &= ~SIGUSR1_BIT;
	return pending || BPF_CORE_READ(more, jobctl);
}

static __always_inline __u64 place_of(struct task_struct *task)
{
	struct arch_regs regs;

	return arch_read_regs(task, &regs) ? arch_entry_signature(&regs) : 0;
}

/* A packet to this machine is mostly received inside its sender's system call, as a softirq. */
static __always_inline bool is_using(struct task_struct *task, __u64 channel)
{
	struct arch_regs regs;

	return arch_read_regs(task, &regs) && arch_in_system_call(&regs) &&
	       channel_key((__u64)file_of(task, arch_system_call_argument(&regs, 0)), THIS_END) ==
		       channel;
}

/* This runs under the woken task's pi_lock, for each wake-up on the machine while it is attached.
 */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct wake_mark *mark = mark_at(task->pid);
	struct task_struct *waker;
	enum context context;
	struct wake wake;
	bool same_wait;

	if (!mark || mark->tid != (__u32)task->pid)
		return 0;
	waker = bpf_get_current_task_btf();
	context = context_current();
	wake = (struct wake){ .tid = task->pid, .switches = mark->switches };
	wake.by_network = mark->channel && context == CONTEXT_SOFTIRQ;
	same_wait = task->nvcsw + task->nivcsw == mark->switches ||
		    (mark->interrupted && place_of(task) == mark->place);
	if (same_wait && !wake.by_network &&
	    (context != CONTEXT_KERNEL || !waker->pid || is_signalled(task))) {
		mark->place = place_of(task);
		mark->interrupted = true;
		return 0;
	}
	/* While it retries it may wait for something else, as PostgreSQL's deadlock check does. */
	if (!same_wait && mark->interrupted)
		return 0;
	mark->tid = 0;
	wake.by_network &= same_wait;
	if (same_wait && task_in_scope(waker) &&
	    (!wake.by_network || is_using(waker, mark->channel))) {
		wake.waker_tid = waker->pid;
		wake.waker_pid = waker->tgid;
	}
	wake.time_ns = bpf_ktime_get_ns();
	if (bpf_ringbuf_output(&wakes, &wake, sizeof(wake), BPF_RB_NO_WAKEUP))
		count(BLOCKERS_WAKES_LOST);
	return 0;
}

SEC("iter/task_file")
int find_channel_ends(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct channel_end end = { 0 };

	if (!task || !context->file)
		return 0;
	end.channel = channel_key(as_number(context->file), THIS_END)
			      ?: open_file_key(as_number(context->file));
	if (!bpf_map_lookup_elem(&wanted_channels, &end.channel))
		return 0;
	end.pid = task_in_scope(task) ? task->tgid : 0;
	end.start_ns = task->start_time;
	bpf_seq_write(context->meta->seq, &end, sizeof(end));
	return 0;
}

/* The daemon runs this on another CPU, where it interrupts the thread that it is after. */
SEC("raw_tp")
int sample_running(void *context)
{
	if ((__u32)bpf_get_current_pid_tgid() == running.tid)
		running.stack = stack_capture(context, STACK_USER | STACK_KERNEL);
	return 0;
}
