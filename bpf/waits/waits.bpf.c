/*
 * The waits signal: an iterator that writes a record for each thread that is blocked or runnable.
 * Nothing hooks the scheduler. A thread that has not run since the last pass keeps the record that
 * it had, so that it costs a few cache misses and none of its memory is touched.
 *
 * The program sleeps, and a drain does not wait for it. So it has no maps with two sides: all goes
 * to the one who reads the iterator.
 */
#include "bpf/common/calls.bpf.h"
#include "bpf/common/iterator.bpf.h"
#include "bpf/waits/targets.bpf.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_PARKED 0x40
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800
#define TASK_FROZEN 0x8000
#define PF_IO_WORKER 0x10

#define HABIT_NS 300000000000ULL
#define LEAST_WORK_NS 1000000000ULL
#define LONGEST_RETRY_SHIFT 7 /* An unfinished stack is tried again at least every 128 passes. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq___waits {
	int throttle_count;
};

struct sched_entity___waits {
	unsigned char sched_delayed;
	struct cfs_rq___waits *cfs_rq;
};

/* The size of the first two differs between versions, so they are read as bit fields. */
struct task_struct___waits {
	int on_cpu, on_rq;
	unsigned int in_iowait : 1, in_memstall : 1;
	struct sched_entity___waits se;
	void *blocked_on;
	unsigned long blocker;
};

#pragma clang attribute pop

/* Where a thread usually sleeps. This is the evidence of idleness where its stack tells nothing. */
struct usual_place {
	__u64 place, stack_pointer, futex;
	__u64 there_ns, elsewhere_ns;
	__u64 before_move_ns; /* The time at the place from which this one has moved up. */
	__u64 last_seen_ns;
};

struct thread {
	__u64 switches;	    /* When the record was made. */
	__u64 since_ns;	    /* About when it last ran. */
	__u64 css_set;	    /* Moving to another cgroup changes this. */
	__u32 generation;   /* 0 in a new one. */
	__u32 retry_pass;   /* When to try again, if the stack is provisional. */
	__u32 retries, own; /* `own`: it is one of profd's. */
	__u64 place;	    /* As read_system_call() gives it. */
	__u64 stack_pointer;
	__u64 target_kind;
	struct usual_place usual;
	struct wait_record record;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct wait_pass pass;

/* Defines task_has_FIELD(), which is false where the kernel lacks the field. */
#define DEFINE_TASK_FLAG(field)                                                                    \
	static __always_inline bool task_has_##field(struct task_struct *task)                     \
	{                                                                                          \
		struct task_struct___waits *more = (void *)task;                                   \
                                                                                                   \
		return bpf_core_field_exists(more->field) && BPF_CORE_READ_BITFIELD(more, field);  \
	}

/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): libbpf's macro knows every size. */
DEFINE_TASK_FLAG(on_cpu)
DEFINE_TASK_FLAG(on_rq)
DEFINE_TASK_FLAG(in_iowait)
DEFINE_TASK_FLAG(in_memstall)
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

/* Whether a task whose state says "asleep" was preempted before it could leave the run queue. */
static __always_inline bool was_preempted(struct task_struct *task)
{
	struct task_struct___waits *more = (void *)task;

	if (!task_has_on_rq(task))
		return false;
	if (bpf_core_field_exists(more->blocked_on) && more->blocked_on) /* Proxy execution. */
		return false;
	/* Since Linux 6.12 a sleeper may stay queued until it has repaid its lag. */
	return !bpf_core_field_exists(more->se.sched_delayed) || !more->se.sched_delayed;
}

/*
 * Whether this pass itself took the CPU from the task, which would otherwise be running. One
 * reading of the run queue's clock stamps both sides of a switch.
 */
static __always_inline bool was_displaced(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info) &&
	       task->sched_info.last_queued == bpf_get_current_task_btf()->sched_info.last_arrival;
}

#define RUNNING WAIT_STATE_COUNT

