/*
 * PHP keeps its frames, those of built-in functions too, in one list that starts at a global. Each
 * call of the interpreter's loop executes a run of them, whose outermost is flagged. The step adds
 * a run just outside each native frame of the loop.
 *
 * A process has two kinds of JIT code. Opcache's is in shared memory and runs in the loop's own
 * frame. The other is compiled regular expressions.
 */
#pragma once

#include "include/bpf/runtimes/php.h"

#ifdef __TARGET_ARCH_x86
#include "bpf/runtimes/php/arch/x86/jit.bpf.h"
#else
#include "bpf/runtimes/php/arch/arm64/jit.bpf.h"
#endif

/* Offsets of fields, and flags, which are the same in every version from 8.0. */
#define PHP_FRAME_INSTRUCTION 0
#define PHP_FRAME_GENERATOR 16
#define PHP_FRAME_FUNCTION 24
#define PHP_FRAME_THIS 32
#define PHP_FRAME_FLAGS 40
#define PHP_FRAME_PREVIOUS 48
#define PHP_FRAME_SIZE 56
#define PHP_FRAME_ENDS_RUN (1 << 17)
#define PHP_FRAME_IS_GENERATOR (1 << 24)

/* A function's first word has its type in the lowest byte, and its flags in the upper half. */
#define PHP_TYPE_BUILT_IN 1
#define PHP_TYPE_USER 2
#define PHP_TYPE_EVALUATED 4
#define PHP_IS_TRAMPOLINE (1ULL << (32 + 18))
#define PHP_IS_CLOSURE (1ULL << (32 + 22))
#define PHP_WRAPS_FUNCTION (1ULL << (32 + 23))

#define PHP_INSTRUCTION_SIZE 32
#define PHP_INSTRUCTION_LINE 24
#define PHP_GENERATOR_FRAME 56
#define PHP_GENERATOR_CHILDREN 160

/* A frame takes three phases, because a step may read at only a few places. */
enum php_phase {
	PHP_START,
	PHP_AWAIT_LOOP,
	PHP_READ_FRAME,
	PHP_READ_CODE,
	PHP_READ_NAMES,
	PHP_DONE,
};

struct php_walk {
	__u8 phase;
	__u8 kind;	 /* enum php_frame_kind, of `function`. */
	bool has_begun;	 /* A frame has been added. */
	bool run_ended;	 /* The next frame belongs to another call of the loop. */
	bool left_fiber; /* The rest of the list runs on another machine stack. */
	__u64 frame;	 /* The next to read. */
	__u64 generator; /* That of the last frame, if it has one. */
	__u64 function;	 /* That of the frame which is being added. */
	union {
		/* The interpreter's register, until the first frame has been added. */
		__u64 live_instruction;
		__u64 file_hash;
	};
	union {
		__u64 saved_instruction;
		__u64 line;
	};
};

#define PHP_WALK(capture) RUNTIME_STATE(struct php_walk, capture, RUNTIME_PHP)
#define PHP_LAYOUT(capture) RUNTIME_LAYOUT(struct php_layout, capture)

static __always_inline void php_start(struct capture *capture)
{
	struct php_walk *walk = PHP_WALK(capture);

	walk->frame =
		runtime_word(capture, capture->runtime.base + PHP_LAYOUT(capture)->current_frame);
	walk->live_instruction =
		unwind_register(&capture->state, ARCH_PHP_INSTRUCTION, walk_read, capture);
	walk->phase = walk->frame ? PHP_AWAIT_LOOP : PHP_DONE;
}

static __always_inline bool php_is_in(const struct php_extent *extent, __u64 offset)
{
	return offset >= extent->start && offset < extent->end;
}

/* Whether the next run of frames belongs just outside the current native frame. */
__noinline int php_is_at_loop(struct capture *capture)
{
	const struct php_layout *layout;
	const struct php_walk *walk;
	bool calls_loop = false;
	__u64 offset;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return 0;
	layout = PHP_LAYOUT(capture);
	walk = PHP_WALK(capture);
	offset = unwind_pc(&capture->state) - capture->mapping.bias;
	if (php_is_in(&layout->loop[0], offset) || php_is_in(&layout->loop[1], offset))
		return 1;
	/* A frame is linked before the loop is called. Waiting would leave the last run out. */
	for (int i = 0; i < PHP_CALLERS_OF_LOOP; i++)
		calls_loop |= php_is_in(&layout->callers_of_loop[i], offset);
	return calls_loop && !walk->has_begun &&
	       runtime_word(capture, walk->frame + PHP_FRAME_FLAGS) & PHP_FRAME_ENDS_RUN &&
	       (__u8)runtime_word(capture,
				  runtime_word(capture, walk->frame + PHP_FRAME_FUNCTION)) !=
		       PHP_TYPE_BUILT_IN;
}

