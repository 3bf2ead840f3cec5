/*
 * Samples stacks by a perf event or a tracepoint.
 *
 * Every firing is a sample until a CPU has had a burst of them. After that the firings are taken in
 * blocks, which grow until the rate is met, and one from each block, picked at random, stands for
 * all of it. So rare events are exact, and the total of a storm is nearly so.
 */
#include "bpf/common/overflow.bpf.h"
#include "bpf/common/samples.bpf.h"
#include "bpf/stacks/stack.bpf.h"
#include "include/bpf/event.h"

#define EXACT_BURST 1024
#define SAMPLES_PER_DOUBLING 256
#define MAX_DOUBLINGS 30
/* A block is abandoned after this many gaps, or a storm would hide the rare events after it. */
#define BLOCK_GAPS 16

struct event_settings settings;
/*
 * Two programs are attached during a reload. This is the RUNTIMES_SEEN of the only one that acts,
 * or the negative of that of the only one that does not. With 0 any does.
 */
__s32 turn;

struct cpu_state {
	__u64 paid_until_ns; /* Each sample moves this one gap on. It is ahead during a burst. */
	__u64 block_until_ns;
	__u32 block_size, left, pick;
	struct raw_sample sample;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} states SEC(".maps");

/* Returns how many firings this one stands for, or 0 if it is not to be sampled. */
static __always_inline __u32 thin(struct cpu_state *state, __u64 now)
{
	__u64 gap = settings.gap_ns;

	if (!state->left || now > state->block_until_ns) {
		__u64 ahead = state->paid_until_ns > now ? (state->paid_until_ns - now) / gap : 0;
		__u64 doublings =
			ahead < EXACT_BURST ? 0 : (ahead - EXACT_BURST) / SAMPLES_PER_DOUBLING + 1;

		state->block_size = 1U << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
		state->left = state->block_size;
		state->pick = bpf_get_prandom_u32() & (state->block_size - 1);
		state->block_until_ns = now + BLOCK_GAPS * gap;
	}
	if (--state->left != state->pick)
		return 0;
	state->paid_until_ns = (state->paid_until_ns > now ? state->paid_until_ns : now) + gap;
	return state->block_size;
}

static __always_inline bool is_followed(__u32 run)
{
	for (int i = 0; run && i < RUNS_MAX && settings.runs[i]; i++)
		if (settings.runs[i] == run)
			return true;
	return false;
}

static __always_inline bool is_our_turn(void)
{
	__s32 now = READ_ONCE(turn), ours = (__s32)RUNTIMES_SEEN;

	return now > 0 ? now == ours : now == 0 || -now != ours;
}

/* One firing stands for `events`. The user's stack is left out unless it is `user_saved`. */
static __always_inline void on_firing(void *ctx, __u64 events, enum context context,
				      bool user_saved)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 zero = 0, run = context < CONTEXT_SOFTIRQ ? run_of_task(task) : 0, flags = 0;
	struct cpu_state *state = bpf_map_lookup_elem(&states, &zero);
	__u64 now;

	count(EVENT_FIRINGS);
	if (!is_our_turn())
		return;
	if (!state || !(settings.everyone || is_followed(run)) || !task_in_scope(task))
		return;
	now = bpf_ktime_get_ns();
	state->sample.weight = events * thin(state, now);
	if (!state->sample.weight)
		return;
	if (context != CONTEXT_USER)
		flags |= STACK_KERNEL;
	if (context < CONTEXT_SOFTIRQ && user_saved)
		flags |= STACK_USER;
	sample_label(&state->sample.key, task, context, run);
	state->sample.key.stack = stack_capture(ctx, flags);
	sample_record(&state->sample);
	count_add(EVENT_COST_NS, bpf_ktime_get_ns() - now);
}

SEC("perf_event")
int on_overflow(void *ctx)
{
	struct bpf_perf_event_data_kern___perf *overflow = ctx;
	__u64 ip, sp;
	bool in_user = arch_glance(PEEK(overflow, regs), &ip, &sp);

	on_firing(ctx, BPF_CORE_READ(overflow, data, period),
		  in_user ? CONTEXT_USER : context_beneath(settings.in_nmi),
		  in_user || !settings.in_nmi ||
			  user_registers_are_saved(bpf_get_current_task_btf(), sp));
	return 0;
}

SEC("tracepoint")
int on_tracepoint(void *ctx)
{
	on_firing(ctx, 1, context_current(), true);
	return 1; /* With 0, the kernel would hide the event from perf as well. */
}