/* An `enum wait_state`, or RUNNING. */
static __always_inline int state_of(struct task_struct *task)
{
	__u32 state = task->__state;

	if (task_has_on_cpu(task))
		return RUNNING;
	if (!state || state == TASK_WAKING || was_preempted(task))
		return was_displaced(task) ? RUNNING : WAIT_RUNNABLE;
	if (state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN))
		return WAIT_STOPPED;
	if (state & (TASK_NOLOAD | TASK_PARKED))
		return WAIT_IDLE;
	return state & TASK_INTERRUPTIBLE ? WAIT_SLEEPING : WAIT_UNINTERRUPTIBLE;
}

static __always_inline bool is_throttled(struct task_struct *task)
{
	struct task_struct___waits *more = (void *)task;

	return bpf_core_field_exists(more->se.cfs_rq) &&
	       bpf_core_field_exists(((struct cfs_rq___waits *)NULL)->throttle_count) &&
	       more->se.cfs_rq->throttle_count;
}

static __always_inline __u64 age_of(struct task_struct *task)
{
	return pass.now_ns > task->start_time ? pass.now_ns - task->start_time : 0;
}

static __always_inline bool mostly_computes(struct task_struct *task)
{
	__u64 work_ns = task->se.sum_exec_runtime;

	if (bpf_core_field_exists(task->sched_info))
		work_ns += task->sched_info.run_delay;
	return work_ns > LEAST_WORK_NS && work_ns > age_of(task) / 2;
}

/* Counts this pass towards where the thread usually sleeps. Gives WAIT_USUAL and WAIT_HABITUAL. */
static __always_inline __u32 track_usual_place(struct thread *thread, struct task_struct *task)
{
	struct usual_place *usual = &thread->usual;
	__u64 asleep_ns = pass.now_ns - thread->since_ns, futex = thread->record.futex_address / 8;

	if (thread->record.facts.futex == WAIT_FUTEX_MUTEX)
		return 0;
	if (thread->place != usual->place) {
		/* A runtime's frames shrink when it compiles the code, which moves the place. */
		bool moved_up = thread->stack_pointer > usual->stack_pointer &&
				futex == usual->futex &&
				pass.now_ns - usual->last_seen_ns > WAIT_SHALLOWER_NS;
		__u64 before_move_ns = moved_up ? usual->there_ns : 0;

		usual->elsewhere_ns += pass.weight_ns;
		if (!moved_up && usual->elsewhere_ns <= WAIT_DISPLACE_FACTOR * usual->there_ns)
			return 0;
		*usual = (struct usual_place){ .place = thread->place,
					       .stack_pointer = thread->stack_pointer,
					       .futex = futex,
					       .before_move_ns = before_move_ns };
		/* It may have slept here for nearly all its life, before profd started. */
		if (asleep_ns > age_of(task) / 10 * 9)
			usual->there_ns = asleep_ns;
	} else { /* One sighting counts for nothing: it may have been a moment of starting up. */
		usual->there_ns += pass.weight_ns;
	}
	usual->last_seen_ns = pass.now_ns;
	if (mostly_computes(task))
		return 0;
	if (usual->there_ns < HABIT_NS ||
	    usual->there_ns < 9 * (usual->elsewhere_ns + usual->before_move_ns))
		return WAIT_USUAL;
	return WAIT_USUAL | WAIT_HABITUAL;
}

/* The flags that can change while a thread does not run. */
static __always_inline __u32 passing_flags(struct task_struct *task, struct thread *thread,
					   enum wait_state state)
{
	struct task_struct___waits *more = (void *)task;

