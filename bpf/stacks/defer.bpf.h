/*
 * Hands a walk that has stopped for want of a table to the daemon (include/bpf/deferred.h). The
 * process may have ended by the time the table is there, so each address of code is turned into a
 * file and an offset now. Every limit here only leaves words out, and the walk then ends early.
 */
#pragma once

#include "bpf/stacks/stack.bpf.h"

#define DEFER_RED_ZONE 128 /* A function may keep registers this far below the stack pointer. */
#define DEFER_LINE_WORDS 8
#define DEFER_LINE_BYTES (8 * DEFER_LINE_WORDS)
#define DEFER_LOWEST_CODE 65536
#define DEFER_MAX_SEARCHES 96
/* At any rate of sampling, this work takes at most one part in so many of a CPU. */
#define DEFER_PAUSE_FACTOR 20
/* A search that seems to have taken longer than this allows for was held up by the hypervisor. */
#define DEFER_LONGEST_PAUSE_NS 20000000

static __always_inline void defer_keep(struct capture *capture, struct deferred_word word)
{
	__u64 at = capture->deferred.words;

	OPAQUE(at);
	if (at < DEFERRED_WORDS) {
		capture->deferred.word[at] = word;
		capture->deferred.words = at + 1;
	}
}

/* Whether an address lies in executable memory. If so, that is now the current mapping. */
__noinline int defer_find_code(struct capture *capture, __u64 address)
{
	struct vm_area_struct___vma *vma;
	struct stack_search *search;

	if (!capture)
		return 0;
	if (mapping_find_recent(capture, address))
		return 1;
	search = &capture->search;
	for (int i = 0; i < SEARCH_DATA_RANGES; i++)
		if (address - search->data[i].start < search->data[i].size)
			return 0;
	if (search->searches++ >= DEFER_MAX_SEARCHES)
		return 0;
	vma = (void *)vma_find(&capture->node, capture->mm, address);
	if (!vma)
		return 0;
	if (PEEK(vma, vm_flags) & VM_EXEC)
		return mapping_find(capture, address);
	search->data[search->data_count++ % SEARCH_DATA_RANGES] =
		(struct address_range){ PEEK(vma, vm_start),
					PEEK(vma, vm_end) - PEEK(vma, vm_start) };
	return 0;
}

/* Keeps a word if it is an address in the stack, or in the code of a file. */
__noinline int defer_word(struct capture *capture, __u32 slot, __u64 value)
{
	__u64 address = arch_code_address(value), offset;

	if (!capture || address < DEFER_LOWEST_CODE || address >> ARCH_ADDRESS_BITS)
		return 0;
	if (value >= capture->deferred.bottom && value <= capture->search.top) {
		defer_keep(capture, (struct deferred_word){ value, .slot = slot });
		return 0;
	}
	/* A return address is looked up by the byte before it, which must be in the same file. */
	if (!defer_find_code(capture, address) || address == capture->mapping.start ||
	    capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON)
		return 0;
	offset = address - capture->mapping.bias;
	if (!(offset >> 32))
		defer_keep(capture,
			   (struct deferred_word){ address, capture->mapping.code, offset, slot,
						   arch_ends_with_call(own_word(address - 8)) });
	return 0;
}

__noinline int defer_register(struct capture *capture, __u32 number)
{
	__u64 value;

	if (!capture)
		return 0;
	value = unwind_register(&capture->state, number, walk_read, capture);
	if (value)
		return defer_word(capture, number, value);
	/* This is how a new thread is told from its parent. */
	defer_keep(capture, (struct deferred_word){ .slot = number });
	return 0;
}

struct deferring {
	struct capture *capture;
};

