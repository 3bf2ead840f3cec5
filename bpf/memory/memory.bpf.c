/*
 * Samples the pages that processes are given, with their stacks, and follows each until it is
 * freed.
 *
 * One fixed page in each block of 64 is a candidate. For the other 63 the hook does a few
 * instructions of arithmetic and touches no map. Since the choice is fixed, a sampled page comes
 * here again when it is reused, so no hook on freeing is needed. Even the call costs too much on a
 * busy machine, so there the hook is attached only while something grows: see growth.bpf.h.
 */
#include "bpf/memory/growth.bpf.h"
#include "bpf/memory/pages.bpf.h"
#include "bpf/stacks/stack.bpf.h"

#define NS_PER_SEC 1000000000ULL

/* After a burst, the period doubles every so many samples, until the rates below are met. */
#define BURST 2048
#define SAMPLES_PER_DOUBLING 512
#define MAX_DOUBLINGS 12
/* From this period (16 MB) on, 16 times those rates are allowed, to keep samples useful. */
#define COARSE_DOUBLINGS 6
#define PROCESS_GAP_NS (NS_PER_SEC / 50)
#define CPU_GAP_NS (NS_PER_SEC / 100)
/* New processes have a rate of their own, so that a build does not use up that of services. */
#define NEW_PROCESSES_GAP_NS (NS_PER_SEC / 20)
/* Until a new process has grown, each sample counts as several. */
#define SMALL_PROCESS_FAULTS (SMALL_PROCESS_BYTES >> ARCH_PAGE_SHIFT)
#define SMALL_PROCESS_PRICE 4

#define GFP_MOVABLE 0x8
#define GFP_WRITE 0x1000
#define GFP_NORETRY 0x10000
#define GFP_NOMEMALLOC 0x80000

/* Each sample moves a `paid_until_ns` one gap on, so it is ahead of the clock during a burst. */
struct cpu_state {
	__u64 paid_until_ns, new_paid_until_ns, small_paid_until_ns;
	__u32 phase;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} states SEC(".maps");

/* A process that has been sampled. */
struct owner {
	__u64 paid_until_ns;
	__u64 sets; /* SET_BIT() of each set that has had a sample of it. Its exit reads no others.
		     */
};

/* Takes the index of a set, or a block, which has the same low bits: there are 64 sets or more. */
#define SET_BIT(index) (1ULL << ((index)&63))

/* The daemon sizes it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct owner);
} owners SEC(".maps");

static __always_inline __u64 larger(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

static __always_inline __u64 doublings_for(__u64 paid_until_ns, __u64 gap_ns, __u64 now)
{
	__u64 ahead = (larger(paid_until_ns, now) - now) / gap_ns;

	return ahead < BURST ? 0 : (ahead - BURST) / SAMPLES_PER_DOUBLING + 1;
}

static __always_inline void pay(__u64 *paid_until_ns, __u64 gap_ns, __u64 doublings, __u64 now)
{
	*paid_until_ns =
		larger(*paid_until_ns, now) + (doublings < COARSE_DOUBLINGS ? gap_ns : gap_ns / 16);
}

/* In doublings, with the governor's. No sample stands for less than its own allocation. */
static __always_inline __u64 period_of(__u64 doublings, __u32 order)
{
	doublings += settings.doublings;
	return larger(doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS, order);
}

/* What is skipped at one period is skipped at every longer one. */
static __always_inline bool is_skipped(__u32 phase, __u64 doublings, __u32 order)
{
	return (__u64)phase << (doublings - order) >> 32;
}

/* Only saves work: a page of a file that gets past this is dropped when it is first checked. */
static __always_inline bool may_be_process_memory(__u32 gfp)
{
	bool read_ahead = (gfp & (GFP_NORETRY | GFP_NOMEMALLOC)) == GFP_NORETRY;

	return gfp & GFP_MOVABLE && !(gfp & GFP_WRITE) && !read_ahead;
}

/* Ends the sample of a page that is being reused. Returns how many slots of its set are taken. */
__noinline int forget_page(__u32 block)
{
	__u32 index = block & (settings.sets - 1);
	struct page_set *set = bpf_map_lookup_elem(&page_sets, &index);
	int taken = 0;

	for (int way = 0; set && way < PAGE_WAYS; way++) {
		__u64 slot = READ_ONCE(set->slot[way]);

		if (PAGE_SLOT_BLOCK(slot) == block && PAGE_SLOT_STATE(slot) == PAGE_HELD)
			mark_gone(&set->slot[way], slot);
		taken += slot != 0;
	}
	return taken;
}

