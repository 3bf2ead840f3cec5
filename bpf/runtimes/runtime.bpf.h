/*
 * What the step of every language runtime builds on. The walk calls a runtime's step at each frame
 * in the runtime's file, and in the JIT code of a process that runs it. The step returns
 *
 *   RUNTIME_NATIVE   to have the frame added, unless it has been, and unwound as native code;
 *   RUNTIME_AGAIN    to be called again at the same frame;
 *   STACK_GOES_ON    if it has itself moved `capture->state` to the caller;
 *   any other enum stack_end, to end the stack.
 *
 * For a task that is not running, a step whose reads miss is undone and taken again. So a step may
 * change only `capture->state`, its RUNTIME_STATE() and the record, and may read at no more than
 * CAPTURE_CHUNKS places. A runtime's state is all zeros at the start of a walk.
 */
#pragma once

#include "bpf/stacks/mappings.bpf.h"
#include "bpf/unwind/memory.bpf.h"
#include "bpf/unwind/step_cfi.h"

#define RUNTIME_NATIVE STACK_END_COUNT
#define RUNTIME_AGAIN (STACK_END_COUNT + 1)

/*
 * The first test in each of a runtime's global functions. Older kernels verify such a function even
 * if nothing calls it, and this ends that at once unless the runtime has been seen.
 */
#define RUNTIME_LOADED(capture, kind) (RUNTIMES_SEEN & 1 << (kind) && (capture))

#define RUNTIME_LAYOUT(type, capture) RUNTIME_WORDS_AS(const type, (capture)->runtime.layout.words)
#define RUNTIME_STATE(type, capture, kind)                                                         \
	RUNTIME_WORDS_AS(type, (capture)->progress.runtime_state[(kind)-1])

#define RUNTIME_THREAD_SLOTS 1024

/* Where a runtime's struct for a thread was last found. A torn entry fails its check. */
struct thread_hint {
	__u64 check, address;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, RUNTIME_THREAD_SLOTS);
	__type(key, __u32);
	__type(value, struct thread_hint);
} shared_thread_hints SEC(".maps");

/* The word at an address outside the machine's stack, or UNWIND_UNREADABLE. */
__noinline __u64 runtime_word(struct capture *capture, __u64 address)
{
	if (!RUNTIMES_SEEN || !capture || address >> ARCH_PAGE_SHIFT == 0 ||
	    arch_is_kernel_address(address))
		return UNWIND_UNREADABLE;
	return capture->flags & STACK_OF_OTHER ? chunk_word(capture, address) : own_word(address);
}

/* Copies up to RUNTIME_COPY_SIZE bytes, a multiple of 8, for runtime_field(). 0 if it cannot. */
__noinline int runtime_copy(struct capture *capture, __u64 address, __u64 size)
{
	__u64 words[RUNTIME_COPY_SIZE / 8] = { 0 }, *copy;

	if (!RUNTIMES_SEEN || !capture || !size || size > sizeof(words) ||
	    address >> ARCH_PAGE_SHIFT == 0)
		return 0;
	copy = (__u64 *)capture->runtime.copy;
	if (capture->flags & STACK_OF_OTHER) {
		__u64 last = address + size - 8;

#pragma nounroll
		for (__u64 i = 0; i < RUNTIME_COPY_SIZE / 8 && 8 * i < size; i++)
			copy[i] = runtime_word(capture, address + 8 * i);
		/* A page that could not be fetched leaves the rest of its words wanted. */
		return (copy[0] != UNWIND_UNREADABLE ||
			runtime_word(capture, last) != UNWIND_UNREADABLE) &&
		       !capture->wanted;
	}
	OPAQUE(size); /* The compiler checked `size - 1` above, which tells older verifiers nothing.
		       */
	/* On older kernels a copy straight into a map may take a lock. */
	if (size > sizeof(words) || bpf_probe_read_user(words, size, (void *)address))
		return 0;
	__builtin_memcpy(copy, words, sizeof(words));
	return 1;
}

/* The 8 bytes at an offset in the last copy. Cast the result for a smaller field. */
static __always_inline __u64 runtime_field(const struct capture *capture, __u64 offset)
{
	OPAQUE(offset);
	if (offset > RUNTIME_COPY_SIZE)
		return UNWIND_UNREADABLE;
	return *(const __u64 *)(capture->runtime.copy + offset);
}

