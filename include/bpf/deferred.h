/*
 * A walk that has met a file with no table yet, for the daemon to finish once the table is there.
 * Of the registers and the stack it has only the words that are addresses of code or of that stack,
 * which is all that a walk needs. No data of the program leaves the kernel.
 */
#pragma once

#include "include/arch.h"

#define DEFERRED_STACK_BYTES 32768 /* How much of a stack is searched. */
#define DEFERRED_WORDS 336
/* Slots below this are registers, by their numbers, and ARCH_IP. */
#define DEFERRED_STACK_SLOT (ARCH_IP + 1)

struct deferred_word {
	__u64 value;
	__u64 code;   /* The file that it points into, or 0 if it is no address of code. */
	__u32 offset; /* In that file. */
	__u16 slot;   /* Where it was. */
	__u16 follows_call;
};

/* Sent up `shared_records` after the stack that it continues, cut to the words in use. */
struct deferred_record {
	__u16 type;
	__u16 words;
	__u16 frames;  /* The native ones so far. */
	__u16 in_call; /* As in struct unwind_state. */
	__u64 id;      /* What the sample is counted under. No other sample has it. */
	__u64 cut_id;  /* The stack as far as it was walked. */
	__u64 bottom;  /* The address of DEFERRED_STACK_SLOT. */
	struct deferred_word word[DEFERRED_WORDS]; /* In order of slot. */
};
