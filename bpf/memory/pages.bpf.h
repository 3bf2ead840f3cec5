/* The table of sampled pages, and how to tell from a `struct page` whether one is still in use. */
#pragma once

#include "bpf/common/common.bpf.h"
#include "bpf/common/peek.bpf.h"
#include "include/bpf/memory.h"

/* A page is not marked as in use until some time after it was allocated: it is cleared first. */
#define SETTING_UP_NS 100000000ULL

#define PAGE_IS_TAIL 0x1 /* In the second word of a `struct page`. */
#define MAPPING_IS_ANONYMOUS 0x1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct page___memory {
};

struct folio___memory {
	void *mapping;
	unsigned long index;
	struct {
		int counter; /* -1 if no process maps it. A large folio counts elsewhere. */
	} _mapcount;
};

#pragma clang attribute pop

enum pageflags___memory {
	PG_swapbacked___memory = 1,
	PG_head___memory,
};

#define PAGE_FLAG(name) (1ULL << bpf_core_enum_value(enum pageflags___memory, name))
#define PAGE_STRUCT_SIZE bpf_core_type_size(struct page___memory)

struct memory_settings settings;

/* The daemon sizes these two. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct page_set);
} page_sets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct page_sample);
} page_samples SEC(".maps");

static __always_inline __u64 *slot_at(__u32 number)
{
	__u32 index = number / PAGE_WAYS;
	struct page_set *set = bpf_map_lookup_elem(&page_sets, &index);

	return set ? &set->slot[number & (PAGE_WAYS - 1)] : NULL;
}

/* A sample that the daemon has not counted yet just vanishes, so churn costs the daemon nothing. */
static __always_inline void mark_gone(__u64 *slot, __u64 old)
{
	__sync_val_compare_and_swap(slot, old,
				    old & PAGE_COUNTED ? PAGE_SLOT_WITH(old, PAGE_GONE) : 0);
}

static __always_inline __u64 page_word(__u64 page, int word)
{
	return PEEK_AT((__u64 *)page + word);
}

/*
 * Anonymous and shared memory are the pages that swap would back; freeing a page clears that flag.
 * The first time that a page is found in use, this notes what it is.
 */
static __always_inline bool page_is_held(struct page_sample *sample)
{
	__u64 head = page_word(sample->page, 1) & PAGE_IS_TAIL ? sample->head : sample->page;
	struct folio___memory *folio = (void *)head;
	__u64 flags = page_word(head, 0), mapping, index;

	if (page_word(head, 1) & PAGE_IS_TAIL || !(flags & PAGE_FLAG(PG_swapbacked___memory)))
		return false;
	mapping = (__u64)PEEK(folio, mapping);
	index = PEEK(folio, index) + (sample->page - head) / PAGE_STRUCT_SIZE;
	/* A page that was unmapped can linger on a CPU's list of new pages before it is freed. */
	if (!mapping || (mapping & MAPPING_IS_ANONYMOUS && !(flags & PAGE_FLAG(PG_head___memory)) &&
			 PEEK(folio, _mapcount.counter) < 0))
		return false;
	/* Compaction fills free pages without allocating them. */
	if (sample->type != PAGE_UNSEEN)
		return index == sample->index;
	sample->index = index;
	sample->type = mapping & MAPPING_IS_ANONYMOUS ? PAGE_PRIVATE : PAGE_SHARED;
	return true;
}

/* Brings a slot that is PAGE_HELD up to date. */
__noinline int check_slot(__u32 number, __u64 now)
{
	struct page_sample *sample = bpf_map_lookup_elem(&page_samples, &number);
	__u64 *slot = slot_at(number), old;

	if (!sample || !slot)
		return 0;
	old = READ_ONCE(*slot);
	if (PAGE_SLOT_STATE(old) != PAGE_HELD)
		return 0;
	if (page_is_held(sample))
		sample->held_ns = now;
	else if (sample->type != PAGE_UNSEEN || now > sample->taken_ns + SETTING_UP_NS)
		mark_gone(slot, old);
	return 0;
}
