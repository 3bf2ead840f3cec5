/* Turns a user address into a code id and an offset, and finds the unwind rule there. */
#pragma once

#include "bpf/stacks/capture.bpf.h"
#include "bpf/stacks/process.bpf.h"
#include "bpf/unwind/memory.bpf.h"
#include "bpf/unwind/table.h"

#define VM_HUGETLB 0x400000

/* The daemon sizes these and is their only writer. They take memory as they fill. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct unwind_table);
} shared_tables SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct unwind_page);
} shared_pages SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct runtime_layout);
} shared_runtimes SEC(".maps");

/*
 * The rules at recent return addresses, which repeat. Searching a table takes a dozen reads that
 * miss the processor's cache; this takes one. A torn entry fails its check, so there is no lock.
 */
struct recent_rule {
	__u64 check; /* The hash of the table and the offset, xor the rule. */
	__u64 rule;
};

/* The daemon sizes this. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct recent_rule);
} shared_recent_rules SEC(".maps");

/* Announces the code of the current mapping, once in an epoch; 0 on failure. `file` may be 0. */
__noinline int mapping_announce(struct capture *capture, __u64 file)
{
	struct code_record *record;
	struct task_struct *task;
	__u64 *slot, length;

	if (!capture)
		return 0;
	slot = sent_slot(capture, capture->mapping.code);
	if (!slot)
		return 1;
	task = (void *)capture->task;
	record = &capture->path.record;
	record->type = RECORD_CODE;
	record->is_32_bit = capture->state.is_32_bit;
	record->id = capture->mapping.code;
	record->start = capture->mapping.start;
	record->end = capture->mapping.end;
	describe_process(task, record);
	capture->path.length = 0;
	if (file)
		path_read(&capture->path, file);
	length = capture->path.length;
	OPAQUE(length);
	if (length > sizeof(record->names) ||
	    bpf_ringbuf_output(&shared_records, record,
			       __builtin_offsetof(struct code_record, names) + length,
			       BPF_RB_FORCE_WAKEUP))
		return 0;
	*slot = sent_tag(capture, record->id);
	return 1;
}

static __always_inline __u64 anonymous_code_id(struct task_struct *task)
{
	__u64 hash = hash_add(0, BPF_CORE_READ(task, tgid));

	hash = hash_add(hash, BPF_CORE_READ(task, group_leader, start_boottime));
	return code_id(CODE_ANON, hash_add(hash, BPF_CORE_READ(task, self_exec_id)));
}

static __always_inline struct known_code *mapping_known(struct capture *capture)
{
	return &capture->known[capture->mapping.code % CAPTURE_KNOWN_CODE];
}

/* Sets the current mapping's table. 1 if its code is known to have been announced in this epoch. */
__noinline int mapping_find_table(struct capture *capture)
{
	struct runtime_layout *layout;
	struct unwind_table *table;
	struct known_code *known;
	__u64 code;

	if (!capture)
		return 0;
	code = capture->mapping
		       .code; /* Linux 6.1 takes no key from a global function's argument. */
	known = mapping_known(capture);
	capture->mapping.table.status = UNWIND_ABSENT;
	capture->mapping.runtime = RUNTIME_NONE;
	if (!capture->control.use_tables || capture->state.is_32_bit)
		return 0;
	if (known->tag == cache_tag(capture, code)) {
		capture->mapping.table = known->table;
		capture->mapping.runtime = known->runtime;
		return 1;
	}
	layout = RUNTIMES_SEEN ? bpf_map_lookup_elem(&shared_runtimes, &code) : NULL;
	if (layout)
		capture->mapping.runtime = layout->kind;
	if (code >> CODE_KIND_SHIFT == CODE_ANON) {
		capture->progress.unknown_jit |= !layout;
		return 0;
	}
	table = bpf_map_lookup_elem(&shared_tables, &code);
	if (table)
		capture->mapping.table = *table;
	else
		capture->mapping.table.status = UNWIND_PENDING;
	return 0;
}

