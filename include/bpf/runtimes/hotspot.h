/* What the step through HotSpot needs to know of one process, and what it makes of a frame. */
#pragma once

#include "include/bpf/runtimes/runtimes.h"

#define HOTSPOT_HEAPS_MAX 3

/* One part of the code cache. Its segment map has a byte for each segment of its code. */
struct hotspot_heap {
	__u64 start, end, segment_map;
};

/* Where a virtual thread keeps the frames that are off the stack. All zeros without such threads.
 */
struct hotspot_continuations {
	__u64 return_barrier; /* The return address of the last frame that is on the stack. */
	__u64 reference_base;
	__u16 references_are_compressed, reference_shift;
	/* Offsets in Java objects. Older chunks have no bottom, but a size that includes arguments.
	 */
	__u16 tail, chunk_parent, chunk_sp, chunk_bottom, chunk_arguments, chunk_stack;
};

/* Offsets of fields, unless a comment says otherwise. All zeros for the JVM's own file. */
struct hotspot_layout {
	struct hotspot_heap heaps[HOTSPOT_HEAPS_MAX];
	__u64 interpreter_start, interpreter_end; /* Addresses, like the next. */
	__u64 call_stub_return; /* Where Java code returns to, if C++ called it. */
	struct hotspot_continuations continuations;
	__u16 major;
	__u16 segment_shift, block_header_size, nmethod_size, const_method_size; /* Not offsets. */
	__u16 blob_name, blob_header_size, blob_code, blob_code_end;
	__u16 blob_frame_size, blob_frame_complete;
	__u16 nmethod_compile_id, nmethod_entry, nmethod_original_pc, nmethod_deopt_handlers[2];
	__u16 method_const, const_method_pool, const_method_code_size;
	__u16 pool_class, class_name;
	/* For finding a monitor's owner. `thread_monitor` is 0 where that cannot be done. */
	__u16 thread_monitor, thread_os, thread_stack_base, os_thread_id, monitor_owner;
};

/* From 9 to 22 a blob's fields hold the addresses of its parts, and otherwise distances. */
#define HOTSPOT_HAS_ADDRESSES(major) ((major) >= 9 && (major) <= 22)

/* The low bits of a frame's first word, which is an address, say what the two words are. */
enum hotspot_frame_kind {
	/* A ConstMethod; hotspot_check() above the bytecode index. */
	HOTSPOT_INTERPRETED,
	/* An nmethod; its compile id above the return address's distance from the nmethod. */
	HOTSPOT_COMPILED,
	/* The same, for the address of an instruction that was interrupted. */
	HOTSPOT_INTERRUPTED,
	/* Any other blob; the address of its name. */
	HOTSPOT_STUB,
};

#define HOTSPOT_KIND_MASK 7ULL
#define HOTSPOT_POSITION_BITS 24
#define HOTSPOT_POSITION_MASK ((1ULL << HOTSPOT_POSITION_BITS) - 1)

/*
 * Tells a method from another that is later loaded at the same address. `sizes` is the word at its
 * code size, which also has its name's index. `symbol` is the first word of its class's name, which
 * has a random hash and a count of references. That count changes.
 */
static inline __attribute__((always_inline)) __u64 hotspot_check(__u32 major, __u64 pool,
								 __u64 sizes, __u64 symbol)
{
	__u64 check = runtime_check_add(pool, sizes & 0xffffffffffffULL);

	check = runtime_check_add(check, symbol & ~(major >= 12 ? 0xffffULL : 0xffff0000ULL));
	return check << HOTSPOT_POSITION_BITS & RUNTIME_WORD_MASK;
}
