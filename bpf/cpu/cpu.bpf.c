/* The CPU sampler: runs in each CPU's timer interrupt, or in the NMI of its cycle counter. */
#include "bpf/common/overflow.bpf.h"
#include "bpf/common/samples.bpf.h"
#include "bpf/stacks/defer.bpf.h"
#include "include/bpf/cpu.h"

/* All CPUs share `run_sampled_ns`, so it is written only this often. */
#define RUN_NOTE_GAP_NS 10000000

struct cpu_settings settings;
struct cpu_activity activity;
__u64 run_sampled_ns; /* About when a task of any run was last sampled. */

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} states SEC(".maps");

/* The time of each sample that ends an idle spell. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} idle_ends SEC(".maps");

static __always_inline struct cpu_state *cpu_state(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&states, &zero);
}

/* What one sample is, apart from its stack. */
struct tick {
	__u64 ip, sp;
	__u32 context;
	bool cycles;
	__u32 dropped, late; /* Periods since the last sample that gave none. */
};

/*
 * The kernel drops a sample that interrupts another BPF program or a map operation, and stops a
 * throttled timer, without counting either. Both show as a gap between two expiries. A timer that
 * fires late, as when the hypervisor took the CPU, skips periods too.
 */
static __always_inline void note_gap(struct cpu_state *state, struct tick *tick, __u64 expiry,
				     __u64 period, __u64 now)
{
	if (!period)
		return;
	/* A timer that was started afresh keeps to other times. */
	if (state->period == period && expiry > state->next_expiry &&
	    (expiry - state->next_expiry) % period == 0)
		tick->dropped = (expiry - state->next_expiry) / period;
	if (now > expiry)
		tick->late = (now - expiry) / period;
	state->next_expiry = expiry + (tick->late + 1) * period;
	state->period = period;
}

/* Returns the sample's weight. */
static __always_inline __u64 read_tick(void *ctx, struct cpu_state *state, struct tick *tick,
				       __u64 now)
{
	struct bpf_perf_event_data_kern___perf *kernel = ctx;
	struct perf_event___perf *event = PEEK(kernel, event);
	__u64 period;

	tick->context = arch_glance(PEEK(kernel, regs), &tick->ip, &tick->sp) ? CONTEXT_USER
									      : context_beneath(1);
	tick->cycles = settings.cycles;
	if (tick->cycles)
		return BPF_CORE_READ(kernel, data, period);
	/* The sample's own period is the timer's first, however it was changed since. */
	period = PEEK(event, hw.sample_period);
	note_gap(state, tick, PEEK(event, hw.hrtimer._softexpires), period, now);
	return period;
}

/* Keeps `kept_hz` of every `event_hz` samples, evenly. Returns the new weight, or 0. */
static __always_inline __u64 thin(struct cpu_state *state, __u64 weight)
{
	__u32 event_hz = settings.event_hz, kept_hz = settings.kept_hz;

	if (kept_hz >= event_hz)
		return weight;
	state->credit += kept_hz;
	if (!kept_hz || state->credit < event_hz)
		return 0;
	state->credit %= event_hz;
	return weight * event_hz / kept_hz;
}

/* A precise counter names the instruction, but the stack is of the interrupt a little later. */
static __always_inline void use_precise_ip(struct capture *capture, __u64 ip)
{
	struct stack_record *record = &capture->record;

	if (record->kernel_words) {
		if (arch_is_kernel_address(ip))
			record->word[0] = ip;
	} else if (record->words && mapping_find(capture, ip) &&
		   capture->mapping.code == record->word[0]) {
		record->word[1] = ip - capture->mapping.bias;
	}
}

static __always_inline __u64 sample_stack(void *ctx, struct task_struct *task,
					  const struct tick *tick)
{
	struct capture *capture = capture_take(CAPTURE_SAMPLER_SLOT);

	if (!capture)
		return STACK_ID_LOST;
	capture_open(capture, task, tick->context < CONTEXT_SOFTIRQ ? STACK_USER : 0);
	if (tick->context != CONTEXT_USER)
		capture_kernel(capture, ctx);
	if (capture_wants_user(capture, task)) {
		if (!tick->cycles || tick->context == CONTEXT_USER ||
		    user_registers_are_saved(task, tick->sp))
			walk_current(capture, task_in_exec(task));
		else
			capture->record.end = STACK_NO_REGISTERS;
	}
	if (tick->cycles)
		use_precise_ip(capture, tick->ip);
	return capture_end_or_defer(capture);
}

/* False if the tick gives no sample. */
static __always_inline bool take_sample(void *ctx, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *state = cpu_state();
	struct control *control = control_get();
	struct tick tick = { 0 };
	__u32 run;

	if (!state || !control)
		return false;
	state->sample.weight = read_tick(ctx, state, &tick, now);
	if (!task->pid && tick.context < CONTEXT_SOFTIRQ)
		return false; /* Idle. */
	if (tick.cycles)
		state->busy_cycles += state->sample.weight;
	if (control->paused || !task_in_scope(task))
		return false;
	if (tick.dropped)
		count_add(CPU_DROPPED, tick.dropped);
	if (tick.late)
		count_add(CPU_LATE, tick.late);
	run = tick.context < CONTEXT_SOFTIRQ ? run_of_task(task) : 0;
	if (!run)
		state->sample.weight = thin(state, state->sample.weight);
	else if (now > run_sampled_ns + RUN_NOTE_GAP_NS)
		run_sampled_ns = now;
	if (!state->sample.weight)
		return false;
	if (cpu_activity_note(&activity, now, state->period))
		bpf_ringbuf_output(&idle_ends, &now, sizeof(now), 0);
	sample_label(&state->sample.key, task, tick.context, run);
	state->sample.key.stack = sample_stack(ctx, task, &tick);
	state->sample.key.extra = tick.cycles ? bpf_get_smp_processor_id() + 1 : 0;
	sample_record(&state->sample);
	return true;
}

SEC("perf_event")
int on_sample(void *ctx)
{
	__u64 now = bpf_ktime_get_ns();
	bool taken = take_sample(ctx, now);
	__u64 cost = bpf_ktime_get_ns() - now;

	count_add(CPU_COST_NS, cost);
	if (taken)
		count_add(CPU_TAKEN_COST_NS, cost);
	return 0;
}
