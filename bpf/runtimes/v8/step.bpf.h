/*
 * V8 runs JavaScript on the machine's stack, and all of its code keeps a frame pointer. That code
 * is the JIT's, and the builtins, which include the interpreter. Builtins are in the runtime's
 * file, where they are known by having no unwind rules.
 *
 * A frame holds either a marker with its type, or a context and the function that is running. Only
 * the innermost code may have no frame: most builtins never build one, and a function has none at
 * its first and last instructions.
 */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "bpf/unwind/step_frame_pointer.h"
#include "include/bpf/runtimes/v8.h"

#ifdef __TARGET_ARCH_x86
#include "bpf/runtimes/v8/arch/x86/frames.bpf.h"
#else
#include "bpf/runtimes/v8/arch/arm64/frames.bpf.h"
#endif

struct v8_walk {
	__u64 unread_function; /* A pointer from the current frame, for the next call to follow. */
	__u64 function;	       /* The first word for the current frame, once that is known. */
	__u64 function_map;    /* The last map that was found to be a function's. */
	__u64 bytecode_offset; /* From the registers, for the next frame. 0 to use its slot. */
	bool has_source;       /* Of `function`. */
	bool knows_jit;	       /* The step has been called in JIT code. */
	bool in_wasm;	       /* The last frame was WebAssembly's. */
};

#define V8_WALK(capture) RUNTIME_STATE(struct v8_walk, capture, RUNTIME_JAVASCRIPT)
#define V8_LAYOUT(capture) RUNTIME_LAYOUT(struct v8_layout, capture)

static __always_inline bool v8_in_jit(const struct capture *capture)
{
	return capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON;
}

static __always_inline __u16 v8_map_type(struct capture *capture, __u64 map)
{
	return runtime_word(capture, map - V8_TAG + V8_MAP_TYPE);
}

/* Sets the walk's `function` from a word of a frame, to 0 unless that points to a function. */
__noinline int v8_read_function(struct capture *capture, __u64 function)
{
	const struct v8_layout *layout;
	__u64 map, shared, origin;
	struct v8_walk *walk;
	__u32 literal;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return 0;
	layout = V8_LAYOUT(capture);
	walk = V8_WALK(capture);
	walk->function = 0;
	walk->has_source = false;
	if (!v8_is_object(function) ||
	    !runtime_copy(capture, function - V8_TAG, layout->function_shared + 8))
		return 0;
	map = runtime_field(capture, 0);
	shared = runtime_field(capture, layout->function_shared);
	/* While the collector runs, a function that it has moved holds its new address instead. */
	if (!v8_is_object(map) && runtime_copy(capture, map, layout->function_shared + 8))
		map = runtime_field(capture, 0);
	if (map != walk->function_map) {
		__u16 type = v8_map_type(capture, map);

		if (type < layout->first_function_type || type > layout->last_function_type)
			return 0;
		walk->function_map = map;
	}
	if (!runtime_copy(capture, shared - V8_TAG, layout->shared_literal + 4))
		return 0;
	literal = runtime_field(capture, layout->shared_literal);
	walk->has_source = literal != V8_NO_LITERAL;
	origin = runtime_field(capture, layout->shared_name);
	if (walk->has_source)
		origin = runtime_word(capture, runtime_field(capture, layout->shared_script) -
						       V8_TAG + V8_SCRIPT_ID);
	walk->function = v8_function_word(shared, literal, origin);
	return 0;
}

static __always_inline __u64 v8_frame_pointer(struct capture *capture)
{
	return unwind_register(&capture->state, ARCH_FP, walk_read, capture);
}

/* A slot of the current frame, or UNWIND_UNREADABLE if that has not been pushed yet. */
__noinline __u64 v8_slot(struct capture *capture, __s64 offset)
{
	__u64 address;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return UNWIND_UNREADABLE;
	address = v8_frame_pointer(capture) + offset;
	if (address < capture->state.registers[ARCH_SP])
		return UNWIND_UNREADABLE;
	return walk_read(capture, address);
}

static __always_inline bool v8_is_marker(__u64 word, __u64 frame_type)
{
	return frame_type && word == frame_type << 1;
}

/* The word that points to the current frame's function, or 0. */
static __always_inline __u64 v8_find_function(struct capture *capture)
{
	__u64 context, function = 0;

	/* A chunk of another task's stack starts where it is first read, so start at the bottom. */
	if (capture->flags & STACK_OF_OTHER)
		v8_slot(capture, ARCH_V8_BYTECODE_OFFSET);
	context = v8_slot(capture, ARCH_V8_CONTEXT_OR_MARKER);
	if (v8_is_object(context))
		function = v8_slot(capture, ARCH_V8_FUNCTION);
	else if (v8_is_marker(context, V8_LAYOUT(capture)->builtin_exit_frame))
		function = v8_slot(capture, ARCH_V8_EXIT_FUNCTION);
	return function;
}

static __always_inline __u64 v8_place_in_code(struct capture *capture)
{
	__u64 pc = unwind_pc(&capture->state);

	return v8_code_word(pc, runtime_word(capture, pc - 7));
}

/* Steps out of innermost code that has no frame. RUNTIME_AGAIN if it has one. */
__noinline int v8_leave_frameless(struct capture *capture)
{
	struct unwind_state *state;
	__u64 sp, ip;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return STACK_BAD_ADDRESS;
	state = &capture->state;
	ip = arch_v8_frameless_return(capture, v8_in_jit(capture), V8_WALK(capture)->has_source,
				      &sp);
	if (!ip || !arch_ends_with_call(runtime_word(capture, ip - 8)))
		return RUNTIME_AGAIN;
	if (v8_in_jit(capture))
		runtime_push(capture, 0, v8_place_in_code(capture));
	/* The interpreter stores its position in the frame only when it makes a call. */
	else if (state->registers[ARCH_V8_BYTECODE_REGISTER] == v8_slot(capture, ARCH_V8_BYTECODE))
		V8_WALK(capture)->bytecode_offset =
			state->registers[ARCH_V8_BYTECODE_OFFSET_REGISTER];
	state->return_slot = sp - ARCH_CALL_PUSHES;
	state->in_call = true;
	return unwind_arrive(state, sp, ip);
}

