/*
 * Adds ended calls to their histograms, and reports single calls.
 *
 * The histograms are two tables with open addressing in plain arrays: one of series and one of
 * their buckets. A slot is claimed by compare-and-swap, so counting takes no lock, allocates
 * nothing and works in any context, and the daemon drains a side through a mapping.
 */
#pragma once

#include "bpf/latency/maps.bpf.h"
#include "include/bpf/buckets.h"

#define TABLE_TRIES 48
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* Finds or claims the slot that starts with `tag`. NULL if there is no room after a few tries. */
static __always_inline void *table_slot(void *table, const volatile struct table_size *size,
					__u32 side, bool coarse, __u64 tag, __u32 *ret_index,
					bool *ret_claimed)
{
	__u32 first = side * (size->fine + size->coarse) + (coarse ? size->fine : 0);
	__u32 count = coarse ? size->coarse : size->fine;
	__u64 position = tag * GOLDEN_RATIO;

#pragma nounroll
	for (int tries = 0; tries < TABLE_TRIES;
	     tries++, position = (position + 1) * GOLDEN_RATIO) {
		__u64 *slot, found;

		*ret_index = first + ((position >> 32) * count >> 32);
		slot = bpf_map_lookup_elem(table, ret_index);
		if (!slot)
			break;
		found = READ_ONCE(*slot);
		if (!found)
			found = __sync_val_compare_and_swap(slot, 0, tag);
		*ret_claimed = !found;
		if (!found || found == tag)
			return slot;
	}
	return NULL;
}

static __always_inline void cell_add(struct cell *cell, const struct call_measure *measure)
{
	__u64 duration = measure->duration_ns, most = READ_ONCE(cell->max_ns);

	__sync_fetch_and_add(&cell->count, 1);
	__sync_fetch_and_add(&cell->sum_ns, duration);
	if (measure->on_cpu_ns)
		__sync_fetch_and_add(&cell->on_cpu_ns, measure->on_cpu_ns);
	if (measure->run_queue_ns)
		__sync_fetch_and_add(&cell->run_queue_ns, measure->run_queue_ns);
	for (int tries = 0; tries < 4 && duration > most; tries++)
		most = __sync_val_compare_and_swap(&cell->max_ns, most, duration);
}

/* A series is known by a hash of its parts, so only its first call has to put them together. */
static __always_inline __u64 hash_of_call(__u32 probe, __u32 labels,
					  const struct call_values *values,
					  const struct call_measure *measure)
{
	__u64 hash = hash_add(probe | (__u32)error_of(measure) << 16, (__u64)measure->split << 32);

	hash = hash_words(hash, measure->during, sizeof(measure->during));
	if (!labels)
		return hash;
#pragma unroll
	for (int i = 0; i < VALUE_NUMBERS; i++)
		hash = hash_add(hash, values->number[i] & -(__u64)(labels >> i & 1));
	return labels & LABEL_TEXT_BIT ? hash_words(hash, values->text, VALUE_TEXT_SIZE) : hash;
}

/* A hash of what labels_of_current() would give, but for the thread's id. */
static __always_inline __u64 hash_of_current(enum context context)
{
	struct task_struct *task = bpf_get_current_task_btf(), *leader = task->group_leader;
	__u64 hash;

	if (is_interrupt(context))
		return hash_add(context, (__u64)bpf_get_smp_processor_id() << 32);
	hash = hash_add((__u64)task->tgid << 32 | task_uid(task), 0);
	hash = hash_add(hash, task_cgroup_id(task));
	hash = hash_add(hash, run_of_task(task));
	hash = hash_words(hash, task->comm, COMM_SIZE);
	return leader == task ? hash : hash_words(hash, leader->comm, COMM_SIZE);
}

/* The same for labels that were taken earlier. */
static __always_inline __u64 hash_of_labels(__u64 hash, const struct task_labels *task)
{
	const __u32 rest = __builtin_offsetof(struct task_labels, run);

	hash = hash_words(hash, task, __builtin_offsetof(struct task_labels, tid));
	return hash_words(hash, (const void *)task + rest, sizeof(*task) - rest);
}

