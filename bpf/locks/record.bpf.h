/*
 * Records a lock wait that has ended. The tallies belong to a CPU and rows are claimed by
 * compare-and-swap, so nothing here takes a lock except stack_capture(), for sleeping locks alone.
 *
 * Describing a wait takes microseconds and may take a row. When a CPU has spent more than its share
 * of time on that, or rows go faster than the interval passes, only one wait in `weight` is
 * described. The weight doubles with each step over the budget, and is less for longer waits.
 */
#pragma once

#include "bpf/common/context.bpf.h"
#include "bpf/locks/task_storage.bpf.h"
#include "bpf/stacks/stack.bpf.h"

#define MS 1000000ULL
#define TIME_SHARE 5000		    /* Describing may take 1/5000 of a CPU, */
#define TIME_CREDIT_NS (50000 * MS) /* saved up over this long. */
#define TIME_STEP_NS (250 * MS)
#define SHORT_WAIT_NS 2048 /* A wait's chance goes by its length plus this. */
#define NOTABLE_WAIT_NS 50000
#define MAX_LEVEL 22
#define TALLY_PROBES 4
#define ROW_PROBES 32

const volatile __u32 cpu_count, tally_slots /* A power of two. */, row_count;

/* The daemon writes these. */
__u64 interval_ms;
__u32 divisor = 1;
struct lock_usage usage[2];

/* By side, CPU and slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct lock_tally);
} lock_tallies SEC(".maps");

/* By side and slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct lock_row);
} lock_rows SEC(".maps");

/* One for each CPU. The kernel never runs a program inside itself, so it needs no atomics. */
struct recorder {
	/* The wait to record. */
	__u64 address, ns, end_ns;
	__u32 type;
	__u32 waits; /* How many it stands for: more than one only under the governor. */
	struct lock_owner owner;

	__u32 side;
	__u64 paid_until_ns; /* When the time spent on describing will have been earned. */
	struct lock_wait wait;
};

static __always_inline struct lock_tally *tally_at(__u32 side, __u32 slot)
{
	__u32 index =
		(side * cpu_count + bpf_get_smp_processor_id()) * (tally_slots + LOCK_TYPE_COUNT) +
		slot;

	return bpf_map_lookup_elem(&lock_tallies, &index);
}

/* The lock's own tally, or a free one that it could have, or NULL. */
static __always_inline struct lock_tally *tally_find(__u32 side, __u64 key, bool *ret_first_choice)
{
	__u32 slot = hash_add(0, key) >> 40;

#pragma unroll
	for (__u32 i = 0; i < TALLY_PROBES; i++) {
		struct lock_tally *tally = tally_at(side, (slot + i) & (tally_slots - 1));

		*ret_first_choice = i == 0;
		if (!tally || !tally->key || tally->key == key)
			return tally;
	}
	return NULL;
}

static __always_inline __u64 time_level(const struct recorder *recorder)
{
	__u64 allowed = recorder->end_ns + TIME_CREDIT_NS;

	if (recorder->paid_until_ns <= allowed)
		return 0;
	return (recorder->paid_until_ns - allowed) / TIME_STEP_NS;
}

/* A quarter of the rows may go at once, and two fifths more over the interval. */
static __always_inline __u64 room_level(const struct recorder *recorder)
{
	const struct lock_usage *used = &usage[recorder->side & 1];
	__u64 rows = used->rows, allowed = row_count / 4, elapsed_ms;

	if (rows <= allowed)
		return 0;
	elapsed_ms = (recorder->end_ns - used->since_ns) / MS;
	allowed += (elapsed_ms < interval_ms ? elapsed_ms : interval_ms) * row_count * 2 /
		   (5 * interval_ms);
	return rows > allowed ? (rows - allowed) * 96 / row_count : 0;
}

/* How many waits this one is to be described for; 0 to pass it over. */
static __noinline __u32 draw_weight(const struct recorder *recorder)
{
	__u64 level = time_level(recorder), room = room_level(recorder);
	__u32 weight;

	if (room > level)
		level = room;
	if (!level)
		return 1;
	weight = ((__u64)SHORT_WAIT_NS << (level < MAX_LEVEL ? level : MAX_LEVEL)) /
		 (recorder->ns + SHORT_WAIT_NS);
	if (weight <= 1)
		return 1;
	return bpf_get_prandom_u32() % weight ? 0 : weight;
}

static __always_inline void describe_waiter(void *ctx, struct lock_wait *wait, bool spinning)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum context context = spinning ? context_current() : CONTEXT_KERNEL;

	if (context == CONTEXT_KERNEL)
		labels_of_task(&wait->task, task, context);
	else
		labels_of_interrupt(&wait->task, context);
	if (!spinning) {
		wait->task.run = run_of_task(task);
		call_mark_of(task, &wait->mark);
		wait->stack = stack_capture(ctx, STACK_KERNEL | STACK_USER);
		return;
	}
	if (context == CONTEXT_KERNEL) {
		run_lockless(&wait->task.run);
		call_mark_lockless(&wait->mark);
	}
	/* The first two frames are always this program and the tracepoint's. */
	bpf_get_stack(ctx, wait->frames, sizeof(wait->frames), 2);
}

