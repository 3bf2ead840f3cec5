/* Interpreted frames, which have a frame pointer and hold their method and their position. */
#pragma once

#include "bpf/runtimes/hotspot/frames.bpf.h"

/* In a chunk, which the collector moves, a slot that points into the stack holds a distance. */
static __always_inline __u64 hotspot_stack_pointer(struct capture *capture, __u64 from, __u64 slot)
{
	return HOTSPOT_WALK(capture)->chunk ? from + 8 * slot : slot;
}

static __always_inline __u64 hotspot_interpreter_fp(struct capture *capture)
{
	return hotspot_stack_pointer(capture, capture->state.registers[ARCH_FP],
				     hotspot_register(capture, ARCH_FP));
}

__noinline int hotspot_read_interpreted(struct capture *capture)
{
	const struct hotspot_layout *layout;
	struct hotspot_walk *walk;
	__u64 fp, method;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	layout = HOTSPOT_LAYOUT(capture);
	walk = HOTSPOT_WALK(capture);
	fp = hotspot_interpreter_fp(capture);
	if (fp < capture->state.registers[ARCH_SP])
		return STACK_BAD_ADDRESS;
	walk->bytecode = walk_read(capture, fp + ARCH_HOTSPOT_BYTECODE(layout->major));
	method = walk_read(capture, fp + ARCH_HOTSPOT_METHOD);
	walk->const_method = runtime_word(capture, method + layout->method_const);
	return hotspot_go_to(capture, HOTSPOT_ADD_INTERPRETED);
}

__noinline int hotspot_add_interpreted(struct capture *capture)
{
	__u64 pool, sizes, symbol, code, index, running;
	const struct hotspot_layout *layout;
	struct hotspot_walk *walk;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	layout = HOTSPOT_LAYOUT(capture);
	walk = HOTSPOT_WALK(capture);
	if (!runtime_copy(capture, walk->const_method, layout->const_method_size))
		return STACK_UNREADABLE;
	pool = runtime_field(capture, layout->const_method_pool);
	sizes = runtime_field(capture, layout->const_method_code_size);
	code = walk->const_method + layout->const_method_size;
	/* A native method has no bytecode, and 8 keeps an index here while it collects. */
	index = walk->bytecode >> 16 ? walk->bytecode - code : walk->bytecode;
	running = hotspot_register(capture, ARCH_HOTSPOT_BYTECODE_REGISTER) - code;
	if (!capture->state.in_call && running < (__u16)sizes)
		index = running;
	/* Deoptimization builds its frames first, and fills them in afterwards. */
	if (index > (__u16)sizes)
		return STACK_BAD_ADDRESS;
	symbol = runtime_word(capture, pool + layout->pool_class);
	symbol = runtime_word(capture, runtime_word(capture, symbol + layout->class_name));
	if (!runtime_push(capture, walk->const_method | HOTSPOT_INTERPRETED,
			  hotspot_check(layout->major, pool, sizes, symbol) | index))
		return STACK_TOO_DEEP;
	return hotspot_go_to(capture, HOTSPOT_LEAVE_INTERPRETED);
}

__noinline int hotspot_leave_interpreted(struct capture *capture)
{
	struct hotspot_walk *walk;
	__u64 fp, sp;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVA))
		return STACK_BAD_ADDRESS;
	walk = HOTSPOT_WALK(capture);
	fp = hotspot_interpreter_fp(capture);
	/* The locals of a chunk's last frame reach to its end. */
	if (walk->chunk &&
	    fp + 8 * walk_read(capture, fp + ARCH_HOTSPOT_LOCALS) + 8 >= walk->chunk_end)
		return hotspot_go_to(capture, HOTSPOT_ENTER_CHUNK);
	sp = hotspot_stack_pointer(capture, fp, walk_read(capture, fp + ARCH_HOTSPOT_CALLER_SP));
	return hotspot_return(capture, arch_hotspot_caller_sp(sp, fp + 16),
			      walk_read(capture, fp + 8), fp);
}
