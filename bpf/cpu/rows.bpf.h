/*
 * Where samples are counted. Most stacks of a large program are new, and adding to a hash map
 * misses the cache a dozen times. So rows are appended to an array, and an index remembers where
 * the latest of each key is. A key that the index forgets only gets a second row.
 */
#pragma once

#include "bpf/stacks/files.bpf.h"
#include "include/bpf/cpu.h"

#define ROW_NUMBER_MASK 0xffffffULL

const volatile __u32 row_count, index_count;

/* By side. It goes past `row_count` when the rows are full. The daemon resets it. */
__u64 rows_taken[2];

/* The daemon sizes these two. By side and number. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_row);
} cpu_rows SEC(".maps");

/* A key's hash, with a row's number in its low bits. An entry may be stale. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} cpu_index SEC(".maps");

static __always_inline struct cpu_row *row_at(__u32 side, __u32 number)
{
	__u32 index = side * row_count + number;

	return bpf_map_lookup_elem(&cpu_rows, &index);
}

/* Finds or adds a key's row. NULL if there is no room. */
static __always_inline struct cpu_row *row_of(__u32 side, const struct cpu_key *key)
{
	__u64 hash = hash_struct(key, sizeof(*key)), *latest, number;
	__u32 place = (__u32)hash % index_count;
	struct cpu_row *row;

	latest = bpf_map_lookup_elem(&cpu_index, &place);
	if (!latest)
		return NULL;
	number = READ_ONCE(*latest) ^ (hash & ~ROW_NUMBER_MASK);
	row = number < row_count ? row_at(side, number) : NULL;
	if (row && READ_ONCE(row->hash) == hash)
		return row;
	number = __sync_fetch_and_add(&rows_taken[side & 1], 1);
	row = number < row_count ? row_at(side, number) : NULL;
	if (row) {
		row->key = *key;
		row->hash = hash;
		*latest = (hash & ~ROW_NUMBER_MASK) | number;
	}
	return row;
}
