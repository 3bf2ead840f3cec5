/*
 * CPython keeps its frames in a list for each thread. The step finds that list, and adds each run
 * of frames just outside the call of the interpreter's loop that executes them.
 *
 * The thread is found by its pthread id in the interpreter's list, which needs no knowledge of the
 * C library and works for a thread that has given up the GIL. From 3.10 a call of the loop leaves a
 * struct on the C stack, whose address tells which native frame it is.
 */
#pragma once

#include "bpf/runtimes/runtime.bpf.h"
#include "include/bpf/runtimes/python.h"

/* From 3.12, a frame with this owner or a later one only marks where C called the loop. */
#define PYTHON_OWNED_BY_C 3
#define PYTHON_THREADS_AT_ONCE 16
#define PYTHON_THREAD_STATE_SIZE 1024

enum python_phase {
	PYTHON_START,
	PYTHON_FIND_THREAD,
	PYTHON_FIND_BOUNDARY,
	PYTHON_AWAIT_LOOP,
	PYTHON_ADD_FRAMES,
	PYTHON_DONE,
};

struct python_walk {
	__u64 phase;
	__u64 interpreter, thread; /* While the thread is sought. */
	__u64 frame;		   /* The next to add. */
	__u64 boundary;		   /* On the C stack, in the call of the loop that runs `frame`. */
};

#define PYTHON_WALK(capture) RUNTIME_STATE(struct python_walk, capture, RUNTIME_PYTHON)
#define PYTHON_LAYOUT(capture) RUNTIME_LAYOUT(struct python_layout, capture)

static __always_inline bool python_is_pointer(__u64 word)
{
	return word && word != UNWIND_UNREADABLE;
}

/* Starts on a thread state's frames, if it is this thread's and has any. */
__noinline int python_enter_thread(struct capture *capture, __u64 thread)
{
	const struct python_layout *layout;
	struct python_walk *walk;
	__u64 cframe = 0, frame;

	if (!RUNTIME_LOADED(capture, RUNTIME_PYTHON))
		return 0;
	layout = PYTHON_LAYOUT(capture);
	walk = PYTHON_WALK(capture);
	if (runtime_word(capture, thread + layout->thread_id) != arch_pthread_self(capture->task))
		return 0;
	if (layout->thread_cframe)
		cframe = runtime_word(capture, thread + layout->thread_cframe);
	frame = runtime_word(capture, layout->thread_frame ? thread + layout->thread_frame
							   : cframe + layout->cframe_frame);
	/* From 3.15 the list ends with a frame inside the thread state. */
	if (!python_is_pointer(frame) || frame - thread < PYTHON_THREAD_STATE_SIZE)
		return 0;
	walk->frame = frame;
	walk->boundary = cframe ?: frame;
	walk->phase = layout->minor >= 13 ? PYTHON_FIND_BOUNDARY : PYTHON_AWAIT_LOOP;
	return 1;
}

static __always_inline void python_start(struct capture *capture)
{
	struct python_walk *walk = PYTHON_WALK(capture);
	__u64 thread = runtime_recall_thread(capture);

	if (thread && python_enter_thread(capture, thread))
		return;
	walk->interpreter = runtime_word(
		capture, capture->runtime.base + PYTHON_LAYOUT(capture)->first_interpreter);
	walk->phase = PYTHON_FIND_THREAD;
}

/* Tries one thread state, or moves to the next interpreter. 0 once the search is over. */
__noinline int python_try_thread(struct capture *capture)
{
	const struct python_layout *layout;
	struct python_walk *walk;

	if (!RUNTIME_LOADED(capture, RUNTIME_PYTHON))
		return 0;
	layout = PYTHON_LAYOUT(capture);
	walk = PYTHON_WALK(capture);
	if (python_is_pointer(walk->thread)) {
		if (python_enter_thread(capture, walk->thread)) {
			runtime_remember_thread(capture, walk->thread);
			return 0;
		}
		walk->thread = runtime_word(capture, walk->thread + layout->thread_next);
	} else if (python_is_pointer(walk->interpreter)) {
		walk->thread =
			runtime_word(capture, walk->interpreter + layout->interpreter_threads);
		walk->interpreter =
			runtime_word(capture, walk->interpreter + layout->interpreter_next);
	} else {
		walk->phase = PYTHON_DONE;
	}
	return walk->phase != PYTHON_DONE && !(capture->flags & STACK_OF_OTHER);
}

static __always_inline bool python_read_frame(struct capture *capture, __u64 frame)
{
	const struct python_layout *layout = PYTHON_LAYOUT(capture);

	return runtime_copy(capture, frame + layout->frame_start, layout->frame_size);
}

/* From 3.13 the only struct on the C stack is the frame that ends the run. */
static __always_inline int python_find_boundary(struct capture *capture)
{
	const struct python_layout *layout = PYTHON_LAYOUT(capture);
	struct python_walk *walk = PYTHON_WALK(capture);

	if (!python_read_frame(capture, walk->boundary))
		return STACK_UNREADABLE;
	if ((__u8)runtime_field(capture, layout->frame_boundary) >= PYTHON_OWNED_BY_C)
		walk->phase = PYTHON_AWAIT_LOOP;
	else
		walk->boundary = runtime_field(capture, layout->frame_previous);
	/* A frame that is being linked in may have no caller yet. */
	if (!walk->boundary)
		walk->phase = PYTHON_AWAIT_LOOP;
	return RUNTIME_AGAIN;
}