/* Starts on the function of the frame that was just copied. */
__noinline int php_enter_function(struct capture *capture)
{
	struct php_walk *walk;
	__u64 flags, header;
	bool has_name;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	walk = PHP_WALK(capture);
	flags = runtime_field(capture, PHP_FRAME_FLAGS);
	walk->generator =
		flags & PHP_FRAME_IS_GENERATOR ? runtime_field(capture, PHP_FRAME_GENERATOR) : 0;
	walk->saved_instruction = runtime_field(capture, PHP_FRAME_INSTRUCTION);
	walk->function = runtime_field(capture, PHP_FRAME_FUNCTION);
	if (!runtime_copy(capture, walk->function, PHP_FUNCTION_NAME + 8))
		return STACK_UNREADABLE;
	header = runtime_field(capture, 0);
	has_name = runtime_field(capture, PHP_FUNCTION_NAME);
	if ((__u8)header == PHP_TYPE_BUILT_IN) {
		walk->kind = PHP_BUILT_IN;
		walk->file_hash = walk->line = 0;
		walk->phase = has_name ? PHP_READ_NAMES : PHP_READ_FRAME;
		return RUNTIME_AGAIN;
	}
	if ((__u8)header != PHP_TYPE_USER && (__u8)header != PHP_TYPE_EVALUATED)
		return STACK_BAD_ADDRESS;
	if (!has_name)
		walk->kind = walk->frame ? PHP_INCLUDED_FILE : PHP_MAIN_SCRIPT;
	else if ((header & (PHP_IS_CLOSURE | PHP_WRAPS_FUNCTION)) == PHP_IS_CLOSURE)
		walk->kind = PHP_CLOSURE;
	else
		walk->kind = PHP_FUNCTION;
	walk->run_ended = flags & PHP_FRAME_ENDS_RUN;
	/* A trampoline has no code, and is about to be replaced by __call. */
	walk->phase = header & PHP_IS_TRAMPOLINE ? PHP_READ_FRAME : PHP_READ_CODE;
	return RUNTIME_AGAIN;
}

/*
 * Generators that wait in `yield from` are not in the list. One frame without a function, which was
 * just copied, stands for all of them, and each is the child of the one that it waits for.
 */
__noinline int php_enter_waiting_generator(struct capture *capture)
{
	struct php_walk *walk;
	__u64 child;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	walk = PHP_WALK(capture);
	if ((__u32)runtime_word(capture, walk->generator + PHP_GENERATOR_CHILDREN) != 1)
		return STACK_UNSUPPORTED; /* Several wait for it, and they are in a hash table. */
	child = runtime_word(capture, walk->generator + PHP_LAYOUT(capture)->generator_child);
	if (!runtime_copy(capture, runtime_word(capture, child + PHP_GENERATOR_FRAME),
			  PHP_FRAME_SIZE))
		return STACK_UNREADABLE;
	return RUNTIME_AGAIN;
}

/* A fiber's outermost frame is of a built-in function that has no name. */
static __always_inline bool php_is_fiber_start(struct capture *capture, __u64 function)
{
	return (__u8)runtime_word(capture, function) == PHP_TYPE_BUILT_IN &&
	       !runtime_word(capture, function + PHP_FUNCTION_NAME);
}

static __always_inline int php_read_frame(struct capture *capture)
{
	struct php_walk *walk = PHP_WALK(capture);
	__u64 function, owner;
	int result;

	if (!walk->frame) {
		walk->phase = PHP_DONE;
		return walk->left_fiber ? STACK_COMPLETE : RUNTIME_NATIVE;
	}
	if (!runtime_copy(capture, walk->frame, PHP_FRAME_SIZE))
		return STACK_UNREADABLE;
	function = runtime_field(capture, PHP_FRAME_FUNCTION);
	owner = runtime_field(capture, PHP_FRAME_THIS);
	if (!function && owner && walk->generator && walk->generator != owner) {
		result = php_enter_waiting_generator(capture);
		return result == RUNTIME_AGAIN ? php_enter_function(capture) : result;
	}
	if (function && walk->run_ended && !walk->left_fiber) {
		walk->run_ended = false;
		walk->left_fiber = php_is_fiber_start(capture, function);
		if (!walk->left_fiber) {
			walk->phase = PHP_AWAIT_LOOP;
			return RUNTIME_NATIVE;
		}
	}
	walk->frame = runtime_field(capture, PHP_FRAME_PREVIOUS);
	return function ? php_enter_function(capture) : RUNTIME_AGAIN;
}

static __always_inline __u64 php_string_hash(struct capture *capture, __u64 string)
{
	__u64 hash = runtime_word(capture, string + PHP_STRING_HASH), length;

	if (hash)
		return hash;
	length = runtime_word(capture, string + PHP_STRING_LENGTH);
	return runtime_check_add(
		length,
		runtime_word(capture, string + PHP_STRING_TEXT + php_unhashed_offset(length)));
}

