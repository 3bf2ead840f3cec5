/* Notices processes that grow, and tells the daemon when to attach or detach the hook on pages. */
#pragma once

#include "bpf/processes/totals.bpf.h"
#include "include/arch.h"
#include "include/bpf/growth.h"
#include "include/bpf/memory.h"

/* Most new processes stay small and soon end. */
#define NEW_PROCESS_NS 3000000000ULL
#define SMALL_PROCESS_BYTES (64ULL << 20)

#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40

struct growth_watch watch;

/* By a process's start and pid together, so that none need be deleted. The daemon sizes it. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct growth_mark);
} growth_marks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* libbpf rounds it up to a page. */
} hook_requests SEC(".maps");

static __always_inline void ask_daemon(void)
{
	__u64 nothing = 0;

	if (!READ_ONCE(watch.asked) && !__sync_lock_test_and_set(&watch.asked, 1))
		bpf_ringbuf_output(&hook_requests, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

/* Looks at the size of the current process. */
__noinline int watch_growth(__u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf(), *leader = task->group_leader;
	struct mm_struct___totals *mm = (void *)PEEK(task, mm);
	__u64 key = leader->start_time ^ (__u64)task->tgid << 40, bytes, before;
	bool is_new = now - leader->start_time < NEW_PROCESS_NS;
	struct growth_mark *mark, first = { .risen_ns = now, .epoch_ns = now };

	if (!mm || task->flags & (PF_KTHREAD | PF_EXITING))
		return 0;
	bytes = (pages_of(mm, PAGES_ANON) + pages_of(mm, PAGES_SWAP) + pages_of(mm, PAGES_SHMEM))
		<< ARCH_PAGE_SHIFT;
	/* The scope comes last, since it takes the most reads that miss the processor's cache. */
	if ((is_new && bytes < SMALL_PROCESS_BYTES) || !task_in_scope(task))
		return 0;
	/* A new program has gained all that it has, but a forked process got it from its parent. */
	first.bytes = is_new && !(leader->flags & PF_FORKNOEXEC) ? 0 : bytes;
	mark = map_slot(&growth_marks, &key, &first);
	if (!mark)
		return 0;
	before = mark->bytes;
	if (!growth_watch_note(&watch, mark, bytes, now))
		return 0;
	if (!watch.sampling)
		ask_daemon();
	else if (!before) /* What it used up while it was small was growth after all. */
		__sync_fetch_and_add(&watch.credit,
				     SMALL_PROCESS_BYTES >> (ARCH_PAGE_SHIFT + PAGE_BLOCK_ORDER));
	return 0;
}

/* Counts a candidate against the credit, unless something is growing. */
static __always_inline void charge_candidate(__u64 now)
{
	watch_growth(now);
	if (now < watch.growing_until_ns)
		return;
	if (watch.credit > 0)
		__sync_fetch_and_add(&watch.credit, -1);
	else
		ask_daemon();
}

/* Stands in while the hook on pages is detached. A busy CPU's clock tick is such a timer. */
SEC("raw_tp/hrtimer_expire_entry")
int on_timer(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();

	count(MEMORY_TIMERS);
	if (PEEK(task, mm))
		watch_growth(bpf_ktime_get_ns());
	return 0;
}