static __always_inline bool python_is_at_loop(struct capture *capture)
{
	const struct python_layout *layout = PYTHON_LAYOUT(capture);
	__u64 offset = unwind_pc(&capture->state) - capture->mapping.bias;

	if (layout->minor >= 10)
		return PYTHON_WALK(capture)->boundary < runtime_frame_end(capture);
	return (offset >= layout->loop[0].start && offset < layout->loop[0].end) ||
	       (offset >= layout->loop[1].start && offset < layout->loop[1].end);
}

/* The position plus one, in the frame that was just copied, as that version's line table counts. */
static __always_inline __u64 python_position(struct capture *capture, __u64 code)
{
	const struct python_layout *layout = PYTHON_LAYOUT(capture);
	__u64 position = runtime_field(capture, layout->frame_position);
	__u64 bytecode = code + layout->code_bytecode;
	__u32 copy = 0;

	if (!layout->code_bytecode)
		return (__u32)(position + 1);
	/* In a free-threaded build each thread may run a copy of its own. */
	if (layout->code_bytecode_copies)
		copy = runtime_field(capture, layout->frame_bytecode_copy);
	if (copy)
		bytecode = runtime_word(capture,
					runtime_word(capture, code + layout->code_bytecode_copies) +
						8 + 8ULL * copy);
	return (position + 2 - bytecode) / 2;
}

/* Adds the frame that was just copied. */
__noinline int python_push(struct capture *capture)
{
	const struct python_layout *layout;
	__u64 code, position, hash;

	if (!RUNTIME_LOADED(capture, RUNTIME_PYTHON))
		return STACK_BAD_ADDRESS;
	layout = PYTHON_LAYOUT(capture);
	code = runtime_field(capture, layout->frame_code) & ~7ULL; /* From 3.14 it has a tag. */
	position = python_position(capture, code);
	if (position > PYTHON_POSITION_MASK)
		position = 0;
	if (!runtime_copy(capture, code + layout->code_start, layout->code_size))
		return STACK_UNREADABLE;
	hash = runtime_word(capture,
			    runtime_field(capture, layout->code_name) + layout->string_hash);
	position |= python_check(hash, runtime_field(capture, 0),
				 runtime_field(capture, layout->code_file),
				 runtime_field(capture, layout->code_lines));
	return runtime_push(capture, code, position) ? RUNTIME_AGAIN : STACK_TOO_DEEP;
}

static __always_inline int python_add_frame(struct capture *capture)
{
	const struct python_layout *layout = PYTHON_LAYOUT(capture);
	struct python_walk *walk = PYTHON_WALK(capture);
	bool is_marker, is_last;
	int result = RUNTIME_AGAIN;
	__u8 boundary;

	if (!python_read_frame(capture, walk->frame))
		return STACK_UNREADABLE;
	boundary = runtime_field(capture, layout->frame_boundary);
	is_marker = layout->minor >= 12 && boundary >= PYTHON_OWNED_BY_C;
	is_last = is_marker || layout->minor <= 10 || (layout->minor == 11 && boundary);
	walk->frame = runtime_field(capture, layout->frame_previous);
	if (!is_marker)
		result = python_push(capture);
	if (result != RUNTIME_AGAIN || (walk->frame && !is_last))
		return result;
	if (!walk->frame)
		walk->phase = PYTHON_DONE;
	else
		walk->phase = layout->minor >= 13 ? PYTHON_FIND_BOUNDARY : PYTHON_AWAIT_LOOP;
	walk->boundary = layout->thread_cframe
				 ? runtime_word(capture, walk->boundary + layout->cframe_previous)
				 : walk->frame;
	return RUNTIME_NATIVE;
}

__noinline int python_step(struct capture *capture)
{
	if (!RUNTIME_LOADED(capture, RUNTIME_PYTHON))
		return STACK_BAD_ADDRESS;
	runtime_push_native(capture);
	switch (PYTHON_WALK(capture)->phase) {
	case PYTHON_START:
		python_start(capture);
		return RUNTIME_AGAIN;
	case PYTHON_FIND_THREAD:
#pragma nounroll
		for (int i = 0; i < PYTHON_THREADS_AT_ONCE && python_try_thread(capture); i++)
			;
		return RUNTIME_AGAIN;
	case PYTHON_FIND_BOUNDARY:
		return python_find_boundary(capture);
	case PYTHON_AWAIT_LOOP:
		if (!python_is_at_loop(capture))
			return RUNTIME_NATIVE;
		PYTHON_WALK(capture)->phase = PYTHON_ADD_FRAMES;
		return RUNTIME_AGAIN;
	case PYTHON_ADD_FRAMES:
		return python_add_frame(capture);
	default:
		return RUNTIME_NATIVE;
	}
}