static __always_inline struct lock_row *row_claim(const struct recorder *recorder)
{
	struct lock_usage *used = &usage[recorder->side & 1];
	__u64 hash = hash_struct(&recorder->wait, sizeof(recorder->wait));

	for (__u32 i = 0; i < ROW_PROBES; i++) {
		__u32 index = recorder->side * row_count + ((hash >> 32) + i) % row_count;
		struct lock_row *row = bpf_map_lookup_elem(&lock_rows, &index);
		__u64 found;

		if (!row)
			return NULL;
		found = READ_ONCE(row->hash) ?: __sync_val_compare_and_swap(&row->hash, 0, hash);
		if (found == hash)
			return row;
		if (found)
			continue;
		bpf_probe_read_kernel(&row->wait, sizeof(row->wait), &recorder->wait);
		if (!used->since_ns)
			used->since_ns = recorder->end_ns;
		__sync_fetch_and_add(&used->rows, 1);
		return row;
	}
	return NULL;
}

/* Global, so that the verifier walks it once. */
__noinline int row_add(struct recorder *recorder, __u64 seen, __u64 extra)
{
	struct lock_row *row = recorder ? row_claim(recorder) : NULL;
	__u64 ns, longest, bucket;

	if (!row) {
		count(LOCK_ROWS_FULL);
		return 0;
	}
	ns = recorder->ns;
	seen *= recorder->waits;
	extra *= recorder->waits;
	__sync_fetch_and_add(&row->count, seen);
	__sync_fetch_and_add(&row->ns, seen * ns);
	__sync_fetch_and_add(&row->extra_count, extra);
	__sync_fetch_and_add(&row->extra_ns, extra * ns);
	bucket = lock_bucket_of(ns);
	barrier_var(bucket);
	if (bucket < LOCK_BUCKETS)
		__sync_fetch_and_add(&row->buckets[bucket], seen + extra);
	/* Should this lose a race, the tally still has the true maximum. */
	longest = row->max_ns;
	if (ns > longest)
		__sync_val_compare_and_swap(&row->max_ns, longest, ns);
	return 0;
}

enum tally_state {
	TALLY_SHARED, /* With all other locks of the type. */
	TALLY_OWN,
	TALLY_NEW, /* Its own from this wait on. */
};

__noinline int rows_add(struct recorder *recorder, enum tally_state state, __u32 weight)
{
	struct lock_wait *wait;

	if (!recorder)
		return 0;
	wait = &recorder->wait;
	wait->address = recorder->address;
	wait->type = recorder->type;
	wait->owner = recorder->owner;
	locate_lock(recorder->address, recorder->type, &wait->location);
	if (state != TALLY_SHARED) {
		wait->tallied = true;
		row_add(recorder, 1, state == TALLY_OWN ? weight - 1 : 0);
		/* The waits that a new tally's first one stands for went to the shared tally. */
		if (state == TALLY_OWN || weight == 1)
			return 0;
	}
	wait->tallied = false;
	if (wait->location.kind == IN_SLAB || wait->location.kind == IN_PAGE)
		wait->address = 0;
	return row_add(recorder, state == TALLY_SHARED, weight - 1);
}

/* Adds the wait to a tally. Returns its weight, shifted left by 2, and its `enum tally_state`. */
__noinline int tally_add(struct recorder *recorder)
{
	enum tally_state state = TALLY_OWN;
	struct lock_tally *tally;
	bool first_choice;
	__u32 weight;
	__u64 key;

	if (!recorder)
		return 0;
	key = lock_key(recorder->address, recorder->type);
	tally = tally_find(recorder->side, key, &first_choice);
	weight = draw_weight(recorder);
	if (!tally || !tally->key) {
		/* Some room is kept for the locks that prove busy or slow. */
		if (tally && weight &&
		    (first_choice || weight > 1 || recorder->ns >= NOTABLE_WAIT_NS ||
		     usage[recorder->side & 1].rows < tally_slots / 2)) {
			state = TALLY_NEW;
		} else {
			state = TALLY_SHARED;
			key = lock_key(0, recorder->type);
			tally = tally_at(recorder->side, tally_slots + recorder->type);
		}
		if (!tally)
			return 0;
		tally->key = key;
	}
	tally->count += recorder->waits;
	tally->ns += recorder->waits * recorder->ns;
	if (recorder->ns > tally->max_ns)
		tally->max_ns = recorder->ns;
	return weight << 2 | state;
}

static __always_inline void charge_description(struct recorder *recorder)
{
	__u64 spent = bpf_ktime_get_ns() - recorder->end_ns;

	/* A longer time went to an interrupt or to the hypervisor. */
	if (spent > MS / 4)
		spent = MS / 4;
	if (recorder->paid_until_ns < recorder->end_ns)
		recorder->paid_until_ns = recorder->end_ns;
	recorder->paid_until_ns += spent * TIME_SHARE * divisor;
	count_add(LOCK_COST_NS, spent);
}

static __always_inline void record_wait(void *ctx, struct recorder *recorder, bool spinning)
{
	struct gate *gate = gate_enter(&recorder->side);
	__u32 drawn;

	if (!gate)
		return;
	drawn = tally_add(recorder);
	if (drawn >> 2) {
		__builtin_memset(&recorder->wait, 0, sizeof(recorder->wait));
		describe_waiter(ctx, &recorder->wait, spinning);
		/* Rows are few, so threads are told apart only while there is plenty of room. */
		if (usage[recorder->side & 1].rows > row_count / 8)
			recorder->wait.task.tid = 0;
		rows_add(recorder, drawn & 3, drawn >> 2);
		charge_description(recorder);
	}
	gate_leave(gate);
}