/* The number of a slot that is now PAGE_FILLING, or -1. */
__noinline int take_slot(__u32 block)
{
	__u32 index = block & (settings.sets - 1);
	struct page_set *set = bpf_map_lookup_elem(&page_sets, &index);

	for (int way = 0; set && way < PAGE_WAYS; way++)
		if (!READ_ONCE(set->slot[way]) &&
		    !__sync_val_compare_and_swap(&set->slot[way], 0, PAGE_FILLING))
			return index * PAGE_WAYS + way;
	return -1;
}

/*
 * Decides whether to sample a candidate that stands for 2 to the power `order` blocks, and returns
 * that power for its sample, or -1. The period is at least 2 to the power `least` blocks.
 */
__noinline int choose(__u32 block, __u32 order, __u32 least, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 zero = 0, pid = task->tgid;
	struct cpu_state *state = bpf_map_lookup_elem(&states, &zero);
	bool is_new = now - task->group_leader->start_time < NEW_PROCESS_NS;
	bool is_small = is_new && !order &&
			((struct task_struct___totals *)task)->min_flt < SMALL_PROCESS_FAULTS;
	__u64 gap_ns = is_new ? NEW_PROCESSES_GAP_NS : CPU_GAP_NS, *cpu, doublings;
	struct owner *owner, first = {};

	if (!state)
		return -1;
	cpu = is_new ? &state->new_paid_until_ns : &state->paid_until_ns;
	if (is_small)
		cpu = &state->small_paid_until_ns;
	/* Steps of the golden ratio spread the samples more evenly than chance, and fit no loop. */
	state->phase += 0x9e3779b9;
	/* Under load the CPU's period turns most candidates down, which saves finding the owner. */
	least = larger(doublings_for(*cpu, gap_ns, now), least);
	if (is_skipped(state->phase, period_of(least, order), order))
		return -1;
	owner = bpf_map_lookup_elem(&owners, &pid);
	if (owner)
		least = larger(doublings_for(owner->paid_until_ns, PROCESS_GAP_NS, now), least);
	doublings = period_of(least, order);
	if (is_skipped(state->phase, doublings, order))
		return -1;
	if (!owner)
		owner = map_slot(&owners, &pid, &first);
	if (!owner) {
		count(MEMORY_TOO_MANY_PROCESSES);
		return -1;
	}
	pay(cpu, is_small ? SMALL_PROCESS_PRICE * gap_ns : gap_ns, doublings, now);
	pay(&owner->paid_until_ns, PROCESS_GAP_NS, doublings, now);
	__sync_fetch_and_or(&owner->sets, SET_BIT(block));
	return doublings;
}

/* `page` is the candidate among the 2 to the power `order` pages from `head` on. */
__noinline int on_candidate(__u64 page, __u64 head, __u32 order, __u32 gfp)
{
	__u32 block = page / PAGE_STRUCT_SIZE >> PAGE_BLOCK_ORDER, number;
	struct task_struct *task = bpf_get_current_task_btf();
	struct control *control = control_get();
	int taken = forget_page(block), doublings;
	struct page_sample *sample;
	__u64 now, *slot;

	count(MEMORY_CANDIDATES);
	if (!watch.sampling || !task_in_scope(task))
		return 0;
	now = bpf_ktime_get_ns();
	charge_candidate(now);
	if (!may_be_process_memory(gfp) || task->flags & (PF_KTHREAD | PF_EXITING) || !control ||
	    control->paused)
		return 0;
	/* A set that is filling up takes fewer and heavier samples, so none are lost. */
	doublings = choose(block, larger(order, PAGE_BLOCK_ORDER) - PAGE_BLOCK_ORDER,
			   larger(taken, PAGE_WAYS / 2) - PAGE_WAYS / 2, now);
	if (doublings < 0)
		return 0;
	number = take_slot(block);
	sample = bpf_map_lookup_elem(&page_samples, &number);
	slot = slot_at(number);
	count(MEMORY_TAKEN);
	if (!sample || !slot) {
		count(MEMORY_TABLE_FULL);
		return 0;
	}
	labels_of_task(&sample->labels, task, CONTEXT_USER);
	sample->labels.run = run_of_task(task);
	sample->bytes = 1ULL << (ARCH_PAGE_SHIFT + PAGE_BLOCK_ORDER + doublings);
	sample->page = page;
	sample->head = head;
	sample->taken_ns = now;
	sample->type = PAGE_UNSEEN;
	sample->stack = stack_capture(NULL, STACK_USER);
	__sync_lock_test_and_set(slot, PAGE_SLOT(block, task->tgid, PAGE_HELD));
	count_add(MEMORY_COST_NS, bpf_ktime_get_ns() - now);
	return 0;
}

