/*
 * The working space of one stack capture, and the way up to the daemon.
 *
 * The functions of the unwinder are global, so that the verifier checks each once. It then cannot
 * know that a pointer argument is not NULL, which is why they all test it.
 */
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/common.bpf.h"
#include "bpf/stacks/files.bpf.h"
#include "bpf/stacks/vma.bpf.h"
#include "bpf/unwind/registers.h"
#include "include/bpf/deferred.h"
#include "include/bpf/runtimes/runtimes.h"

#define RUNTIMES_SEEN HOST_FACT(HOST_RUNTIMES)

#define STACK_KERNEL 0x1
/* Ignored for a task that has no user part. Leave it out in interrupt context. */
#define STACK_USER 0x2
/* With STACK_USER alone, in a uprobe at a function's entry or exit, where it has no frame. */
#define STACK_NO_FRAME 0x4
#define STACK_OF_OTHER 0x10 /* Set by stack_capture_task(). */

#define CAPTURE_SAMPLER_SLOT 0 /* Others leave it to the sampler. */
#define CAPTURE_MAPPINGS 4
#define CAPTURE_KNOWN_CODE 8
#define CAPTURE_CHUNKS 6
#define CAPTURE_CHUNK_SIZE 512ULL

#define RUNTIME_STATE_WORDS 6
#define RUNTIME_COPY_SIZE 96

#define HASHED_AT_ONCE 8
#define WAKE_PERIOD_NS 40000000ULL
#define YOUNG_PROCESS_NS 2000000000ULL
#define SENT_EPOCH_MASK 0xffffffULL

/* An executable mapping. */
struct mapping {
	__u64 start, end;
	__u64 bias; /* An address less this is its offset in the code. */
	__u64 code;
	struct unwind_table table;
	__u32 runtime; /* enum runtime_kind */
	bool is_shared;
};

/* Code that has been announced in this epoch, and has a table. */
struct known_code {
	__u64 tag; /* Its cache_tag(). */
	struct unwind_table table;
	__u64 runtime;
};

/* A copy of some of a task's stack. */
struct chunk {
	__u64 address, size;
	__u8 bytes[CAPTURE_CHUNK_SIZE];
};

/* How far a walk has come, beside the registers. */
struct walk_progress {
	__u64 last_code;  /* The code id that applies to the next word of the record. */
	__u32 frames;	  /* Native ones. */
	bool pushed;	  /* The current frame is in the record. */
	bool unfinished;  /* A runtime has more to do at the current frame. */
	bool managed;	  /* The record has frames of a language. */
	bool unknown_jit; /* It has JIT code that no runtime has claimed, or not yet. */
	__u64 runtime_state[RUNTIME_KIND_COUNT - 1][RUNTIME_STATE_WORDS];
};

/* The runtime that the current mapping belongs to. */
struct current_runtime {
	__u64 tag; /* The cache_tag() of the key that `layout` was found under. */
	struct runtime_layout layout;
	__u64 base; /* The address of offset 0 in its file. */
	__u8 copy[RUNTIME_COPY_SIZE + 8];
	struct runtime_record record;
};

#define SEARCH_DATA_RANGES 4

/* How far the search of a stack has come, for a walk that is deferred. */
struct stack_search {
	__u64 next, top;
	__u64 searches; /* Of the tree of mappings. */
	struct address_range {
		__u64 start, size;
	} data[SEARCH_DATA_RANGES]; /* Recent mappings that are not executable. */
	__u64 data_count;
};

struct capture {
	__u64 busy;
	__u64 task, mm;
	__u32 flags;
	__u64 woke_ns;	  /* When it last woke the daemon to name frames. */
	__u64 trampoline; /* What uretprobes put in place of return addresses, or 0. */
	struct stack_control control;

	struct unwind_state state;
	struct walk_progress progress;
	struct current_runtime runtime;
	union {
		struct unwind_rule rule;
		__u64 rule_bits;
	};
	struct mapping mapping; /* That of the current frame. */
	struct mapping recent[CAPTURE_MAPPINGS];
	__u64 recent_count;
	struct known_code known[CAPTURE_KNOWN_CODE]; /* Outlasts the capture. */

	struct chunk chunks[CAPTURE_CHUNKS];
	__u64 chunk_count;
	__u64 wanted; /* The first address that a step did not find in the chunks, or 0. */

	union {
		struct {
			struct unwind_state state;
			struct walk_progress progress;
			__u16 words;
		} before_step;
		struct arch_regs regs;
		struct maple_copy node;
		struct path_walk path;
	};
	union {
		struct stack_record record;
		struct deferred_record deferred; /* Once the record has been sent. */
	};
	struct stack_search search;
	__u64 defer_after_ns;
};

/*
 * CAPTURE_SLOTS for each of HOST_CAPTURE_CPUS. A per-CPU array would have them for every possible
 * CPU, and a virtual machine with two CPUs may declare hundreds.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, CAPTURE_SLOTS);
	__type(key, __u32);
	__type(value, struct capture);
} shared_captures SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_control);
} shared_stack_control SEC(".maps");

/* The daemon sizes these two. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sent_set);
} shared_sent SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} shared_records SEC(".maps");

/* This CPU's first free capture from that slot on, or NULL. CPUs that were added later share. */
static __always_inline struct capture *capture_take(__u32 first_slot)
{
	__u32 cpu = bpf_get_smp_processor_id() % (__u32)HOST_FACT(HOST_CAPTURE_CPUS);

	for (__u32 slot = first_slot; slot < CAPTURE_SLOTS; slot++) {
		__u32 index = cpu * CAPTURE_SLOTS + slot;
		struct capture *capture = bpf_map_lookup_elem(&shared_captures, &index);

		if (capture && __sync_lock_test_and_set(&capture->busy, 1) == 0)
			return capture;
	}
	return NULL;
}