static __always_inline int php_push(struct capture *capture, __u64 address, __u64 first_line,
				    __u64 check)
{
	struct php_walk *walk = PHP_WALK(capture);
	union php_identity identity = { 0 };
	union php_place place = { 0 };

	place.address_in_words = address / 8;
	place.line = walk->line >> PHP_LINE_BITS ? 0 : walk->line;
	identity.check = check;
	identity.first_line = first_line >> PHP_LINE_BITS ? 0 : first_line;
	identity.kind = walk->kind;
	walk->has_begun = true;
	walk->phase = PHP_READ_FRAME;
	return runtime_push(capture, place.word, identity.word) ? RUNTIME_AGAIN : STACK_TOO_DEEP;
}

/* Finds the line and the file. That is all there is to a frame that has no name of its own. */
__noinline int php_read_code(struct capture *capture)
{
	__u64 first, size, instruction, file;
	const struct php_layout *layout;
	struct php_walk *walk;
	__u32 first_line;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	layout = PHP_LAYOUT(capture);
	walk = PHP_WALK(capture);
	if (!runtime_copy(capture, walk->function + layout->function_count,
			  (layout->function_file + 16) & ~7U))
		return STACK_UNREADABLE;
	size = (__u64)(__u32)runtime_field(capture, 0) * PHP_INSTRUCTION_SIZE;
	first = runtime_field(capture, layout->function_instructions);
	file = runtime_field(capture, layout->function_file);
	first_line = runtime_field(capture, layout->function_file + 8);
	/* The register is saved only before a call, so the innermost frame may hold anything. */
	instruction = !walk->has_begun && walk->live_instruction - first < size
			      ? walk->live_instruction
			      : walk->saved_instruction;
	walk->line = instruction - first < size && (instruction - first) % PHP_INSTRUCTION_SIZE == 0
			     ? (__u32)runtime_word(capture, instruction + PHP_INSTRUCTION_LINE)
			     : first_line;
	walk->file_hash = php_string_hash(capture, file);
	if (walk->kind != PHP_FUNCTION)
		return php_push(capture, file, first_line, php_check(walk->file_hash, 0, 0));
	walk->phase = PHP_READ_NAMES;
	return RUNTIME_AGAIN;
}

__noinline int php_read_names(struct capture *capture)
{
	struct php_walk *walk;
	__u64 name, class;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	walk = PHP_WALK(capture);
	if (!runtime_copy(capture, walk->function, PHP_FUNCTION_CLASS + 8))
		return STACK_UNREADABLE;
	name = php_string_hash(capture, runtime_field(capture, PHP_FUNCTION_NAME));
	class = runtime_field(capture, PHP_FUNCTION_CLASS);
	if (class)
		class = php_string_hash(capture, runtime_word(capture, class + PHP_CLASS_NAME));
	return php_push(capture, walk->function, 0, php_check(walk->file_hash, name, class));
}

/* A running task's frame takes one step, so that the limit on steps does not cut its stack. */
static __always_inline int php_add_frame(struct capture *capture)
{
	const struct php_walk *walk = PHP_WALK(capture);
	bool at_once = !(capture->flags & STACK_OF_OTHER);
	int result = RUNTIME_AGAIN;

	if (walk->phase == PHP_READ_FRAME) {
		result = php_read_frame(capture);
		if (result != RUNTIME_AGAIN || !at_once)
			return result;
	}
	if (walk->phase == PHP_READ_CODE) {
		result = php_read_code(capture);
		if (result != RUNTIME_AGAIN || !at_once)
			return result;
	}
	return walk->phase == PHP_READ_NAMES ? php_read_names(capture) : result;
}

__noinline int php_leave_jit_code(struct capture *capture)
{
	__u64 inside_loop;

	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	if (!capture->mapping.is_shared)
		return arch_leave_compiled_regex(capture);
	inside_loop = PHP_LAYOUT(capture)->inside_loop;
	if (!inside_loop)
		return RUNTIME_NATIVE;
	capture->state.ip = capture->runtime.base + inside_loop;
	capture->state.in_call = true;
	/* On arm64 some versions move the stack pointer, but all leave x29 as the loop set it. */
	capture->state.by_fp = ARCH_HAS_LINK_REGISTER;
	return STACK_GOES_ON;
}

__noinline int php_step(struct capture *capture)
{
	if (!RUNTIME_LOADED(capture, RUNTIME_PHP))
		return STACK_BAD_ADDRESS;
	runtime_push_native(capture);
	if (capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON)
		return php_leave_jit_code(capture);
	switch (PHP_WALK(capture)->phase) {
	case PHP_START:
		php_start(capture);
		return RUNTIME_AGAIN;
	case PHP_AWAIT_LOOP:
		if (!php_is_at_loop(capture))
			return RUNTIME_NATIVE;
		PHP_WALK(capture)->phase = PHP_READ_FRAME;
		return RUNTIME_AGAIN;
	case PHP_DONE:
		return RUNTIME_NATIVE;
	default:
		return php_add_frame(capture);
	}
}