/* A raw tracepoint, because it gives the page as a number. */
SEC("raw_tp/mm_page_alloc")
int on_page_alloc(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 head = ctx->args[0], size = PAGE_STRUCT_SIZE;
	__u64 number = size == 64 ? head >> 6 : head / size; /* The verifier removes one of them. */
	__u64 chosen =
		(number >> PAGE_BLOCK_ORDER) * 0x9e3779b97f4a7c15ULL >> (64 - PAGE_BLOCK_ORDER);
	__u64 distance = (number & ((1 << PAGE_BLOCK_ORDER) - 1)) ^ chosen;
	__u32 order = ctx->args[1];

	if (distance >> order || !head)
		return 0;
	return on_candidate(head + distance * size, head, order, ctx->args[2]);
}

struct pass {
	__u64 now;
	__u64 sets;   /* As in `struct owner`. */
	__u32 ending; /* A process, or 0 for a pass over all. */
	bool has_memory;
};

__noinline int pass_set(__u32 index, struct pass *pass)
{
	struct page_set *set = bpf_map_lookup_elem(&page_sets, &index);

	for (int way = 0; set && pass && way < PAGE_WAYS; way++) {
		__u64 slot = READ_ONCE(set->slot[way]);

		if (!slot || (pass->ending && PAGE_SLOT_PID(slot) != pass->ending))
			continue;
		if (pass->has_memory)
			check_slot(index * PAGE_WAYS + way, pass->now);
		slot = READ_ONCE(set->slot[way]);
		if (pass->ending && PAGE_SLOT_PID(slot) == pass->ending &&
		    PAGE_SLOT_STATE(slot) != PAGE_GONE)
			__sync_val_compare_and_swap(&set->slot[way], slot,
						    PAGE_SLOT_WITH(slot, PAGE_ENDED));
	}
	return 0;
}

static long pass_next(__u64 index, struct pass *pass)
{
	if (pass->sets & SET_BIT(index))
		pass_set(index, pass);
	return 0;
}

/* The daemon runs this before it reads the table, and before it detaches the hook. */
SEC("syscall")
int check_pages(void *ctx)
{
	struct pass pass = { .now = bpf_ktime_get_ns(), .sets = ~0ULL, .has_memory = true };

	if (!watch.sampling)
		pass.now += SETTING_UP_NS; /* No page may be left for a later check. */
	bpf_loop(settings.sets, pass_next, &pass, 0);
	return 0;
}

/* Notes what a process holds at its end. The first of the two hooks below to get here does it. */
static __always_inline int end_process(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pass pass = { .ending = task->tgid, .has_memory = task->mm != NULL };
	struct owner *owner;
	__u64 began_ns;

	if (signal_of(task)->live.counter)
		return 0;
	/* Unlike a deletion, this takes no lock, and most processes have no sample. */
	owner = bpf_map_lookup_elem(&owners, &pass.ending);
	if (!owner)
		return 0;
	pass.sets = owner->sets;
	if (bpf_map_delete_elem(&owners, &pass.ending))
		return 0;
	if (!pass.has_memory)
		count(MEMORY_UNCHECKED_EXITS);
	began_ns = bpf_ktime_get_ns();
	pass.now = began_ns + SETTING_UP_NS; /* None of its pages is still being set up. */
	bpf_loop(settings.sets, pass_next, &pass, 0);
	count_add(MEMORY_COST_NS, bpf_ktime_get_ns() - began_ns);
	return 0;
}

/* Before Linux 6.16 the tracepoint fires only after the memory has been freed. */
SEC("kprobe/exit_mm_release")
int on_exit_mm(void *ctx)
{
	return end_process();
}

SEC("raw_tp/sched_process_exit")
int on_process_exit(void *ctx)
{
	return end_process();
}
