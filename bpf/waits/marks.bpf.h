/* The sleeping threads whose wakers are wanted. A pass marks them, and bpf/blockers/ reports. */
#pragma once

#include "bpf/common/kernel.bpf.h"
#include "include/bpf/blockers.h"

/* The daemon sizes it, and sets `mark_mask` to match. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wake_mark);
} shared_wake_marks SEC(".maps");

const volatile __u32 mark_mask;

static __always_inline struct wake_mark *mark_at(__u32 tid)
{
	__u32 index = tid & mark_mask;

	return bpf_map_lookup_elem(&shared_wake_marks, &index);
}