/* The second word for a frame that has a function. */
static __always_inline __u64 v8_place(struct capture *capture)
{
	const struct v8_walk *walk = V8_WALK(capture);
	__u64 offset = walk->bytecode_offset;

	if (!walk->has_source)
		return 0;
	if (v8_in_jit(capture))
		return v8_place_in_code(capture);
	if (!offset || offset >= V8_BYTECODE_OFFSET_LIMIT)
		offset = v8_slot(capture, ARCH_V8_BYTECODE_OFFSET) >> V8_SMI_SHIFT;
	return offset < V8_BYTECODE_OFFSET_LIMIT ? offset : 0;
}

/* Before V8 11 a compiled regular expression has no marker, and keeps its subject in a slot. */
static __always_inline bool v8_is_regex_frame(struct capture *capture, __u64 marker)
{
	__u64 subject;

	if (V8_LAYOUT(capture)->regex_frame)
		return v8_is_marker(marker, V8_LAYOUT(capture)->regex_frame);
	subject = v8_is_object(marker) ? v8_slot(capture, ARCH_V8_OLD_REGEX_SUBJECT) : 0;
	return v8_is_object(subject) &&
	       v8_map_type(capture, runtime_word(capture, subject - V8_TAG)) <
		       V8_FIRST_NON_STRING_TYPE;
}

/* Adds a frame that has no function. 0 if the stack is full. */
static __always_inline int v8_push_other(struct capture *capture)
{
	struct v8_walk *walk;
	bool was_in_wasm;
	__u64 marker;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return 0;
	runtime_push_native(capture);
	walk = V8_WALK(capture);
	marker = v8_slot(capture, ARCH_V8_CONTEXT_OR_MARKER);
	/* It should have had one: a page may be swapped out. */
	if (v8_is_object(marker) && v8_is_object(v8_slot(capture, ARCH_V8_FUNCTION)) &&
	    !v8_is_regex_frame(capture, marker))
		return runtime_push(capture, 0, V8_UNKNOWN_FRAMES);
	if (!v8_in_jit(capture))
		return 1;
	was_in_wasm = walk->in_wasm;
	walk->in_wasm = v8_is_marker(marker, V8_LAYOUT(capture)->wasm_frame);
	if (walk->in_wasm)
		return was_in_wasm || runtime_push(capture, 0, V8_WASM);
	if (v8_is_regex_frame(capture, marker))
		return runtime_push(capture, 0, V8_REGEX);
	/* If the frame is half built, the code tells whose it is. */
	return !(marker & V8_TAG) || runtime_push(capture, 0, v8_place_in_code(capture));
}

/* Adds the current frame, and steps to its caller. */
__noinline int v8_leave_frame(struct capture *capture)
{
	struct v8_walk *walk;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return STACK_BAD_ADDRESS;
	walk = V8_WALK(capture);
	if (walk->function ? !runtime_push(capture, walk->function, v8_place(capture))
			   : !v8_push_other(capture))
		return STACK_TOO_DEEP;
	walk->in_wasm &= !walk->function;
	walk->bytecode_offset = 0;
	return step_frame_pointer(&capture->state, false, walk_read, capture);
}

/*
 * The chunks cannot hold all that a frame of another task needs. So finding its function, reading
 * that and leaving the frame are three calls, and this makes the last two.
 */
static __always_inline int v8_continue(struct capture *capture)
{
	struct v8_walk *walk = V8_WALK(capture);

	if (!walk->unread_function)
		return v8_leave_frame(capture);
	v8_read_function(capture, walk->unread_function);
	walk->unread_function = 0;
	return RUNTIME_AGAIN;
}

__noinline int v8_step(struct capture *capture)
{
	struct v8_walk *walk;
	int result = RUNTIME_AGAIN;
	__u64 function;

	if (!RUNTIME_LOADED(capture, RUNTIME_JAVASCRIPT))
		return STACK_BAD_ADDRESS;
	walk = V8_WALK(capture);
	/* V8 maps its builtins a second time, near the JIT code. Both must share their names. */
	capture->runtime.base = 0;
	if (capture->progress.unfinished)
		return v8_continue(capture);
	walk->knows_jit |= v8_in_jit(capture);
	/* Until the daemon has met a process, its JIT code is walked as native code. */
	if (!walk->knows_jit && capture->progress.last_code >> CODE_KIND_SHIFT == CODE_ANON)
		runtime_push(capture, 0, V8_UNKNOWN_FRAMES);
	/* Builtins follow V8's own conventions, so what was derived for them is not used. */
	if (capture->rule.kind != UNWIND_NO_ROW && !(capture->rule.kind & UNWIND_DERIVED))
		return RUNTIME_NATIVE;
	if (!capture->state.in_call)
		runtime_push_native(capture);
	function = v8_find_function(capture);
	if (capture->flags & STACK_OF_OTHER) {
		walk->unread_function = function;
		walk->function = 0;
		return RUNTIME_AGAIN;
	}
	v8_read_function(capture, function);
	if (!capture->state.in_call)
		result = v8_leave_frameless(capture);
	return result == RUNTIME_AGAIN ? v8_leave_frame(capture) : result;
}
