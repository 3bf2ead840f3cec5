/* The maps and settings of the latency programs, and what every hook does first. */
#pragma once

#include "bpf/common/calls.bpf.h"
#include "bpf/common/context.bpf.h"
#include "bpf/common/hash.bpf.h"

/* The daemon sets these, and the sizes of the maps, before it loads a program. */
const volatile __u32 probe_slots = 1, slowest_kept = 1, ring_bytes = 4096;
const volatile struct table_size series_size = { 1, 1 }, cells_size = { 1, 1 };
const volatile __u8 generation = 0;

#define MAPPED_ARRAY(name, value_type)                                                             \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(map_flags, BPF_F_MMAPABLE);                                                 \
		__uint(max_entries, 1);                                                            \
		__type(key, __u32);                                                                \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

MAPPED_ARRAY(plans, struct probe_plan);
MAPPED_ARRAY(usage, struct probe_usage); /* By CPU, then by probe. */
MAPPED_ARRAY(routes, __u64);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct side_usage);
} side_usages SEC(".maps");

MAPPED_ARRAY(series_table, struct series); /* By side, then by slot. */
MAPPED_ARRAY(cell_table, struct cell);
/* By side and probe: a threshold, which is the least of the longest durations, then those. */
MAPPED_ARRAY(slowest, __u64);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct pending_key);
	__type(value, struct pending_call);
} pending SEC(".maps");

/* The idle tasks have no storage of their own. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct thread_calls);
} idle_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} reports SEC(".maps");

/* One firing of a hook. */
struct hit {
	__u64 key, sp; /* As in `struct open_call`. */
	__u64 goroutine;
	__u32 probe;
	__u32 flags; /* CALL_* */
};

static __always_inline __u32 probe_at(__u32 route)
{
	__u64 *probe = bpf_map_lookup_elem(&routes, &route);

	return probe ? *probe : 0;
}

static __always_inline struct probe_usage *usage_of(__u32 probe)
{
	__u32 index = bpf_get_smp_processor_id() * probe_slots + probe;

	return bpf_map_lookup_elem(&usage, &index);
}

/* Whether this program, and not one that it replaces or is replaced by, serves a probe. */
static __always_inline bool is_our_turn(const struct probe_plan *plan)
{
	return plan && READ_ONCE(plan->generation) == generation;
}

/* Counts a hit, for its cost, and returns the probe's plan if the probe is on. */
static __always_inline struct probe_plan *plan_hit(__u32 probe)
{
	struct probe_plan *plan = bpf_map_lookup_elem(&plans, &probe);
	struct probe_usage *used = usage_of(probe);

	if (!plan || !used)
		return NULL;
	used->hits++;
	return READ_ONCE(plan->flags) & PLAN_ACTIVE && is_our_turn(plan) ? plan : NULL;
}

static __always_inline bool collection_paused(void)
{
	struct control *control = control_get();

	return !control || control->paused;
}

static __always_inline void count_lost(struct probe_plan *plan, enum latency_counter cause)
{
	__sync_fetch_and_add(&plan->lost, 1);
	count(cause);
}

static __always_inline void count_unmatched(struct probe_plan *plan)
{
	__sync_fetch_and_add(&plan->unmatched, 1);
}

/* An end without a start is expected while starts are being left out. */
static __always_inline void count_lone_end(struct probe_plan *plan)
{
	if (plan->divisor <= 1 && !collection_paused())
		count_unmatched(plan);
}

/* Whether the divisor leaves this call out. It is then counted, but not timed. */
static __always_inline bool leave_untimed(struct probe_plan *plan, __u32 probe)
{
	__u32 divisor = plan->divisor;
	struct probe_usage *used;

	if (divisor <= 1)
		return false;
	if (plan->time_next) {
		plan->time_next = 0;
		return false;
	}
	used = usage_of(probe);
	if (!used || bpf_get_prandom_u32() % divisor == 0)
		return false;
	__sync_fetch_and_add(&used->untimed, 1);
	return true;
}

/* Whether a probe may take another stack in this second. */
static __always_inline bool stack_allowed(struct probe_plan *plan, __u64 now, __u32 most)
{
	__u16 second = now >> 30;

	if (plan->stack_second != second) {
		plan->stack_second = second;
		plan->stacks = 0;
	}
	if (plan->stacks >= most)
		return false;
	plan->stacks++;
	return true;
}

/* An address as a plain number, which the verifier lets a program pass on and store. */
static __always_inline __u64 plain_address(const void *pointer)
{
	__u64 address = (__u64)pointer;

	/* Negating it twice would do too, but Linux 6.17.0 to 6.17.2 refuse that. */
	asm volatile("%0 = be64 %0; %0 = be64 %0" : "+r"(address));
	return address;
}

static __always_inline bool is_interrupt(enum context context)
{
	return context == CONTEXT_SOFTIRQ || context == CONTEXT_HARDIRQ;
}

static __always_inline enum context context_of(const struct probe_plan *plan)
{
	if (plan->flags & PLAN_ANY_CONTEXT)
		return context_current();
	return plan->nesting == NEST_USER ? CONTEXT_USER : CONTEXT_KERNEL;
}

static __always_inline void labels_of_current(struct task_labels *labels, enum context context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (is_interrupt(context)) {
		labels_of_interrupt(labels, context);
		return;
	}
	labels_of_task(labels, task, context);
	labels->run = run_of_task(task);
}