static long defer_line(__u64 round, struct deferring *deferring)
{
	struct capture *capture = deferring->capture;
	__u64 line[DEFER_LINE_WORDS], address = capture->search.next;
	__u32 slot = DEFERRED_STACK_SLOT + (address - capture->deferred.bottom) / 8;

	if (address >= capture->search.top || capture->deferred.words == DEFERRED_WORDS)
		return 1;
	if (bpf_probe_read_user(line, sizeof(line), (void *)address)) {
		capture->search.next = (address | ((1ULL << ARCH_PAGE_SHIFT) - 1)) + 1;
		return 0;
	}
#pragma unroll
	for (int i = 0; i < DEFER_LINE_WORDS; i++)
		defer_word(capture, slot + i, line[i]);
	capture->search.next = address + sizeof(line);
	return 0;
}

/* Sets the bounds of the search. Above the first thread's frames lie only its arguments. */
__noinline int defer_begin(struct capture *capture)
{
	struct vm_area_struct___vma *vma;
	__u64 sp, bottom, top, first_frame;
	struct mm_struct___unwind *mm;

	if (!capture)
		return 0;
	sp = capture->state.registers[ARCH_SP];
	vma = (void *)vma_find(&capture->node, capture->mm, sp);
	if (!vma)
		return 0;
	bottom = (sp - DEFER_RED_ZONE) & ~(DEFER_LINE_BYTES - 1ULL);
	top = PEEK(vma, vm_end);
	mm = (void *)capture->mm;
	first_frame = PEEK(mm, start_stack);
	if (first_frame >= sp && first_frame < top)
		top = first_frame;
	if (top > bottom + DEFERRED_STACK_BYTES)
		top = bottom + DEFERRED_STACK_BYTES;
	capture->search = (struct stack_search){ .next = bottom, .top = top };
	capture->deferred.type = RECORD_DEFERRED;
	capture->deferred.words = 0;
	capture->deferred.frames = capture->progress.frames;
	capture->deferred.in_call = capture->state.in_call;
	capture->deferred.bottom = bottom;
	return 1;
}

/* Returns the id that the sample is to be counted under: a new one, or else `cut_id`. */
__noinline __u64 capture_defer(struct capture *capture, __u64 cut_id)
{
	struct deferring deferring = { capture };
	__u64 began = bpf_ktime_get_ns(), pause, words;

	/* After a step along a frame pointer, the stack pointer may be only a lower bound. */
	if (!capture || capture->state.may_skip || (ARCH_HAS_LINK_REGISTER && capture->state.by_fp))
		return cut_id;
	/* The ring buffer's room is for stacks first. */
	if (began < capture->defer_after_ns ||
	    bpf_ringbuf_query(&shared_records, BPF_RB_AVAIL_DATA) >= capture->control.wake_bytes ||
	    !defer_begin(capture))
		return cut_id;
#pragma nounroll
	for (__u32 number = 0; number < ARCH_REGISTERS; number++)
		defer_register(capture, number);
	defer_word(capture, ARCH_IP, capture->state.ip);
	bpf_loop(DEFERRED_STACK_BYTES / DEFER_LINE_BYTES, defer_line, &deferring, 0);
	pause = (bpf_ktime_get_ns() - began) * DEFER_PAUSE_FACTOR;
	capture->defer_after_ns =
		began + (pause < DEFER_LONGEST_PAUSE_NS ? pause : DEFER_LONGEST_PAUSE_NS);

	capture->deferred.cut_id = cut_id;
	capture->deferred.id = hash_add(hash_add(cut_id, began), bpf_get_smp_processor_id());
	words = capture->deferred.words;
	OPAQUE(words);
	if (words > DEFERRED_WORDS ||
	    bpf_ringbuf_output(&shared_records, &capture->deferred,
			       __builtin_offsetof(struct deferred_record, word) +
				       words * sizeof(struct deferred_word),
			       BPF_RB_NO_WAKEUP))
		return cut_id;
	return capture->deferred.id;
}

/* capture_end() for a sample of the current task, which is resolved by the next drain. */
static __always_inline __u64 capture_end_or_defer(struct capture *capture)
{
	__u64 id = capture_send(capture);

	if (capture->record.end == STACK_TABLE_PENDING && id != STACK_ID_LOST)
		id = capture_defer(capture, id);
	capture_release(capture);
	return id;
}
