/*
 * Reports each process as it starts, runs a program and ends, and all of them in a pass. The pass
 * writes to the same ring buffer as the hooks, so the daemon gets everything in one order.
 */
#include "bpf/common/iterator.bpf.h"
#include "bpf/processes/program.bpf.h"

#include <bpf/bpf_tracing.h>

#define EXIT_DEAD 0x10
#define SIGNAL_GROUP_EXIT 0x4
#define MOST_THREADS (1 << 22)
/* Every thread of a dying process may walk the others. The totals are made whole when it is freed.
 */
#define MOST_THREADS_AT_EXIT 64

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* The daemon sets it. */
} process_events SEC(".maps");

struct process_settings settings;
__u64 unlisted; /* Records of the pass that found no room. */

static __always_inline __u64 wake_flag(void)
{
	return bpf_ringbuf_query(&process_events, BPF_RB_AVAIL_DATA) >= settings.wake_bytes
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
}

/* Returns the time if the hook is to report this task, and otherwise 0. */
static __always_inline __u64 hook_begin(struct task_struct *task)
{
	struct control *control = control_get();

	return control && !control->paused && !settings.hooks_off && task_in_scope(task)
		       ? bpf_ktime_get_boot_ns()
		       : 0;
}

static __always_inline int hook_end(__u64 began_ns)
{
	count_add(PROCESS_COST_NS, bpf_ktime_get_boot_ns() - began_ns);
	return 0;
}

static __always_inline void send(void *record, __u64 size, __u64 wake)
{
	if (bpf_ringbuf_output(&process_events, record, size, wake))
		count(PROCESS_RING_FULL);
}

