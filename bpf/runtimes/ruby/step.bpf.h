/*
 * Ruby keeps each fiber's frames in an array, which the thread-local variable ruby_current_ec leads
 * to. A frame that is marked FINISH is the first that one call of rb_vm_exec() runs, so the step
 * adds the frames up to that mark just outside each such call. YJIT keeps the same array.
 *
 * Frames that no call accounts for, as in a thread that only runs a C method, are added at the
 * native frame that holds the outermost tag. Tags are the list on the C stack that exceptions use.
 */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "include/bpf/runtimes/ruby.h"

#ifdef __TARGET_ARCH_x86
#include "bpf/runtimes/ruby/arch/x86/yjit.bpf.h"
#else
#include "bpf/runtimes/ruby/arch/arm64/yjit.bpf.h"
#endif

/* The flags of an environment, which holds a frame's variables. */
#define RUBY_ENV_LOCAL 0x2 /* It is not nested in another, as a block's is. */
#define RUBY_ENV_FINISH 0x20
#define RUBY_ENV_C_FRAME 0x80
#define RUBY_ENV_KIND_MASK 0x7fff0001
#define RUBY_ENV_C_METHOD 0x55550001
#define RUBY_ENV_DUMMY 0x79990001

#define RUBY_STACK_MAX_WORDS (1 << 28)
#define RUBY_NESTING_MAX 32
/* Once a record is this long, the rest of it is kept for Ruby's frames. */
#define RUBY_CROWDED_WORDS (STACK_WORDS * 3 / 4)

/* The start of rb_execution_context_t. */
struct ruby_context {
	__u64 stack, stack_words, frame, tag;
};

/* The start of rb_control_frame_t. */
struct ruby_frame {
	__u64 pc, sp, iseq, self, environment;
};

/* An environment's address is that of the last of these. */
struct ruby_environment {
	__u64 method, outer, flags;
};

enum ruby_phase {
	RUBY_START,
	RUBY_FIND_CONTEXT,
	RUBY_AWAIT_LOOP,
	RUBY_READ_FRAME,
	RUBY_FIND_METHOD,
	RUBY_ADD_FRAME,
	RUBY_DONE,
};

struct ruby_walk {
	__u64 next; /* The next frame, or the next word that may point to the context. */
	__u64 tag;  /* The innermost that the native walk has not passed. */
	/* Of the frame that is being added. */
	__u64 iseq, pc;
	union {
		__u64 environment;
		__u64 method;
	};
	__u16 left; /* How many frames, or words, there are from `next`. */
	__u8 phase, nesting;
	bool ends_run;	   /* The frame that is being added is the last for this native frame. */
	bool takes_all;	   /* All that are left belong to this native frame. */
	bool is_innermost; /* No frame has been read yet. */
	bool met_jit;	   /* The sample is in JIT code, or in a function that such code called. */
};

#define RUBY_WALK(capture) RUNTIME_STATE(struct ruby_walk, capture, RUNTIME_RUBY)
#define RUBY_LAYOUT(capture) RUNTIME_LAYOUT(struct ruby_layout, capture)

/* A copy that lasts until the next, or NULL. */
#define RUBY_READ(type, capture, address)                                                          \
	(runtime_copy(capture, address, sizeof(type)) ? (const type *)(capture)->runtime.copy      \
						      : NULL)

/* Starts on the frames of the context that a word points to, if that is one. */
__noinline int ruby_enter_context(struct capture *capture, __u64 variable)
{
	const struct ruby_context *context;
	struct ruby_walk *walk;
	__u64 size, used;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return 0;
	walk = RUBY_WALK(capture);
	size = RUBY_LAYOUT(capture)->frame_size;
	context = RUBY_READ(struct ruby_context, capture, runtime_word(capture, variable));
	if (!context || context->stack_words > RUBY_STACK_MAX_WORDS)
		return 0;
	used = context->stack + 8 * context->stack_words - context->frame;
	if (!used || used > 8 * context->stack_words || used % size)
		return 0;
	walk->next = context->frame;
	walk->left = used / size < STACK_WORDS ? used / size : STACK_WORDS;
	walk->tag = context->tag;
	walk->is_innermost = true;
	walk->phase = RUBY_AWAIT_LOOP;
	return 1;
}

static __always_inline __u64 ruby_tls_block(struct capture *capture, __u64 thread)
{
	const struct ruby_layout *layout = RUBY_LAYOUT(capture);
	__u64 module = 1, table;

	if (layout->tls_distance)
		return thread + runtime_word(capture, capture->runtime.base + layout->tls_distance);
	if (layout->tls_module)
		module = runtime_word(capture, capture->runtime.base + layout->tls_module);
	table = runtime_word(capture, thread + layout->tls_table);
	return runtime_word(capture, table + module * layout->tls_entry_size);
}