	if (state == WAIT_RUNNABLE)
		return is_throttled(task) ? WAIT_THROTTLED : 0;
	if (state == WAIT_SLEEPING && thread->place)
		return track_usual_place(thread, task) |
		       (pass.now_ns - thread->since_ns >= WAIT_LONG_NS ? WAIT_LONG : 0) |
		       (age_of(task) < WAIT_LONG_NS ? WAIT_YOUNG : 0);
	if (state != WAIT_UNINTERRUPTIBLE)
		return 0;
	/* The locks signal knows this on any kernel, and newer kernels know it themselves. */
	if (sleeper_find(task->pid) ||
	    (bpf_core_field_exists(more->blocked_on) && more->blocked_on) ||
	    (bpf_core_field_exists(more->blocker) && more->blocker))
		return WAIT_ON_LOCK;
	return 0;
}

static __always_inline bool is_own(struct task_struct *task)
{
	struct control *control = control_get();
	int daemon = control ? (int)control->daemon_pid : 0;

	/* Its helpers are its children, and may have children. */
	return daemon && (task->tgid == daemon || task->real_parent->tgid == daemon ||
			  task->real_parent->real_parent->tgid == daemon);
}

static __always_inline void label(struct thread *thread, struct task_struct *task)
{
	struct wait_record *record = &thread->record;

	labels_of_task(&record->task, task, record->task.context);
	record->task.run = run_of_task(task);
	call_mark_of(task, &record->mark);
	thread->css_set = (__u64)task->cgroups;
	thread->own = is_own(task);
}

/* How long ago a task last came onto a CPU. */
static __always_inline __u64 time_since_arrival(struct task_struct *task)
{
	__s64 age;

	if (!bpf_core_field_exists(task->sched_info))
		return 0;
	age = (__s64)(bpf_get_current_task_btf()->sched_info.last_arrival -
		      task->sched_info.last_arrival);
	return age > 0 ? age : 0;
}

/* Starts a new record, for a thread that has run. */
static __always_inline void observe(struct thread *thread, struct task_struct *task,
				    enum wait_state state)
{
	struct wait_record *record = &thread->record;
	bool kernel_thread = task->flags & (PF_KTHREAD | PF_IO_WORKER);

	__builtin_memset(record, 0, sizeof(*record));
	record->facts.call = WAIT_CALL_NONE;
	record->facts.flags = (kernel_thread ? WAIT_KERNEL_THREAD : 0) |
			      (task_has_in_iowait(task) ? WAIT_IN_IOWAIT : 0) |
			      (task_has_in_memstall(task) ? WAIT_IN_MEMSTALL : 0);
	thread->place = kernel_thread ? 0 : read_system_call(record, task);
	thread->stack_pointer = *arch_stack_pointer_in(&entry_regs);
	record->task.context =
		state == WAIT_RUNNABLE && !kernel_thread && record->facts.call == WAIT_CALL_NONE
			? CONTEXT_USER
			: CONTEXT_KERNEL;
	thread->since_ns = pass.now_ns - (thread->generation ? 0 : time_since_arrival(task));
	thread->retries = 0;
}

static __always_inline void capture(struct thread *thread, struct task_struct *task)
{
	struct wait_record *record = &thread->record;
	__u32 shift = thread->retries++;

	/* A thread that was preempted in user code has only the interrupt's kernel frames. */
	record->stack = stack_capture_task(
		task, STACK_USER | (record->task.context == CONTEXT_USER ? 0 : STACK_KERNEL));
	thread->generation = pass.generation;
	thread->retry_pass =
		pass.number + (1 << (shift < LONGEST_RETRY_SHIFT ? shift : LONGEST_RETRY_SHIFT));
}

static __always_inline bool is_due_again(const struct thread *thread)
{
	return thread->generation != pass.generation ||
	       (stack_is_provisional(thread->record.stack) &&
		(__s32)(pass.number - thread->retry_pass) >= 0);
}

static __always_inline void update(struct thread *thread, struct task_struct *task,
				   enum wait_state state)
{
	struct wait_record *record = &thread->record;
	struct wait_facts *facts = &record->facts;