static __always_inline __u64 vma_bias(struct vm_area_struct___vma *vma)
{
	return PEEK(vma, vm_start) - (PEEK(vma, vm_pgoff) << ARCH_PAGE_SHIFT);
}

/* Fills `capture->mapping` from a VMA, but for its table. Returns its struct file, or 0. */
__noinline __u64 mapping_read(struct capture *capture, __u64 vma_address)
{
	struct vm_area_struct___vma *vma = (void *)vma_address;
	__u64 file, flags = PEEK(vma, vm_flags);
	struct mapping *mapping;

	if (!capture)
		return 0;
	mapping = &capture->mapping;
	mapping->start = PEEK(vma, vm_start);
	mapping->end = PEEK(vma, vm_end);
	mapping->is_shared = flags & VM_MAYSHARE;
	/* Only a JIT runs shared memory, which it writes through another mapping. */
	file = mapping->is_shared ? 0 : (__u64)PEEK(vma, vm_file);
	if (file) {
		mapping->bias = vma_bias(vma);
		mapping->code = file_code_id(file);
	} else if (mapping->start == arch_vdso_address(capture->mm)) {
		mapping->bias = mapping->start;
		mapping->code = code_id(CODE_VDSO, hash_add(1, capture->state.is_32_bit));
	} else {
		mapping->bias = 0;
		mapping->code = anonymous_code_id((void *)capture->task);
	}
	return file;
}

/* Makes a VMA the current mapping. Looks its table up and announces its code once in an epoch. */
static __always_inline void mapping_enter(struct capture *capture, __u64 vma)
{
	__u64 file = mapping_read(capture, vma);
	struct mapping *mapping = &capture->mapping;

	if (!mapping_find_table(capture) && mapping_announce(capture, file) &&
	    mapping->table.status == UNWIND_LOADED)
		*mapping_known(capture) = (struct known_code){ cache_tag(capture, mapping->code),
							       mapping->table, mapping->runtime };
}

static __always_inline bool mapping_holds(const struct mapping *mapping, __u64 address)
{
	return address >= mapping->start && address < mapping->end;
}

/* Returns to a mapping that this walk has already met. 0 if none of those holds the address. */
__noinline int mapping_find_recent(struct capture *capture, __u64 address)
{
	for (__u64 i = 0; capture && i < CAPTURE_MAPPINGS; i++) {
		const struct mapping *recent = &capture->recent[i];

		if (mapping_holds(recent, address)) {
			capture->mapping = *recent;
			return 1;
		}
	}
	return 0;
}

/* YJIT's code calls its compiler, which makes that code writable instead of executable meanwhile.
 */
static __always_inline bool mapping_is_being_compiled(const struct capture *capture,
						      struct vm_area_struct___vma *vma)
{
	return RUNTIMES_SEEN & 1 << RUNTIME_RUBY && capture->mapping.runtime == RUNTIME_RUBY &&
	       capture->progress.frames && !capture->state.by_fp && !PEEK(vma, vm_file);
}

/* Whether a VMA may hold a file's code, which its process has copied to huge pages. */
static __always_inline bool vma_may_be_moved_text(struct vm_area_struct___vma *vma)
{
	return (PEEK(vma, vm_start) | PEEK(vma, vm_end)) % ARCH_HUGE_PAGE_SIZE == 0 &&
	       (!PEEK(vma, vm_file) || PEEK(vma, vm_flags) & VM_HUGETLB);
}

/*
 * Of the VMAs just below and above such memory, the one whose file and bias it had before, or 0.
 * It must lie in the program's text, or in a hole in the mappings of one file.
 */
