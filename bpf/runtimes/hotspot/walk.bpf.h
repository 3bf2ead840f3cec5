/* The state of a walk through HotSpot's frames, and what all kinds of frame share. */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "include/bpf/runtimes/hotspot.h"

/* The most that a method's arguments and locals are taken to fill. */
#define HOTSPOT_LOCALS_SIZE 8192
/* The largest frame that a stub is taken to have. */
#define HOTSPOT_STUB_FRAME_SIZE 4096

/* How much of a compiled method's frame is on the stack. */
enum hotspot_extent {
	HOTSPOT_RETURN_ADDRESS_ONLY, /* Or nothing, if that is in a link register. */
	HOTSPOT_SAVED_FP_TOO,
	HOTSPOT_FP_NOT_SAVED, /* It has its full size. */
	HOTSPOT_WHOLE_FRAME,
};

/* A frame takes several phases, so that each reads at only a few places. */
enum hotspot_phase {
	HOTSPOT_START,
	HOTSPOT_ADD_INTERPRETED,
	HOTSPOT_LEAVE_INTERPRETED,
	HOTSPOT_FIND_BLOB,
	HOTSPOT_ADD_BLOB,
	HOTSPOT_LEAVE_NMETHOD,
	HOTSPOT_LEAVE_STUB,
	HOTSPOT_ENTER_CHUNK,
};

struct hotspot_walk {
	__u64 phase;
	union {
		struct {
			__u64 const_method, bytecode;
		};
		struct {
			__u64 blob; /* While it is sought, a segment that lies in it. */
			__u32 frame_size;
			union {
				__u32 extent; /* enum hotspot_extent */
				__u32 stub_size;
			};
		};
	};
	/* While the walk is in the frames that a virtual thread keeps in the Java heap. */
	__u64 chunk, chunk_end, entry;
};

#define HOTSPOT_WALK(capture) RUNTIME_STATE(struct hotspot_walk, capture, RUNTIME_JAVA)
#define HOTSPOT_LAYOUT(capture) RUNTIME_LAYOUT(struct hotspot_layout, capture)

static __always_inline int hotspot_go_to(struct capture *capture, enum hotspot_phase phase)
{
	HOTSPOT_WALK(capture)->phase = phase;
	return RUNTIME_AGAIN;
}

static __always_inline __u64 hotspot_register(struct capture *capture, __u64 number)
{
	return unwind_register(&capture->state, number, walk_read, capture);
}

static __always_inline const struct hotspot_heap *hotspot_heap(struct capture *capture,
							       __u64 address)
{
	const struct hotspot_heap *heaps = HOTSPOT_LAYOUT(capture)->heaps;

#pragma unroll
	for (int i = 0; i < HOTSPOT_HEAPS_MAX; i++)
		if (address >= heaps[i].start && address < heaps[i].end)
			return &heaps[i];
	return NULL;
}

static __always_inline bool hotspot_in_interpreter(struct capture *capture, __u64 address)
{
	const struct hotspot_layout *layout = HOTSPOT_LAYOUT(capture);

	return address >= layout->interpreter_start && address < layout->interpreter_end;
}

/* Whether a word that may be anything is an address that generated code would be returned to at. */
__noinline int hotspot_is_return_address(struct capture *capture, __u64 word)
{
	__u64 code;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA) || !hotspot_heap(capture, word))
		return 0;
	if (hotspot_in_interpreter(capture, word) ||
	    word == HOTSPOT_LAYOUT(capture)->continuations.return_barrier)
		return 1;
	code = runtime_word(capture, word - 8);
	return code != UNWIND_UNREADABLE && arch_ends_with_call(code);
}

/* The return address of interrupted code that has pushed nothing. */
static __always_inline __u64 hotspot_leaf_return_address(struct capture *capture)
{
	return ARCH_HAS_LINK_REGISTER ? hotspot_register(capture, ARCH_BASE)
				      : walk_read(capture, capture->state.registers[ARCH_SP]);
}

/* Moves to the caller. `fp_slot` is where its frame pointer is saved, or 0 if that is unchanged. */
__noinline int hotspot_return(struct capture *capture, __u64 sp, __u64 ip, __u64 fp_slot)
{
	struct unwind_state *state;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	if (ip == UNWIND_UNREADABLE || sp == UNWIND_UNREADABLE)
		return STACK_UNREADABLE;
	if (!ip || sp < state->registers[ARCH_SP])
		return STACK_BAD_ADDRESS;
	if (fp_slot)
		unwind_note_saved(state, ARCH_FP, fp_slot);
	state->registers[ARCH_SP] = sp;
	state->ip = ip;
	state->return_slot = 0;
	state->lost |= ARCH_OTHER_SAVED | 1U << ARCH_BASE;
	state->in_call = true;
	state->by_fp = false;
	HOTSPOT_WALK(capture)->phase = HOTSPOT_START;
	return STACK_GOES_ON;
}

/* Leaves a frame that ends with a saved frame pointer, at `fp`, and a return address. */
static __always_inline int hotspot_return_by_fp(struct capture *capture, __u64 fp)
{
	return hotspot_return(capture, fp + 16, walk_read(capture, fp + 8), fp);
}
