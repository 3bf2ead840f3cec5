/* Reports the processes that crash, with their stacks, and those that the OOM killer ends. */
#include "bpf/processes/totals.bpf.h"
#include "bpf/stacks/stack.bpf.h"
#include "include/bpf/fatal.h"

#include <bpf/bpf_tracing.h>

#define SIGKILL 9
#define SEND_SIG_PRIV 1 /* In place of a signal's details: the kernel sent it. */
#define SIGNAL_UNKILLABLE 0x40
#define KILL_TO_MARK_NS 100000000ULL
#define LIMIT_DEPTH 32
/* ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ and SYS: all that dump core, but for the user's QUIT.
 */
#define CRASH_SIGNALS                                                                              \
	(1U << 4 | 1U << 5 | 1U << 6 | 1U << 7 | 1U << 8 | 1U << 11 | 1U << 24 | 1U << 25 |        \
	 1U << 31)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct k_sigaction___fatal {
	struct sigaction___fatal {
		void *sa_handler;
	} sa;
};

struct signal_struct___fatal {
	unsigned int flags;
};

struct task_struct___fatal {
	struct signal_struct___fatal *signal;
};

struct cgroup_root___fatal {
	int hierarchy_id;
};

struct cgroup___fatal {
	struct cgroup_root___fatal *root;
};

struct kernfs_node___fatal {
	const char *name;
};

struct css_set___fatal {
	struct cgroup_subsys_state *subsys[1];
};

struct page_counter___fatal {
	struct {
		long counter;
	} usage;
	unsigned long max;
};

struct mem_cgroup___fatal {
	struct cgroup_subsys_state css;
	struct page_counter___fatal memory;
	struct {
		long counter;
	} memory_events_local[1];
};

#pragma clang attribute pop

enum cgroup_subsys_id___fatal {
	memory_cgrp_id___fatal
};

enum memcg_memory_event___fatal {
	MEMCG_OOM___fatal
};

/* The last process that the kernel itself killed on this CPU. */
struct kill {
	struct fatal_record record;
	__u64 killer; /* The pid of the thread. 0 once it has been reported. */
	__u64 memory_cgroup;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kill);
} kills SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* The daemon makes it, and the next map. */
} fatal_records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, FATAL_NUMBER_COUNT);
	__type(key, __u32);
	__type(value, __u64);
} fatal_numbers SEC(".maps");

/* Returns what it was before. */
static __always_inline __u64 number_add(__u32 number, __u64 amount)
{
	__u64 *value = bpf_map_lookup_elem(&fatal_numbers, &number);

	return value ? __sync_fetch_and_add(value, amount) : 0;
}

static __always_inline bool record_begin(struct fatal_record *record, struct task_struct *victim)
{
	struct control *control = control_get();

	if (!control || control->paused || !task_in_scope(victim))
		return false;
	__builtin_memset(record, 0, sizeof(*record));
	labels_of_task(&record->victim, victim, CONTEXT_USER);
	record->time_ns = bpf_ktime_get_ns();
	return true;
}

/* This runs in the thread that the signal is about to end, while its memory is still there. */
SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal, void *info, struct k_sigaction___fatal *action)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct fatal_record *record;
	__u32 divisor;

	if ((__u32)signal > 31 || !(CRASH_SIGNALS >> signal & 1) ||
	    BPF_CORE_READ(action, sa.sa_handler) ||
	    ((struct task_struct___fatal *)task)->signal->flags & SIGNAL_UNKILLABLE)
		return 0;
	record = bpf_ringbuf_reserve(&fatal_records, sizeof(*record), 0);
	if (!record) {
		number_add(FATAL_RING_FULL, task_in_scope(task));
		return 0;
	}
	if (!record_begin(record, task)) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		return 0;
	}
	record->signal = signal;
	record->victim.run = run_of_task(task);
	divisor = number_add(FATAL_STACK_DIVISOR, 0);
	if (divisor && bpf_get_prandom_u32() % divisor == 0)
		record->stack = stack_capture(ctx, STACK_USER);
	number_add(FATAL_COST_NS, bpf_ktime_get_ns() - record->time_ns);
	bpf_ringbuf_submit(record, 0);
	return 0;
}