static __always_inline struct process_header header_of(struct task_struct *task,
						       enum process_event event)
{
	return (struct process_header){
		.event = event,
		.flags = task->flags & PF_KTHREAD ? PROCESS_IS_KERNEL : 0,
		.pid = task->tgid,
		.parent_pid = task->real_parent->tgid,
		.execs = task->self_exec_id,
		.start_ns = task->start_boottime,
	};
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(process_forked, struct task_struct *parent, struct task_struct *child)
{
	__u64 began_ns = child->pid == child->tgid ? hook_begin(child) : 0;
	struct mm_struct___totals *mm;
	struct fork_record record;

	if (!began_ns)
		return 0;
	mm = (void *)PEEK(child, mm);
	record.header = header_of(child, PROCESS_FORKED);
	record.private_pages = mm ? pages_of(mm, PAGES_ANON) + pages_of(mm, PAGES_SWAP) : 0;
	record.header.parent_pid =
		parent->tgid; /* With CLONE_PARENT, not the one that will wait for it. */
	send(&record, sizeof(record), wake_flag());
	return hook_end(began_ns);
}

/* Global, so that the verifier walks it once. */
__noinline int is_runtime(const struct exec_record *exec)
{
	__u64 stem = exec ? program_stem(exec->program) : 0;

	for (int i = 0; stem && i < RUNTIME_STEMS_MAX; i++)
		if (settings.runtime_stems[i] == stem)
			return true;
	return false;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(process_execed, struct task_struct *task, int old_pid,
	     struct linux_binprm___program *binprm)
{
	struct mm_struct___totals *mm = (void *)BPF_CORE_READ(task, mm);
	const char *path = BPF_CORE_READ(binprm, interp), *asked = BPF_CORE_READ(binprm, filename);
	__u64 began_ns = hook_begin(task);
	struct script_record *record = NULL;
	struct exec_record exec = {};
	struct file___files *file;

	if (!began_ns)
		return 0;
	file = PEEK(mm, exe_file);
	exec.header = header_of(task, PROCESS_EXECED);
	exec.executable = executable_id(file);
	bpf_probe_read_kernel(exec.comm, COMM_SIZE, task->comm);
	if (is_anonymous(path))
		read_file_name(exec.program, file);
	else
		read_last_part(exec.program, path);
	if (asked != path)
		read_last_part(exec.script, asked);
	else if (BPF_CORE_READ(binprm, argc) > 1 && is_runtime(&exec) && !runs_a_string(mm))
		record = bpf_ringbuf_reserve(&process_events, sizeof(*record), 0);
	if (!record) {
		send(&exec, sizeof(exec), wake_flag());
		return hook_end(began_ns);
	}
	record->exec = exec;
	read_rights(&record->rights, task);
	read_arguments(record, mm);
	read_directory(record, task);
	/* A script is often deleted as soon as it has run. */
	bpf_ringbuf_submit(record, settings.wake_for_scripts ? BPF_RB_FORCE_WAKEUP : wake_flag());
	return hook_end(began_ns);
}

static __always_inline void label_process(struct task_labels *labels, struct task_struct *task)
{
	labels_of_task(labels, task, CONTEXT_USER);
	labels->run = run_of_task(task);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(process_exited, struct task_struct *task)
{
	struct signal_struct___totals *signal = signal_of(task);
	__u64 began_ns = signal->live.counter ? 0 : hook_begin(task);
	struct exit_record record = { .end_ns = began_ns };
	struct thread_walk walk;

	if (!began_ns)
		return 0;
	read_totals(&walk, task, MOST_THREADS_AT_EXIT);
	record.base = (struct totals_record){ header_of(task, PROCESS_EXITED), walk.totals };
	record.base.header.start_ns = task->group_leader->start_boottime;
	label_process(&record.task, task);
	record.status = signal->flags & SIGNAL_GROUP_EXIT
				? signal->group_exit_code
				: ((struct task_struct___totals *)task)->exit_code;
	send(&record, sizeof(record), wake_flag());
	return hook_end(began_ns);
}

/*
 * At its exit a process has yet to free its memory, and its CPU time is as old as the last tick.
 * For one that lived a millisecond, that leaves out nearly all.
 */
SEC("tp_btf/sched_process_free")
int BPF_PROG(process_freed, struct task_struct *task)
{
	__u64 began_ns = task->pid == task->tgid ? hook_begin(task) : 0;
	struct totals_record record;
	struct thread_walk walk;

	if (!began_ns)
		return 0;
	read_totals(&walk, task, 0);
	record.header = (struct process_header){ PROCESS_FREED, .pid = task->tgid,
						 .start_ns = task->start_boottime };
	record.totals = walk.totals;
	/* One that nobody waits for adds itself to the totals before its last tick. */
	if (record.totals.cpu_ns < task->se.sum_exec_runtime)
		record.totals.cpu_ns = task->se.sum_exec_runtime;
	send(&record, sizeof(record), wake_flag());
	return hook_end(began_ns);
}

static __always_inline void describe_memory(struct seen_record *record,
					    struct mm_struct___totals *mm)
{
	struct file___files *file = PEEK(mm, exe_file);

	record->base.header.flags |= PROCESS_HAS_MEMORY;
	record->base.totals.peak_pages = PEEK(mm, hiwater_rss);
#pragma unroll
	for (int kind = 0; kind < PAGES_KINDS; kind++)
		record->pages[kind] = pages_of(mm, kind);
	record->executable = executable_id(file);
	read_file_name(record->program, file);
}

/* It writes a byte for each record, so that its reader can stop it before the ring is full. */
SEC("iter/task")
int list_process(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct seen_record record = {};
	struct thread_walk walk;

	/* A task that is not dead yet cannot be reported as freed before this program returns. */
	if (!task || task->pid != task->tgid || !task_in_scope(task) ||
	    ((struct task_struct___totals *)task)->exit_state & EXIT_DEAD)
		return 0;
	read_totals(&walk, task, MOST_THREADS);
	record.base = (struct totals_record){ header_of(task, PROCESS_SEEN), walk.totals };
	label_process(&record.task, task);
	record.threads = signal_of(task)->live.counter;
	if (!record.threads) {
		record.base.header.flags |= PROCESS_IS_ZOMBIE;
	} else if (walk.mm && !(task->flags & PF_KTHREAD)) {
		describe_memory(&record, walk.mm);
		read_rights(&record.rights, task);
	}
	if (bpf_ringbuf_output(&process_events, &record, sizeof(record), BPF_RB_NO_WAKEUP)) {
		count(PROCESS_RING_FULL);
		unlisted++;
	}
	bpf_seq_write(context->meta->seq, &record, 1);
	return 0;
}
