/*
 * Walks over a function's machine code: decodes it from end to end, then follows its control flow
 * to learn which instructions can run, and how much is on the stack at each.
 */
#pragma once

#include "daemon/symbols/code/instruction.h"
#include "lib/vec.h"

#define DEPTH_UNREACHED INT32_MAX

/* Set the first two fields, and give it __cleanup(walk_free). */
struct walk {
	struct decoder *decoder;
	uint16_t machine;
	VEC(struct machine_instruction) code; /* By address, after walk_sort(). */
};

/* Adds a stretch of code. -EILSEQ: what is at *ret_bad_address is no instruction. */
int walk_decode(struct walk *walk, const uint8_t *bytes, size_t size, uint64_t address,
		uint64_t *ret_bad_address);
/* Call it after the last stretch, and before the rest. */
void walk_sort(struct walk *walk);
void walk_free(struct walk *walk);

/* The instruction that holds the byte at an address, or NULL. */
struct machine_instruction *walk_find(const struct walk *walk, uint64_t address);
/* The instruction that follows with no gap, or NULL. */
struct machine_instruction *walk_next(const struct walk *walk,
				      const struct machine_instruction *instruction);

/*
 * Sets each instruction's `depth`: before it runs, at least that many bytes have been pushed since
 * the entry. Code that no direct jump leads to may be a case of a switch or a handler of
 * exceptions, so it is DEPTH_UNREACHED only if the function has no indirect jump and no call.
 */
int walk_trace(struct walk *walk, struct machine_instruction *entry);