/* What a call is to be counted under. */
struct tally {
	__u64 hash;
	__u32 probe, coarse, tid;
	__u64 index; /* Of its series. */
};

static __always_inline struct side_usage *side_usage_of(__u32 side)
{
	return bpf_map_lookup_elem(&side_usages, &side);
}

__noinline int series_fill(const struct tally *tally, const struct call_values *values,
			   const struct call_measure *measure, const struct call_origin *origin)
{
	struct side_usage *used;
	struct series *series;

	if (!tally || !values || !measure || !(used = side_usage_of(measure->side)) ||
	    !(series = bpf_map_lookup_elem(&series_table, &(__u32){ tally->index })))
		return 0;
	used->has_series = true;
	series->probe = tally->probe;
	series->error = error_of(measure);
	series->split = measure->split;
	__builtin_memcpy(series->during, measure->during, sizeof(series->during));
	series->values = *values;
	series->stack = origin && !tally->coarse ? origin->stack : 0;
	if (origin)
		series->task = origin->task;
	else
		labels_of_current(&series->task, measure->context);
	series->task.tid = tally->tid;
	return 0;
}

/* Returns whether there was room. */
__noinline int series_add(struct tally *tally, const struct call_values *values,
			  const struct call_measure *measure, const struct call_origin *origin)
{
	struct side_usage *used;
	struct cell *cell;
	__u32 index;
	bool claimed;

	if (!tally || !values || !measure ||
	    !table_slot(&series_table, &series_size, measure->side, tally->coarse, tally->hash | 1,
			&index, &claimed))
		return false;
	tally->index = index;
	if (claimed)
		series_fill(tally, values, measure, origin);
	cell = table_slot(&cell_table, &cells_size, measure->side, tally->coarse,
			  CELL_TAG(tally->index, bucket_of(measure->duration_ns)), &index,
			  &claimed);
	if (!cell)
		return false;
	cell_add(cell, measure);
	if (claimed && tally->tid && (used = side_usage_of(measure->side)))
		__sync_fetch_and_add(&used->thread_cells, 1);
	return true;
}

/* Counts a call of the current task or, if `origin` is not NULL, of another. Inside the gate. */
__noinline int tally_call(__u32 probe, const struct call_values *values,
			  const struct call_measure *measure, const struct call_origin *origin)
{
	struct probe_plan *plan = bpf_map_lookup_elem(&plans, &probe);
	struct tally tally = { .probe = probe };
	struct side_usage *used;
	__u64 what, who;

	if (!plan || !values || !measure)
		return 0;
	what = hash_of_call(probe, plan->labels, values, measure);
	if (origin) {
		who = hash_of_labels(plan->flags & PLAN_COUNT ? hash_add(0, origin->stack) : 0,
				     &origin->task);
		tally.tid = origin->task.tid;
	} else {
		who = hash_of_current(measure->context);
		tally.tid = is_interrupt(measure->context) ? 0 : (__u32)bpf_get_current_pid_tgid();
	}
	/* Telling threads apart may take only the room that the table has beyond its entries. */
	used = side_usage_of(measure->side);
	if (!used || used->thread_cells > cells_size.fine / 16)
		tally.tid = 0;
	tally.hash = hash_add(what * GOLDEN_RATIO, who + tally.tid);
	if (series_add(&tally, values, measure, origin))
		return 0;
	tally.hash = what;
	tally.coarse = true;
	tally.tid = 0;
	if (series_add(&tally, values, measure, origin))
		count(LATENCY_COARSE);
	else
		count_lost(plan, LATENCY_TABLE_FULL);
	return 0;
}

struct slowest_walk {
	__u32 first, least_at;
	__u64 least, second;
};

