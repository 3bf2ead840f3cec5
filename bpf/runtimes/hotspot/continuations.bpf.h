/*
 * A virtual thread that has yielded gets only its innermost frames back on its carrier's stack. The
 * others stay in a list of chunks in the Java heap, laid out as on a stack. The walk goes through
 * those, and then comes back to the carrier's frames.
 */
#pragma once

#include "bpf/runtimes/hotspot/walk.bpf.h"

/*
 * A ContinuationEntry, which no table describes. It fills the carrier's innermost frame, up to the
 * saved frame pointer. The 32 bits after its flags count the words of arguments that lie below it.
 */
#define HOTSPOT_ENTRY_CONTINUATION 16
#define HOTSPOT_ENTRY_FLAGS 32
#define HOTSPOT_ENTRY_SIZE 64
#define HOTSPOT_ARGUMENTS_SIZE 256

/* The entry above the last of a virtual thread's frames on the stack, or 0. */
static __always_inline __u64 hotspot_find_entry(struct capture *capture)
{
#pragma nounroll
	for (__u64 gap = 0; gap <= HOTSPOT_ARGUMENTS_SIZE; gap += 16) {
		__u64 entry = capture->state.registers[ARCH_SP] + gap;
		__u64 word = walk_stack_word(capture, entry + HOTSPOT_ENTRY_FLAGS);

		if ((__u32)word <= 1 && gap / 8 - (word >> 32) <= 1 &&
		    hotspot_is_return_address(
			    capture, walk_stack_word(capture, entry + HOTSPOT_ENTRY_SIZE + 8)))
			return entry;
	}
	return 0;
}

__noinline int hotspot_reach_barrier(struct capture *capture)
{
	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	HOTSPOT_WALK(capture)->entry = hotspot_find_entry(capture);
	return HOTSPOT_WALK(capture)->entry ? hotspot_go_to(capture, HOTSPOT_ENTER_CHUNK)
					    : STACK_BAD_ADDRESS;
}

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
	if (!walk->chunk)
		link = walk_read(capture, walk->entry + HOTSPOT_ENTRY_CONTINUATION) + layout->tail;
	walk->chunk = hotspot_reference(capture, link);
	if (walk->chunk == UNWIND_UNREADABLE)
		return STACK_UNREADABLE;
	state->registers[ARCH_SP] = 0; /* The next frame may lie below this one. */
	if (!walk->chunk)
		return hotspot_return_by_fp(capture, walk->entry + HOTSPOT_ENTRY_SIZE);
	stack = walk->chunk + layout->chunk_stack;
	sp = stack + 8ULL * (__u32)runtime_word(capture, walk->chunk + layout->chunk_sp);
	walk->chunk_end =
		stack + 8ULL * (__u32)runtime_word(capture, walk->chunk + layout->chunk_bottom);
	if (layout->chunk_arguments)
		walk->chunk_end -=
			8ULL * (__u32)runtime_word(capture, walk->chunk + layout->chunk_arguments);
	if (sp >= walk->chunk_end)
		return hotspot_go_to(capture, HOTSPOT_ENTER_CHUNK);
	ip = walk_read(capture, sp - 8);
	return hotspot_heap(capture, ip) ? hotspot_return(capture, sp, ip, sp - 16)
					 : STACK_BAD_ADDRESS;
}