static __always_inline void capture_release(struct capture *capture)
{
	/* An exchange orders the earlier writes before it, for another CPU that takes the capture.
	 */
	__sync_lock_test_and_set(&capture->busy, 0);
}

static __always_inline void capture_push(struct capture *capture, __u64 word)
{
	__u64 at = capture->record.words;

	OPAQUE(at);
	if (at < STACK_WORDS) {
		capture->record.word[at] = word;
		capture->record.words = at + 1;
	}
}

/*
 * What a capture has cached of tables and layouts is good for as long as this stays the same.
 * Programs from before and after a runtime was seen share the captures, but must not share that.
 */
static __always_inline __u64 cache_tag(const struct capture *capture, __u64 code)
{
	return code ^ RUNTIMES_SEEN << 56 ^ (__u64)capture->control.layout_changes << 32 ^
	       capture->control.epoch;
}

static __always_inline __u64 sent_tag(const struct capture *capture, __u64 id)
{
	return id << 24 | (capture->control.epoch & SENT_EPOCH_MASK);
}

/*
 * Where to note an id once it is sent, or NULL if it has been in this epoch. This takes no lock:
 * a race or a full set only sends something twice.
 */
static __always_inline __u64 *sent_slot(const struct capture *capture, __u64 id)
{
	__u32 index = id >> 40 & (capture->control.sent_sets - 1);
	struct sent_set *set = bpf_map_lookup_elem(&shared_sent, &index);
	__u64 tag = sent_tag(capture, id);

	if (!set)
		return NULL;
	for (int i = 0; i < SENT_WAYS; i++) {
		if (set->tag[i] == tag)
			return NULL;
		if ((set->tag[i] ^ tag) & SENT_EPOCH_MASK)
			return &set->tag[i];
	}
	return &set->tag[bpf_get_prandom_u32() % SENT_WAYS];
}

struct hashing {
	struct capture *capture;
};

static long capture_hash_words(__u64 round, struct hashing *hashing)
{
	struct stack_record *record = &hashing->capture->record;
	__u64 first = round * HASHED_AT_ONCE % STACK_WORDS, id = record->id;

#pragma unroll
	for (__u64 i = 0; i < HASHED_AT_ONCE; i++) {
		__u64 in_use = (first + i - record->words) >> 63;

		OPAQUE(in_use);
		id = hash_add(id, record->word[first + i] & -in_use);
	}
	record->id = id;
	return 0;
}

static __always_inline __u32 capture_pid(const struct capture *capture)
{
	struct task_struct *task = (void *)capture->task;

	return PEEK(task, tgid);
}

/* Frames of a language must be named while their process lives, and a young one may end soon. */
static __always_inline bool capture_is_urgent(struct capture *capture)
{
	struct task_struct *task = (void *)capture->task;
	__u64 now;

	if (!RUNTIMES_SEEN || !capture->progress.managed)
		return false;
	now = bpf_ktime_get_boot_ns();
	if (now - capture->woke_ns < WAKE_PERIOD_NS &&
	    now - BPF_CORE_READ(task, group_leader, start_boottime) > YOUNG_PROCESS_NS)
		return false;
	capture->woke_ns = now;
	return true;
}

/* Gives the stack its id, and sends it unless that was done in this epoch. */
__noinline __u64 capture_send(struct capture *capture)
{
	struct hashing hashing = { capture };
	struct stack_record *record;
	__u64 words, *slot, wake;

	if (!capture)
		return 0;
	record = &capture->record;
	if (!record->words && record->end == STACK_COMPLETE)
		return 0;
	record->id = hash_add(record->end, (__u64)record->words << 32 | record->kernel_words << 16);
	bpf_loop((record->words + HASHED_AT_ONCE - 1) / HASHED_AT_ONCE, capture_hash_words,
		 &hashing, 0);
	record->id &= ~STACK_ID_PROVISIONAL;
	if (record->end == STACK_TABLE_PENDING || record->end == STACK_TASK_BUSY ||
	    (RUNTIMES_SEEN && capture->progress.unknown_jit))
		record->id |= STACK_ID_PROVISIONAL;

	slot = sent_slot(capture, record->id);
	words = record->words;
	OPAQUE(words);
	if (!slot || words > STACK_WORDS)
		return record->id;
	record->pid = capture_pid(capture);
	wake = capture_is_urgent(capture) ||
			       bpf_ringbuf_query(&shared_records, BPF_RB_AVAIL_DATA) >=
				       capture->control.wake_bytes
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
	if (bpf_ringbuf_output(&shared_records, record,
			       __builtin_offsetof(struct stack_record, word) + 8 * words, wake))
		return STACK_ID_LOST;
	*slot = sent_tag(capture, record->id);
	return record->id;
}