__noinline __u64 moved_text_source(__u64 mm_address, __u64 address, __u64 below_vma,
				   __u64 above_vma)
{
	struct vm_area_struct___vma *below = (void *)below_vma, *above = (void *)above_vma;
	struct mm_struct___unwind *mm = (void *)mm_address;
	void *below_file = below ? PEEK(below, vm_file) : NULL;
	void *above_file = above ? PEEK(above, vm_file) : NULL;
	bool is_hole = below_file && below_file == above_file &&
		       PEEK(below, vm_pgoff) < PEEK(above, vm_pgoff);

	if (!is_hole && (address < PEEK(mm, start_code) || address >= PEEK(mm, end_code)))
		return 0;
	if (below_file && PEEK(below, vm_flags) & VM_EXEC)
		return below_vma;
	if (above_file && PEEK(above, vm_flags) & VM_EXEC)
		return above_vma;
	return is_hole && vma_bias(below) == vma_bias(above) ? below_vma : 0;
}

/* Makes the executable mapping at an address the current one. False if there is none. */
static __always_inline bool mapping_find(struct capture *capture, __u64 address)
{
	struct vm_area_struct___vma *vma;
	__u64 source = 0;

	if (mapping_find_recent(capture, address))
		return true;
	vma = (void *)vma_find(&capture->node, capture->mm, address);
	if (!vma) /* A writer may just have replaced a node. */
		vma = (void *)vma_find(&capture->node, capture->mm, address);
	if (!vma || !(PEEK(vma, vm_flags) & VM_EXEC || mapping_is_being_compiled(capture, vma)))
		return false;
	if (vma_may_be_moved_text(vma)) {
		source = vma_find(&capture->node, capture->mm, PEEK(vma, vm_start) - 1);
		source =
			moved_text_source(capture->mm, address, source,
					  vma_find(&capture->node, capture->mm, PEEK(vma, vm_end)));
	}
	mapping_enter(capture, source ?: (__u64)vma);
	if (source) {
		capture->mapping.start = PEEK(vma, vm_start);
		capture->mapping.end = PEEK(vma, vm_end);
	}
	capture->recent[capture->recent_count++ % CAPTURE_MAPPINGS] = capture->mapping;
	return true;
}

/* Adds a frame in the current mapping. */
static __always_inline void walk_push(struct capture *capture, __u64 address)
{
	if (capture->progress.last_code != capture->mapping.code)
		capture_push(capture, capture->mapping.code);
	capture->progress.last_code = capture->mapping.code;
	capture_push(capture, (address - capture->mapping.bias) & ~0ULL >> 1);
	capture->progress.frames++;
	capture->progress.pushed = true;
}

static __always_inline const struct unwind_page *mapping_page(void *pages, __u64 key)
{
	return bpf_map_lookup_elem(pages, &key);
}

__noinline int mapping_search_rule(struct capture *capture, __u32 offset)
{
	if (!capture)
		return 0;
	capture->rule.kind = UNWIND_NO_ROW;
	if (unwind_find_rule(&capture->mapping.table, offset, mapping_page, &shared_pages,
			     &capture->rule))
		return 1;
	mapping_known(capture)->tag = 0; /* The table has been evicted. */
	return 0;
}

/* Sets `capture->rule` for an address in the current mapping. False if it has no table yet. */
static __always_inline bool mapping_find_rule(struct capture *capture, __u64 address)
{
	const struct unwind_table *table = &capture->mapping.table;
	__u64 offset = address - capture->mapping.bias, hash;
	struct recent_rule *recent;
	__u32 index;

	capture->rule.kind = UNWIND_NO_ROW;
	if (table->status != UNWIND_LOADED || offset >> 32)
		return table->status != UNWIND_PENDING;
	if (!capture->state.in_call)
		return mapping_search_rule(capture, offset);
	hash = hash_add(table->first_key << 32, offset + 1);
	index = hash & (capture->control.recent_rules - 1);
	recent = bpf_map_lookup_elem(&shared_recent_rules, &index);
	if (!recent)
		return false;
	capture->rule_bits = READ_ONCE(recent->rule);
	if ((READ_ONCE(recent->check) ^ capture->rule_bits) == hash)
		return true;
	if (!mapping_search_rule(capture, offset))
		return false;
	*recent = (struct recent_rule){ hash ^ capture->rule_bits, capture->rule_bits };
	return true;
}