/* What is remembered is a distance from the thread's pointer, so it is never another's variable. */
static __always_inline void ruby_start(struct capture *capture)
{
	const struct ruby_layout *layout = RUBY_LAYOUT(capture);
	__u64 thread = arch_thread_pointer(capture->task);
	__u64 distance = runtime_recall_thread(capture);
	struct ruby_walk *walk = RUBY_WALK(capture);

	if (distance && ruby_enter_context(capture, thread + distance))
		return;
	walk->next = ruby_tls_block(capture, thread) + layout->tls_start;
	walk->left = layout->tls_words;
	walk->phase = RUBY_FIND_CONTEXT;
}

/* A stripped file does not say which of its thread-local words it is, so each is tried. */
static __always_inline void ruby_find_context(struct capture *capture)
{
	struct ruby_walk *walk = RUBY_WALK(capture);
	__u64 variable = walk->next;

	walk->next += 8;
	if (!walk->left--)
		walk->phase = RUBY_DONE;
	else if (ruby_enter_context(capture, variable) && !capture->wanted)
		runtime_remember_thread(capture, variable - arch_thread_pointer(capture->task));
}

/* Passes the tags up to the end of the native frame, and starts a run if any belongs there. */
__noinline int ruby_await_loop(struct capture *capture)
{
	struct ruby_walk *walk;
	__u64 tag;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	walk = RUBY_WALK(capture);
	tag = walk->tag;
	if (tag && tag < runtime_frame_end(capture)) {
		walk->tag = walk_read(capture, tag + RUBY_LAYOUT(capture)->tag_previous);
		if (walk->tag <= tag || walk->tag == UNWIND_UNREADABLE)
			walk->tag = 0;
		walk->takes_all = !walk->tag && tag >= capture->state.registers[ARCH_SP];
		return RUNTIME_AGAIN;
	}
	walk->takes_all |= capture->record.words > RUBY_CROWDED_WORDS;
	if (!walk->takes_all && !ruby_holds(&RUBY_LAYOUT(capture)->loop,
					    unwind_pc(&capture->state) - capture->runtime.base))
		return RUNTIME_NATIVE;
	walk->phase = RUBY_READ_FRAME;
	return RUNTIME_AGAIN;
}

/* Goes on to the next frame, or back to the native walk. */
static __always_inline int ruby_end_frame(struct ruby_walk *walk)
{
	bool goes_on = walk->left && (walk->takes_all || !walk->ends_run);

	if (!walk->left)
		walk->phase = RUBY_DONE;
	else
		walk->phase = goes_on ? RUBY_READ_FRAME : RUBY_AWAIT_LOOP;
	walk->is_innermost = false;
	return goes_on ? RUNTIME_AGAIN : RUNTIME_NATIVE;
}

/* Whether the sample is in rb_vm_exec() or the interpreter's core, and not in what those call. */
static __always_inline bool ruby_is_in_core(struct capture *capture)
{
	return capture->progress.frames <= 2 && !RUBY_WALK(capture)->met_jit;
}

__noinline int ruby_read_frame(struct capture *capture)
{
	const struct ruby_frame *frame;
	struct ruby_walk *walk;
	__u64 flags, kind;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	walk = RUBY_WALK(capture);
	frame = RUBY_READ(struct ruby_frame, capture, walk->next);
	flags = frame ? runtime_word(capture, frame->environment) : UNWIND_UNREADABLE;
	if (flags == UNWIND_UNREADABLE || !(flags & 1))
		return STACK_UNREADABLE;
	/* The frames of this call of rb_vm_exec() have all returned, and it is about to. */
	if (flags & RUBY_ENV_C_FRAME && walk->is_innermost && !walk->takes_all &&
	    ruby_is_in_core(capture)) {
		walk->ends_run = true;
		return ruby_end_frame(walk);
	}
	kind = flags & RUBY_ENV_KIND_MASK;
	walk->next += RUBY_LAYOUT(capture)->frame_size;
	walk->left--;
	walk->ends_run = false;
	/* Ruby's own backtraces leave these out: a block written in C, and mere markers. */
	if (kind != RUBY_ENV_C_METHOD && (flags & RUBY_ENV_C_FRAME || kind == RUBY_ENV_DUMMY ||
					  (flags & RUBY_ENV_FINISH && !frame->pc)))
		return ruby_end_frame(walk);
	walk->ends_run = flags & RUBY_ENV_FINISH;
	walk->iseq = kind == RUBY_ENV_C_METHOD ? 0 : frame->iseq;
	walk->pc = frame->pc;
	walk->environment = frame->environment;
	walk->nesting = 0;
	walk->phase = RUBY_FIND_METHOD;
	return RUNTIME_AGAIN;
}

