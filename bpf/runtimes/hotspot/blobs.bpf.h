/*
 * Frames of compiled methods (nmethods) and of stubs. Each piece of such code follows a header, its
 * blob, which gives the size of its frame. The frame pointer is an ordinary register there.
 */
#pragma once

#include "bpf/runtimes/hotspot/frames.bpf.h"

#define HOTSPOT_FREE_SEGMENT 0xff
/* The handlers for deoptimization are the last code of an nmethod. */
#define HOTSPOT_HANDLERS_SIZE 256
/* The slow paths of compiled code push registers, which the frame's size leaves out. */
#define HOTSPOT_PUSHED_WORDS 48

/* A byte of the segment map says how far to go back, and is 0 at the start of a block. */
__noinline int hotspot_find_blob(struct capture *capture)
{
	const struct hotspot_layout *layout;
	const struct hotspot_heap *heap;
	struct hotspot_walk *walk;
	__u64 segment, entry;
	__u8 back;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	layout = HOTSPOT_LAYOUT(capture);
	walk = HOTSPOT_WALK(capture);
	heap = hotspot_heap(capture, walk->blob);
	if (!heap)
		return STACK_BAD_ADDRESS;
	segment = (walk->blob - heap->start) >> layout->segment_shift;
	entry = heap->segment_map + segment;
	back = runtime_word(capture, entry & ~7ULL) >> entry % 8 * 8;
	if (back == HOTSPOT_FREE_SEGMENT)
		return STACK_BAD_ADDRESS;
	walk->blob = heap->start + ((segment - back) << layout->segment_shift);
	if (back)
		return RUNTIME_AGAIN;
	walk->blob += layout->block_header_size;
	return hotspot_go_to(capture, HOTSPOT_ADD_BLOB);
}

/* The address of a part of the current blob, from the field that locates it. */
static __always_inline __u64 hotspot_blob_part(struct capture *capture, __u64 field)
{
	return HOTSPOT_HAS_ADDRESSES(HOTSPOT_LAYOUT(capture)->major)
		       ? field
		       : HOTSPOT_WALK(capture)->blob + (__s32)field;
}

/* A frame that awaits deoptimization returns to a handler, and holds the address that it had. */
__noinline __u64 hotspot_original_pc(struct capture *capture)
{
	const struct hotspot_layout *layout;
	__u64 blob, ip;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return 0;
	layout = HOTSPOT_LAYOUT(capture);
	blob = HOTSPOT_WALK(capture)->blob;
	ip = capture->state.ip;
#pragma unroll
	for (int i = 0; i < 2; i++) {
		__u64 field = runtime_word(capture, blob + layout->nmethod_deopt_handlers[i]);

		if (ip == hotspot_blob_part(capture, field)) {
			__s32 slot =
				(__s32)runtime_word(capture, blob + layout->nmethod_original_pc);

			return walk_read(capture, capture->state.registers[ARCH_SP] + slot);
		}
	}
	return ip;
}

/* How much of its frame an interrupted nmethod has. Its blob has just been copied. */
__noinline int hotspot_frame_extent(struct capture *capture)
{
	const struct hotspot_layout *layout;
	__u64 ip, code, entry;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return HOTSPOT_WHOLE_FRAME;
	layout = HOTSPOT_LAYOUT(capture);
	ip = capture->state.ip;
	code = hotspot_blob_part(capture, runtime_field(capture, layout->blob_code));
	if (ip >= code + (__s16)runtime_field(capture, layout->blob_frame_complete))
		return arch_hotspot_epilogue(capture);
	entry = runtime_word(capture, HOTSPOT_WALK(capture)->blob + layout->nmethod_entry);
	if (layout->major >= 23)
		entry = code + (__u16)entry;
	return ip <= entry ? HOTSPOT_RETURN_ADDRESS_ONLY : arch_hotspot_prologue(capture, entry);
}

static __always_inline int hotspot_add_nmethod(struct capture *capture)
{
	const struct hotspot_layout *layout = HOTSPOT_LAYOUT(capture);
	struct hotspot_walk *walk = HOTSPOT_WALK(capture);
	__u64 size = (__u32)runtime_field(capture, layout->blob_code_end);
	__u64 id = (__u32)runtime_word(capture, walk->blob + layout->nmethod_compile_id);
	__u64 pc = capture->state.ip, kind = HOTSPOT_COMPILED;

	if (!capture->state.in_call) {
		kind = HOTSPOT_INTERRUPTED;
		walk->extent = hotspot_frame_extent(capture);
	} else if (walk->blob + size - pc < HOTSPOT_HANDLERS_SIZE) {
		pc = hotspot_original_pc(capture);
	}
	if (pc - walk->blob > size)
		return STACK_BAD_ADDRESS;
	if (!runtime_push(capture, walk->blob | kind,
			  id << HOTSPOT_POSITION_BITS |
				  ((pc - walk->blob) & HOTSPOT_POSITION_MASK)))
		return STACK_TOO_DEEP;
	return hotspot_go_to(capture, HOTSPOT_LEAVE_NMETHOD);
}

