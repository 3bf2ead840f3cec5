/* Reports the processes that crash, with their stacks, and those that the OOM killer ends. */
#include "bpf/stacks/stack.bpf.h"
#include "include/bpf/fatal.h"

#include <bpf/bpf_tracing.h>

#define SIGNAL_GROUP_EXIT 0x04
#define SIGNAL_UNKILLABLE 0x40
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
	short oom_score_adj;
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

struct page_counter___fatal {
	unsigned long max;
};

struct mem_cgroup___fatal {
	struct cgroup_subsys_state css;
	struct page_counter___fatal memory;
};

struct oom_control___fatal {
	struct mem_cgroup___fatal *memcg;
	unsigned long totalpages;
	struct task_struct *chosen;
	long chosen_points;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << ARCH_PAGE_SHIFT); /* The daemon sets it. */
} fatal_records SEC(".maps");

/* The governor's: one crash in this many has its stack taken, or none if it is 0. */
__u32 stack_divisor = 1;

static __always_inline struct fatal_record *record_begin(struct task_struct *victim)
{
	struct control *control = control_get();
	struct fatal_record *record;

	if (!control || control->paused || !task_in_scope(victim))
		return NULL;
	record = bpf_ringbuf_reserve(&fatal_records, sizeof(*record), 0);
	if (!record) {
		count(FATAL_RING_FULL);
		return NULL;
	}
	__builtin_memset(record, 0, sizeof(*record));
	labels_of_task(&record->victim, victim, CONTEXT_USER);
	record->time_ns = bpf_ktime_get_ns();
	return record;
}

/* This runs in the thread that the signal is about to end, while its memory is still there. */
SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal, void *info, struct k_sigaction___fatal *action)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 divisor = stack_divisor;
	struct fatal_record *record;

	if ((__u32)signal > 31 || !(CRASH_SIGNALS >> signal & 1) ||
	    BPF_CORE_READ(action, sa.sa_handler) ||
	    ((struct task_struct___fatal *)task)->signal->flags & SIGNAL_UNKILLABLE)
		return 0;
	record = record_begin(task);
	if (!record)
		return 0;
	record->signal = signal;
	record->victim.run = run_of_task(task);
	if (divisor && bpf_get_prandom_u32() % divisor == 0)
		record->stack = stack_capture(ctx, STACK_USER);
	count_add(FATAL_COST_NS, bpf_ktime_get_ns() - record->time_ns);
	bpf_ringbuf_submit(record, 0);
	return 0;
}

/* The tracepoint mark_victim would not tell which limit was hit, and fires for mere exits too. */
SEC("fentry/oom_kill_process")
int BPF_PROG(on_oom_kill, struct oom_control___fatal *oom)
{
	struct task_struct *victim = oom->chosen;
	struct signal_struct___fatal *signal = ((struct task_struct___fatal *)victim)->signal;
	struct fatal_record *record =
		signal->flags & SIGNAL_GROUP_EXIT ? NULL : record_begin(victim);
	/* A victim's points are its resident, swapped and page-table pages, and this. */
	long adjustment = signal->oom_score_adj * (long)(oom->totalpages / 1000);
	struct cgroup *cgroup;

	if (!record)
		return 0;
	record->limit_pages = oom->totalpages;
	if (oom->chosen_points && oom->chosen_points > adjustment)
		record->held_pages = oom->chosen_points - adjustment;
	if (bpf_core_field_exists(oom->memcg->memory) && oom->memcg) {
		cgroup = oom->memcg->css.cgroup;
		record->limit_pages = oom->memcg->memory.max;
		record->limit_cgroup = cgroup->kn->id;
		record->limit_on_v1 = ((struct cgroup___fatal *)cgroup)->root->hierarchy_id != 0;
		bpf_probe_read_kernel_str(record->limit_name, sizeof(record->limit_name),
					  ((struct kernfs_node___fatal *)cgroup->kn)->name);
	}
	bpf_ringbuf_submit(record, 0);
	return 0;
}