	facts->state = state;
	facts->flags &= ~(WAIT_LONG | WAIT_YOUNG | WAIT_USUAL | WAIT_HABITUAL | WAIT_THROTTLED |
			  WAIT_ON_LOCK);
	facts->flags |= passing_flags(task, thread, state);
	/* A pool's resting threads add up to one record, which a thousand ids would prevent. */
	record->task.tid = facts->flags & WAIT_LONG && facts->flags & WAIT_HABITUAL ? 0 : task->pid;
	/* Parked workers often have a futex each. Without it, their records add up to one. */
	if (facts->flags & WAIT_LONG && facts->flags & WAIT_HABITUAL &&
	    facts->futex >= WAIT_FUTEX_CONDITION && !record->mark.probe[0])
		record->futex_address = record->futex_code = record->futex_offset = 0;
}

/* The parent in vfork() is uninterruptible too, but waits for no more than a CPU for its child. */
static __always_inline bool is_held_up(const struct wait_record *record)
{
	const struct wait_facts *facts = &record->facts;

	return record->mark.probe[0] || facts->futex == WAIT_FUTEX_MUTEX ||
	       facts->flags & WAIT_FOR_REPLY ||
	       (facts->state == WAIT_UNINTERRUPTIBLE && facts->call != WAIT_CALL_CHILD);
}

/* A thread that runs, or for which there is no room, is looked at anew in each pass. */
static __always_inline struct thread *unstored_thread(void)
{
	static struct thread unstored;

	unstored.generation = unstored.own = 0;
	unstored.usual = (struct usual_place){};
	return &unstored;
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (!thread && pass.room) {
		pass.room--;
		thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	}
	if (thread) {
		pass.stored++;
		return thread;
	}
	return unstored_thread();
}

/* A sleeper costs nothing more until it runs, unless its lock may have changed hands. */
static __always_inline void add_target(struct thread *thread, struct task_struct *task,
				       bool has_run)
{
	__u32 state = thread->record.facts.state;

	seen.tid = task->pid;
	seen.switches = thread->switches;
	seen.target.kind = TARGET_UNCHANGED;
	if (!has_run && (state == WAIT_SLEEPING || state == WAIT_IDLE) &&
	    !target_has_owner(thread->target_kind))
		return;
	seen.waited_ns = time_since_arrival(task);
	find_target(task, has_run);
	thread->target_kind = seen.target.kind;
}

SEC("iter.s/task")
int sample_thread(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread;
	__u64 switches;
	bool has_run, running;
	int state;

	if (!task)
		return 0;
	pass.threads++;
	if (task->__state & (TASK_DEAD | TASK_NEW) || !task_in_scope(task))
		return 0;
	state = state_of(task);
	running = state == RUNNING;
	if (running && !pass.observed) {
		pass.on_cpu += !is_own(task);
		return 0;
	}
	state = running ? WAIT_RUNNABLE : state;
	thread = running ? unstored_thread() : thread_of(task);
	if (thread->own)
		return 0;

	pass.fresh += !thread->generation && !running;
	switches = task->nvcsw + task->nivcsw;
	has_run = switches != thread->switches || !thread->generation;
	thread->switches = switches;
	/* While this one sleeps, another thread may give up on the reply. */
	if (has_run)
		observe(thread, task, state);
	else if (thread->record.facts.flags & (WAIT_FOR_REPLY | WAIT_UNREAD))
		read_system_call(&thread->record, task);
	if (has_run || pass.relabel || thread->css_set != (__u64)task->cgroups)
		label(thread, task);
	if (thread->own)
		return 0;
	if (running ? !task_has_on_cpu(task) : has_run || is_due_again(thread))
		capture(thread, task);

	update(thread, task, state);
	pass.on_cpu += state == WAIT_RUNNABLE;
	pass.held_up += !running && is_held_up(&thread->record);
	__builtin_memset(&seen, 0, sizeof(seen));
	seen.record = thread->record;
	seen.running = running;
	if (pass.observed)
		add_target(thread, task, has_run);
	bpf_seq_write(context->meta->seq, &seen, sizeof(seen));
	return 0;
}
