/*
 * A virtual thread that has yielded gets only its innermost frames back on its carrier's stack. The
 * others stay in a list of chunks in the Java heap, laid out as on a stack. The walk goes through
 * those, and then comes back to the carrier's frames.
 */
#pragma once

#include "bpf/runtimes/hotspot/walk.bpf.h"

/* The Continuation is in the ContinuationEntry, which ends at the frame pointer of its frame. */
#define HOTSPOT_CONTINUATION_SLOT (8 - 64)

static __always_inline __u64 hotspot_reference(struct capture *capture, __u64 address)
{
	const struct hotspot_continuations *layout = &HOTSPOT_LAYOUT(capture)->continuations;
	__u64 word = runtime_word(capture, address);

	if (!layout->references_are_compressed || word == UNWIND_UNREADABLE)
		return word;
	word = (__u32)word;
	return word ? layout->reference_base + (word << layout->reference_shift) : 0;
}

/* Moves to the first frame of the next chunk, or after the last to the carrier. */
__noinline int hotspot_enter_chunk(struct capture *capture)
{
	const struct hotspot_continuations *layout;
	struct unwind_state *state;
	struct hotspot_walk *walk;
	__u64 link, stack, sp, ip;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	layout = &HOTSPOT_LAYOUT(capture)->continuations;
	state = &capture->state;
	walk = HOTSPOT_WALK(capture);
	link = walk->chunk + layout->chunk_parent;
	if (!walk->chunk) {
		walk->entry_fp = hotspot_register(capture, ARCH_FP);
		link = walk_read(capture, walk->entry_fp + HOTSPOT_CONTINUATION_SLOT) +
		       layout->tail;
	}
	walk->chunk = hotspot_reference(capture, link);
	if (walk->chunk == UNWIND_UNREADABLE)
		return STACK_UNREADABLE;
	state->registers[ARCH_SP] = 0; /* The next frame may lie below this one. */
	if (!walk->chunk)
		return hotspot_return_by_fp(capture, walk->entry_fp);
	stack = walk->chunk + layout->chunk_stack;
	sp = stack + 8ULL * (__u32)runtime_word(capture, walk->chunk + layout->chunk_sp);
	walk->chunk_end =
		stack + 8ULL * (__u32)runtime_word(capture, walk->chunk + layout->chunk_bottom);
	if (sp >= walk->chunk_end)
		return hotspot_go_to(capture, HOTSPOT_ENTER_CHUNK);
	ip = walk_read(capture, sp - 8);
	return hotspot_heap(capture, ip) ? hotspot_return(capture, sp, ip, sp - 16)
					 : STACK_BAD_ADDRESS;
}
