/*
 * Counts samples by labels and stack; daemon/collect/sample_table.h reads them.
 *
 * Most stacks of a large program are new, and adding to a hash map misses the cache a dozen times.
 * So rows are appended to an array, and an index remembers where the latest of each key is. A key
 * that the index forgets only gets a second row.
 */
#pragma once

#include "bpf/common/calls.bpf.h"
#include "bpf/stacks/files.bpf.h"
#include "include/bpf/samples.h"

#define ROW_NUMBER_MASK 0xffffffULL

struct sample_table_state sample_table;

/* The daemon sizes these three. The rows are by side and number. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample_row);
} sample_rows SEC(".maps");

/* A key's hash, with a row's number in its low bits. An entry may be stale. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} sample_index SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} sample_spills SEC(".maps");

static __always_inline struct sample_row *row_at(__u32 side, __u64 number)
{
	__u32 index = side * sample_table.row_count + number;

	return number < sample_table.row_count ? bpf_map_lookup_elem(&sample_rows, &index) : NULL;
}

/* Finds or adds a key's row. NULL if there is no room. */
static __always_inline struct sample_row *row_of(__u32 side, const struct sample_key *key)
{
	__u64 hash = hash_struct(key, sizeof(*key)), *latest, number;
	__u32 slot = (__u32)hash % (2 * sample_table.row_count);
	struct sample_row *row;

	latest = bpf_map_lookup_elem(&sample_index, &slot);
	if (!latest)
		return NULL;
	row = row_at(side, READ_ONCE(*latest) ^ (hash & ~ROW_NUMBER_MASK));
	if (row && READ_ONCE(row->hash) == hash)
		return row;
	number = __sync_fetch_and_add(&sample_table.rows_taken[side & 1], 1);
	row = row_at(side, number);
	if (row) {
		row->key = *key;
		row->hash = hash;
		*latest = (hash & ~ROW_NUMBER_MASK) | number;
	}
	return row;
}

/* Sets a key's labels and mark. `run` is the task's, or 0. */
static __always_inline void sample_label(struct sample_key *key, struct task_struct *task,
					 enum context context, __u32 run)
{
	if (context >= CONTEXT_SOFTIRQ) {
		labels_of_interrupt(&key->labels, context);
		__builtin_memset(&key->mark, 0, sizeof(key->mark));
		return;
	}
	labels_of_task(&key->labels, task, context);
	key->labels.run = run;
	call_mark_of(task, &key->mark);
}

/* Counts a sample, or leaves that to the daemon if the rows are full. */
__noinline int sample_record(struct raw_sample *sample)
{
	struct sample_row *row;
	struct gate *gate;
	__u32 side = 0;
	__u64 wake;

	if (!sample)
		return 0;
	gate = gate_enter(&side);
	if (!gate)
		return 0;
	count(SAMPLES_TAKEN);
	row = row_of(side, &sample->key);
	if (row) {
		__sync_fetch_and_add(&row->sums.count, 1);
		__sync_fetch_and_add(&row->sums.weight, sample->weight);
	} else {
		sample->side = side;
		wake = bpf_ringbuf_query(&sample_spills, BPF_RB_AVAIL_DATA) >=
				       sample_table.wake_bytes
			       ? BPF_RB_FORCE_WAKEUP
			       : BPF_RB_NO_WAKEUP;
		if (bpf_ringbuf_output(&sample_spills, sample, sizeof(*sample), wake))
			count(SAMPLES_MAP_FULL);
	}
	gate_leave(gate);
	return 0;
}