/* A stub gets a frame only for its own time. Otherwise it is just the way into the JVM. */
static __always_inline int hotspot_add_stub(struct capture *capture)
{
	const struct hotspot_layout *layout = HOTSPOT_LAYOUT(capture);
	struct hotspot_walk *walk = HOTSPOT_WALK(capture);
	__s16 complete = (__s16)runtime_field(capture, layout->blob_frame_complete);
	__u64 code = hotspot_blob_part(capture, runtime_field(capture, layout->blob_code));

	if (capture->state.in_call)
		return hotspot_go_to(capture, HOTSPOT_LEAVE_STUB);
	walk->stub_size = runtime_field(capture, layout->blob_code_end);
	if (complete < 0 || capture->state.ip < code + complete)
		walk->frame_size = 0;
	if (!runtime_push(capture, walk->blob | HOTSPOT_STUB,
			  runtime_word(capture, walk->blob + layout->blob_name)))
		return STACK_TOO_DEEP;
	return hotspot_go_to(capture, HOTSPOT_LEAVE_STUB);
}

__noinline int hotspot_add_blob(struct capture *capture)
{
	const struct hotspot_layout *layout;
	struct hotspot_walk *walk;
	__s32 words;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	layout = HOTSPOT_LAYOUT(capture);
	walk = HOTSPOT_WALK(capture);
	if (!runtime_copy(capture, walk->blob, RUNTIME_COPY_SIZE))
		return STACK_UNREADABLE;
	words = (__s32)runtime_field(capture, layout->blob_frame_size);
	walk->frame_size = words > 0 ? 8 * (__u32)words : 0;
	if (words > 0 && capture->state.in_call)
		walk->frame_size += arch_hotspot_pushed_for_call(capture);
	walk->extent = HOTSPOT_WHOLE_FRAME;
	return (__u16)runtime_field(capture, layout->blob_header_size) == layout->nmethod_size
		       ? hotspot_add_nmethod(capture)
		       : hotspot_add_stub(capture);
}

/* Leaves a frame that ends at `end`, or at most HOTSPOT_PUSHED_WORDS further. */
static __always_inline int hotspot_search_return(struct capture *capture, __u64 end)
{
#pragma nounroll
	for (int i = 0; i < HOTSPOT_PUSHED_WORDS; i++, end += 8) {
		__u64 ip = walk_stack_word(capture, end - 8);

		if (hotspot_is_return_address(capture, ip))
			return hotspot_return(capture, end, ip, end - 16);
	}
	return STACK_BAD_ADDRESS;
}

__noinline int hotspot_leave_nmethod(struct capture *capture)
{
	struct hotspot_walk *walk;
	__u64 size, end, ip;
	bool fp_is_saved;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	walk = HOTSPOT_WALK(capture);
	size = walk->frame_size;
	/* The intrinsics that link method handles only jump. */
	if (walk->extent == HOTSPOT_RETURN_ADDRESS_ONLY || !size)
		size = ARCH_CALL_PUSHES;
	else if (walk->extent == HOTSPOT_SAVED_FP_TOO)
		size = 16;
	fp_is_saved = size > 8 && walk->extent != HOTSPOT_FP_NOT_SAVED;
	end = capture->state.registers[ARCH_SP] + size;
	if (walk->chunk && end + 16 >= walk->chunk_end)
		return hotspot_go_to(capture, HOTSPOT_ENTER_CHUNK);
	ip = ARCH_HAS_LINK_REGISTER && !fp_is_saved ? hotspot_leaf_return_address(capture)
						    : walk_read(capture, end - 8);
	if (hotspot_heap(capture, ip))
		return hotspot_return(capture, end, ip, fp_is_saved ? end - 16 : 0);
	return fp_is_saved ? hotspot_search_return(capture, end + 8) : STACK_BAD_ADDRESS;
}

static __always_inline bool hotspot_follows_native_call(struct capture *capture, __u64 word)
{
	__u64 code = walk_code_word(capture, word - 8);

	return code != UNWIND_UNREADABLE && arch_ends_with_call(code);
}

/* Stubs are written by hand. Some state their frame's size, some keep a frame pointer. */
__noinline int hotspot_leave_stub(struct capture *capture)
{
	__u64 sp, fp, size, ip;
	bool has_fp;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	sp = capture->state.registers[ARCH_SP];
	size = HOTSPOT_WALK(capture)->frame_size;
	if (size && hotspot_heap(capture, walk_read(capture, sp + size - 8)))
		return hotspot_return_by_fp(capture, sp + size - 16);
	if (!capture->state.in_call) {
		int result = hotspot_leave_frameless(capture, sp);

		if (result != RUNTIME_AGAIN)
			return result;
	} else if (!hotspot_is_return_address(capture, capture->state.ip)) {
		return STACK_UNSUPPORTED; /* A virtual thread's, in a JVM that has been stripped. */
	}
	fp = hotspot_register(capture, ARCH_FP);
	has_fp = fp - sp < HOTSPOT_STUB_FRAME_SIZE;
	if (has_fp && hotspot_heap(capture, walk_read(capture, fp + 8)))
		return hotspot_return_by_fp(capture, fp);
	/* The JVM's own code calls a few stubs too. */
	ip = capture->state.in_call ? 0 : hotspot_leaf_return_address(capture);
	if (ip && !(ARCH_HAS_LINK_REGISTER && hotspot_heap(capture, ip)) &&
	    hotspot_follows_native_call(capture, ip))
		return hotspot_return(capture, sp + ARCH_CALL_PUSHES, ip, 0);
	return has_fp ? hotspot_return_by_fp(capture, fp) : STACK_BAD_ADDRESS;
}
