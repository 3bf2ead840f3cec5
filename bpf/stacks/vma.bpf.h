/*
 * Finds the mapping that holds a user address, by reading the process's maple tree with no lock.
 * bpf_find_vma() works only once in an interrupt, and not at all while another thread maps memory.
 */
#pragma once

#include "bpf/common/peek.bpf.h"
#include "include/arch.h"

#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80

#define MAPLE_NODE_SIZE 256ULL /* And their alignment. */
#define MAPLE_MAX_DEPTH 8
#define MAPLE_LEAF_SLOTS 16
#define MAPLE_INNER_SLOTS 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree___vma {
	void *ma_root;
};

struct mm_struct___vma {
	struct maple_tree___vma mm_mt;
};

struct vm_area_struct___vma {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	void *vm_mm, *vm_file;
};

#pragma clang attribute pop

enum maple_type___vma {
	maple_leaf_64___vma = 1,
	maple_arange_64___vma = 3,
};

/* Distributions backport to kernels that are older than the maple tree. Those find no mapping. */
#define HAS_MAPLE_TREE bpf_core_field_exists(((struct mm_struct___vma *)0)->mm_mt)

/* Both kinds of node start alike: the parent, N - 1 pivots, N slots. */
struct maple_copy {
	__u64 word[MAPLE_NODE_SIZE / 8];
};

/* A pivot is the last address of its slot. The last slot in use may have none, or a zero. */
static __always_inline __u64 maple_pick(const struct maple_copy *node, int slots, __u64 address)
{
	for (int i = 0; i < slots - 1; i++)
		if (address <= node->word[1 + i] || (i && !node->word[1 + i]))
			return node->word[slots + i];
	return node->word[2 * slots - 1];
}

static __always_inline bool maple_is_leaf(__u64 entry)
{
	return (entry >> 3 & 0xf) ==
	       bpf_core_enum_value(enum maple_type___vma, maple_leaf_64___vma);
}

/* The entry below `entry` on the way to an address, or 0. */
__noinline __u64 maple_descend(struct maple_copy *node, __u64 entry, __u64 address)
{
	__u64 base = entry & ~(MAPLE_NODE_SIZE - 1);

	if (!HAS_MAPLE_TREE || !node || bpf_probe_read_kernel(node, sizeof(*node), (void *)base))
		return 0;
	if ((node->word[0] & ~(MAPLE_NODE_SIZE - 1)) == base) /* It has left the tree. */
		return 0;
	if (maple_is_leaf(entry))
		return maple_pick(node, MAPLE_LEAF_SLOTS, address);
	if ((entry >> 3 & 0xf) != bpf_core_enum_value(enum maple_type___vma, maple_arange_64___vma))
		return 0;
	return maple_pick(node, MAPLE_INNER_SLOTS, address);
}

/* The address of the VMA, or 0. Writers race with the walk, so its result is checked. */
__noinline __u64 vma_find(struct maple_copy *node, __u64 mm, __u64 address)
{
	__u64 entry = HAS_MAPLE_TREE ? (__u64)PEEK((struct mm_struct___vma *)mm, mm_mt.ma_root) : 0;
	struct vm_area_struct___vma *vma;
	bool leaf = false;

	if (!node || (entry & 3) != 2) /* The root is not a node. */
		return 0;
	for (int depth = 0; depth < MAPLE_MAX_DEPTH && entry && !leaf; depth++) {
		leaf = maple_is_leaf(entry);
		entry = maple_descend(node, entry, address);
	}
	vma = (void *)entry;
	if (!vma || (__u64)PEEK(vma, vm_mm) != mm || address < PEEK(vma, vm_start) ||
	    address >= PEEK(vma, vm_end))
		return 0;
	return entry;
}