/* The method's entry is in its own environment, which those of its blocks lead out to. */
__noinline int ruby_find_method(struct capture *capture)
{
	const struct ruby_environment *environment;
	struct ruby_walk *walk;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	walk = RUBY_WALK(capture);
	environment =
		RUBY_READ(struct ruby_environment, capture,
			  walk->environment - __builtin_offsetof(struct ruby_environment, flags));
	if (!environment || walk->nesting++ > RUBY_NESTING_MAX)
		return STACK_UNREADABLE;
	if (environment->flags & RUBY_ENV_LOCAL) {
		walk->method = environment->method;
		walk->phase = RUBY_ADD_FRAME;
	} else {
		walk->environment = environment->outer & ~3ULL;
	}
	return RUNTIME_AGAIN;
}

/* Returns the check value of the frame's method, and forgets what is not a method's entry. */
static __always_inline __u64 ruby_read_method(struct capture *capture)
{
	struct ruby_walk *walk = RUBY_WALK(capture);
	const struct ruby_method *method = RUBY_READ(struct ruby_method, capture, walk->method);

	/* Once a method sets $~ or $_, the object that holds those also holds the entry. */
	if (method && ruby_is_internal(method->flags, RUBY_SPECIAL_VARIABLES)) {
		walk->method = method->defined_class;
		method = RUBY_READ(struct ruby_method, capture, walk->method);
	}
	if (method && ruby_is_internal(method->flags, RUBY_METHOD_ENTRY))
		return ruby_check_method(method);
	/* No check matches this, so the method is unnamed rather than without its class. */
	if (!method && walk->method)
		return UNWIND_UNREADABLE;
	walk->method = 0;
	return 0;
}

__noinline int ruby_add_frame(struct capture *capture)
{
	const struct ruby_iseq_body *body;
	struct ruby_walk *walk;
	__u64 check, position = 0;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	walk = RUBY_WALK(capture);
	check = ruby_read_method(capture);
	if (walk->iseq) {
		body = RUBY_READ(struct ruby_iseq_body, capture,
				 runtime_word(capture, walk->iseq + RUBY_ISEQ_BODY));
		if (!body)
			return STACK_UNREADABLE;
		check = ruby_check_iseq(check, body);
		position = (walk->pc - body->instructions) / 8;
		/* It has not begun, and the call of rb_vm_exec() that will run it is yet to come.
		 */
		if (!position && walk->ends_run && walk->is_innermost && !walk->met_jit &&
		    !ruby_is_in_core(capture)) {
			walk->ends_run = false;
			return ruby_end_frame(walk);
		}
		/* YJIT sets a frame's pc only when it calls something. */
		if (position > body->size || position > RUBY_NUMBER_MASK)
			position = 0;
	}
	if (!runtime_push(capture, ruby_word(walk->iseq, position), ruby_word(walk->method, check)))
		return STACK_TOO_DEEP;
	return ruby_end_frame(walk);
}

/* Takes a frame through its phases at once, unless each may have to wait for its memory. */
static __always_inline int ruby_step_frame(struct capture *capture)
{
	bool is_own = !(capture->flags & STACK_OF_OTHER);
	const struct ruby_walk *walk = RUBY_WALK(capture);
	int result = RUNTIME_AGAIN;

	if (walk->phase == RUBY_READ_FRAME) {
		result = ruby_read_frame(capture);
		if (!is_own)
			return result;
	}
	if (walk->phase == RUBY_FIND_METHOD) {
		result = ruby_find_method(capture);
		if (!is_own)
			return result;
	}
	return walk->phase == RUBY_ADD_FRAME ? ruby_add_frame(capture) : result;
}

/* If the code is not YJIT's the walk may end here, so the frames that are left come now. */
static __always_inline int ruby_step_jit(struct capture *capture)
{
	struct ruby_walk *walk = RUBY_WALK(capture);
	int result = yjit_step(capture);

	walk->met_jit |= capture->progress.frames <= 2;
	if (result != RUNTIME_NATIVE || walk->phase == RUBY_DONE)
		return result;
	walk->takes_all = true;
	walk->phase = RUBY_READ_FRAME;
	return RUNTIME_AGAIN;
}

__noinline int ruby_step(struct capture *capture)
{
	bool in_jit;

	if (!RUNTIME_LOADED(capture, RUNTIME_RUBY))
		return STACK_BAD_ADDRESS;
	in_jit = capture->mapping.code >> CODE_KIND_SHIFT == CODE_ANON;
	runtime_push_native(capture);
	switch (RUBY_WALK(capture)->phase) {
	case RUBY_START:
		ruby_start(capture);
		return RUNTIME_AGAIN;
	case RUBY_FIND_CONTEXT:
		ruby_find_context(capture);
		return RUNTIME_AGAIN;
	case RUBY_AWAIT_LOOP:
		return in_jit ? ruby_step_jit(capture) : ruby_await_loop(capture);
	case RUBY_DONE:
		return in_jit ? ruby_step_jit(capture) : RUNTIME_NATIVE;
	default:
		return ruby_step_frame(capture);
	}
}