static long slowest_step(__u32 step, void *data)
{
	struct slowest_walk *walk = data;
	__u32 index = walk->first + 1 + step;
	__u64 *slot = bpf_map_lookup_elem(&slowest, &index), duration;

	if (!slot)
		return 1;
	duration = READ_ONCE(*slot);
	if (duration < walk->least) {
		walk->second = walk->least;
		walk->least = duration;
		walk->least_at = index;
	} else if (duration < walk->second) {
		walk->second = duration;
	}
	return 0;
}

/* Puts a duration in place of the least, and raises the threshold. */
__noinline int slowest_replace(__u32 first, __u64 duration)
{
	struct slowest_walk walk = { .first = first, .least = ~0ULL, .second = ~0ULL };
	__u64 *threshold = bpf_map_lookup_elem(&slowest, &first), *slot;

	bpf_loop(slowest_kept, slowest_step, &walk, 0);
	slot = bpf_map_lookup_elem(&slowest, &(__u32){ walk.least_at });
	if (threshold && slot) {
		*slot = duration;
		*threshold = duration < walk.second ? duration : walk.second;
	}
	return 0;
}

/*
 * Whether a call is among its probe's slowest so far, which it then joins. A race between CPUs
 * can only leave the threshold too low, so the daemon gets all of the slowest and picks them out.
 */
static __always_inline bool joins_slowest(__u32 probe, __u32 side, __u64 duration)
{
	__u32 first = (side * probe_slots + probe) * (slowest_kept + 1);
	__u64 *threshold = bpf_map_lookup_elem(&slowest, &first);

	if (!threshold || !slowest_kept || duration <= *threshold)
		return false;
	slowest_replace(first, duration);
	return true;
}

/* The daemon reads the ring at each drain, and is woken before that only to make room. */
static __always_inline void report_submit(void *report)
{
	bool crowded = bpf_ringbuf_query(&reports, BPF_RB_AVAIL_DATA) > ring_bytes / 4;

	bpf_ringbuf_submit(report, crowded ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

__noinline int report_duration(__u32 probe, __u32 serial, __u64 duration)
{
	struct duration_report *report = bpf_ringbuf_reserve(&reports, sizeof(*report), 0);

	if (!report) {
		count(LATENCY_RING_FULL);
		return 0;
	}
	*report = (struct duration_report){ REPORT_DURATION, probe, serial, duration };
	report_submit(report);
	return 0;
}

static __always_inline void report_fill(struct call_report *report, const struct open_call *call)
{
	report->type = REPORT_CALL;
	report->probe = call->probe;
	report->serial = call->serial;
	report->start_ns = call->start_ns;
	report->values = call->values;
}

/* `stack` is for a call of the current task; `origin`, if it is not NULL, has its own. */
__noinline int report_slow_call(const struct open_call *call, const struct call_measure *measure,
				const struct call_origin *origin, __u64 stack)
{
	struct call_report *report;

	if (!call || !measure)
		return 0;
	report = bpf_ringbuf_reserve(&reports, sizeof(*report), 0);
	if (!report) {
		count(LATENCY_RING_FULL);
		return 0;
	}
	report_fill(report, call);
	report->measure = *measure;
	if (origin) {
		report->origin = *origin;
	} else {
		labels_of_current(&report->origin.task, measure->context);
		report->origin.stack = stack;
		report->origin.tid = report->origin.task.pid ? bpf_get_current_pid_tgid() : 0;
	}
	report_submit(report);
	return 0;
}

/* Records a call that is not the current thread's, at its end. */
static __always_inline void record_foreign_call(const struct open_call *call,
						struct call_measure *measure,
						const struct call_origin *origin)
{
	struct gate *gate = gate_enter(&measure->side);

	if (!gate)
		return;
	__builtin_memcpy(measure->during, origin->during, sizeof(measure->during));
	tally_call(call->probe, &call->values, measure, origin);
	if (joins_slowest(call->probe, measure->side, measure->duration_ns))
		report_slow_call(call, measure, origin, 0);
	gate_leave(gate);
}