/* The stack pointer of the current native frame's caller, or 0 if no rule tells it. */
__noinline __u64 runtime_frame_end(struct capture *capture)
{
	__u64 cfa = 0;
	__u32 kind;

	if (!RUNTIMES_SEEN || !capture)
		return 0;
	kind = capture->rule.kind & UNWIND_KIND_MASK;
	if (ARCH_HAS_LINK_REGISTER && capture->state.by_fp && capture->rule.registers == ARCH_SP)
		unwind_correct_sp(&capture->state, &capture->rule, walk_read, capture);
	if (kind >= UNWIND_OFFSET && kind <= UNWIND_PLT)
		unwind_find_cfa(&capture->state, &capture->rule, walk_read, capture, &cfa);
	return cfa;
}

/* Adds the current frame as native code, once. An interpreter does so before its own frames. */
static __always_inline void runtime_push_native(struct capture *capture)
{
	if (!RUNTIMES_SEEN || !capture->progress.pushed)
		walk_push(capture, unwind_pc(&capture->state));
}

static __always_inline __u64 runtime_stack_start(const struct capture *capture)
{
	struct mm_struct___unwind *mm = (void *)capture->mm;

	return PEEK(mm, start_stack);
}

/* A process shares this id with those that it forks, so each of their functions is named once. */
static __always_inline __u64 runtime_code_id(const struct capture *capture)
{
	struct task_struct *task = (void *)capture->task;
	const struct cred *cred = PEEK(task, real_cred);
	__u64 hash = hash_add(capture->runtime.layout.file, capture->runtime.base);

	hash = hash_add(hash, runtime_stack_start(capture));
	return code_id(CODE_MANAGED, hash_add(hash, PEEK(cred, uid.val)));
}

/* Starts a run of frames of the current runtime, and tells the daemon of it once in an epoch. */
__noinline int runtime_begin_frames(struct capture *capture)
{
	struct runtime_record *record;
	__u64 code, *slot;

	if (!RUNTIMES_SEEN || !capture)
		return 0;
	code = runtime_code_id(capture);
	capture_push(capture, code);
	capture->progress.last_code = code;
	capture->progress.managed = true;
	slot = sent_slot(capture, code);
	if (!slot)
		return 0;
	record = &capture->runtime.record;
	*record = (struct runtime_record){ RECORD_RUNTIME, code, capture->runtime.layout.file,
					   capture->runtime.base, runtime_stack_start(capture) };
	if (!bpf_ringbuf_output(&shared_records, record, sizeof(*record), BPF_RB_NO_WAKEUP))
		*slot = sent_tag(capture, code);
	return 0;
}

/*
 * Adds a frame of the language: two words that the runtime's reader turns into a name, a file and a
 * line. Equal words must mean the same place in the same function for as long as the process and
 * its forks live, so they include a check value. False if the stack is full.
 */
static __always_inline bool runtime_push(struct capture *capture, __u64 first, __u64 second)
{
	if (capture->record.words > STACK_WORDS - 3)
		return false;
	if (capture->wanted) /* The step is about to be undone. */
		return true;
	if (capture->progress.last_code >> CODE_KIND_SHIFT != CODE_MANAGED)
		runtime_begin_frames(capture);
	capture_push(capture, first & RUNTIME_WORD_MASK);
	capture_push(capture, second & RUNTIME_WORD_MASK);
	return true;
}

static __always_inline __u64 thread_hint_key(const struct capture *capture)
{
	struct task_struct *task = (void *)capture->task;

	return hash_add(capture->runtime.base, PEEK(task, pid));
}

static __always_inline struct thread_hint *thread_hint(__u64 key)
{
	__u32 index = key % RUNTIME_THREAD_SLOTS;

	return bpf_map_lookup_elem(&shared_thread_hints, &index);
}

/* What runtime_remember_thread() was last told for this thread, or 0. It may be out of date. */
static __always_inline __u64 runtime_recall_thread(const struct capture *capture)
{
	__u64 key = thread_hint_key(capture), address;
	const struct thread_hint *hint = thread_hint(key);

	if (!hint)
		return 0;
	address = READ_ONCE(hint->address);
	return (READ_ONCE(hint->check) ^ address) == key ? address : 0;
}

static __always_inline void runtime_remember_thread(const struct capture *capture, __u64 address)
{
	__u64 key = thread_hint_key(capture);
	struct thread_hint *hint = thread_hint(key);

	if (hint)
		*hint = (struct thread_hint){ key ^ address, address };
}