/* Inlined in a loop, the offset that only some kernels have would be read before its test. */
static __noinline __u64 held_pages(struct mm_struct___totals *mm, enum process_pages kind)
{
	return pages_of(mm, kind);
}

/*
 * The OOM killer sends SIGKILL and at once marks its victim. The mark alone would not do: it also
 * falls on processes that were exiting anyway, and older kernels give it only a pid.
 */
SEC("tp_btf/signal_generate")
int BPF_PROG(on_kill, int signal, void *info, struct task_struct *victim)
{
	struct mm_struct___totals *mm;
	struct css_set___fatal *set;
	struct kill *kill;
	__u32 zero = 0;

	if (signal != SIGKILL || (__u64)info != SEND_SIG_PRIV)
		return 0;
	kill = bpf_map_lookup_elem(&kills, &zero);
	if (!kill)
		return 0;
	kill->killer = record_begin(&kill->record, victim) ? (__u32)bpf_get_current_pid_tgid() : 0;
	kill->memory_cgroup = 0;
	mm = (void *)BPF_CORE_READ(victim, mm);
	set = (void *)BPF_CORE_READ(victim, cgroups);
	if (bpf_core_enum_value_exists(enum cgroup_subsys_id___fatal, memory_cgrp_id___fatal))
		bpf_probe_read_kernel(
			&kill->memory_cgroup, sizeof(void *),
			(void *)set + bpf_core_field_offset(set->subsys) +
				sizeof(void *) * bpf_core_enum_value(enum cgroup_subsys_id___fatal,
								     memory_cgrp_id___fatal));
	for (int kind = 0; kind < PAGES_KINDS; kind++)
		kill->record.held_pages += held_pages(mm, kind);
	return 0;
}

/* Whether the cgroup has ever run out of memory, and is near its limit now. */
static __always_inline bool is_out_of_memory(struct mem_cgroup___fatal *group)
{
	unsigned long limit = BPF_CORE_READ(group, memory.max);
	long times = 0;

	if (!bpf_core_field_exists(group->memory_events_local))
		times = 1;
	else
		bpf_probe_read_kernel(
			&times, sizeof(times),
			(void *)group + bpf_core_field_offset(group->memory_events_local) +
				sizeof(times) * bpf_core_enum_value(enum memcg_memory_event___fatal,
								    MEMCG_OOM___fatal));
	return times &&
	       (unsigned long)BPF_CORE_READ(group, memory.usage.counter) >= limit - limit / 5;
}

/* No tracepoint tells which limit was hit, so this takes the nearest that the victim is up against.
 */
static __always_inline void find_limit(struct fatal_record *record,
				       struct mem_cgroup___fatal *group)
{
	for (int i = 0; i < LIMIT_DEPTH && group;
	     i++, group = (void *)BPF_CORE_READ(group, css.parent)) {
		struct cgroup *cgroup = BPF_CORE_READ(group, css.cgroup);
		struct kernfs_node___fatal *node = (void *)BPF_CORE_READ(cgroup, kn);

		if (!is_out_of_memory(group))
			continue;
		record->limit_pages = BPF_CORE_READ(group, memory.max);
		record->limit_cgroup = BPF_CORE_READ(cgroup, kn, id);
		record->limit_on_v1 =
			BPF_CORE_READ((struct cgroup___fatal *)cgroup, root, hierarchy_id) != 0;
		bpf_probe_read_kernel_str(record->limit_name, sizeof(record->limit_name),
					  BPF_CORE_READ(node, name));
		return;
	}
}

SEC("tp_btf/mark_victim")
int on_oom_victim(void *ctx)
{
	__u32 zero = 0;
	struct kill *kill = bpf_map_lookup_elem(&kills, &zero);

	if (!kill || kill->killer != (__u32)bpf_get_current_pid_tgid() ||
	    bpf_ktime_get_ns() - kill->record.time_ns > KILL_TO_MARK_NS)
		return 0;
	kill->killer = 0;
	if (bpf_core_enum_value_exists(enum cgroup_subsys_id___fatal, memory_cgrp_id___fatal))
		find_limit(&kill->record, (struct mem_cgroup___fatal *)kill->memory_cgroup);
	if (bpf_ringbuf_output(&fatal_records, &kill->record, sizeof(kill->record), 0))
		number_add(FATAL_RING_FULL, 1);
	return 0;
}
