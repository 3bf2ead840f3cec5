#include "daemon/symbols/code/walk.h"

/* Real code settles in a few. */
#define PASSES_MAX 64

int walk_decode(struct walk *walk, const uint8_t *bytes, size_t size, uint64_t address,
		uint64_t *ret_bad_address)
{
	struct machine_instruction instruction;

	for (size_t at = 0; at < size; at += instruction.size) {
		if (!instruction_decode(walk->decoder, walk->machine, bytes + at, size - at,
					address + at, &instruction)) {
			*ret_bad_address = address + at;
			return -EILSEQ;
		}
		instruction.depth = DEPTH_UNREACHED;
		if (vec_push(&walk->code, instruction) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int by_address(const void *a, const void *b)
{
	const struct machine_instruction *left = a, *right = b;

	return COMPARE(left->address, right->address);
}

void walk_sort(struct walk *walk)
{
	vec_sort(&walk->code, by_address);
}

void walk_free(struct walk *walk)
{
	vec_free(&walk->code);
}

static int compare_to_instruction(const void *key, const void *item)
{
	const struct machine_instruction *instruction = item;
	uint64_t address = *(const uint64_t *)key;

	return address < instruction->address ? -1
					      : address - instruction->address >= instruction->size;
}

struct machine_instruction *walk_find(const struct walk *walk, uint64_t address)
{
	if (!walk->code.count)
		return NULL;
	return bsearch(&address, walk->code.items, walk->code.count, sizeof(*walk->code.items),
		       compare_to_instruction);
}

struct machine_instruction *walk_next(const struct walk *walk,
				      const struct machine_instruction *instruction)
{
	struct machine_instruction *next = walk->code.items + (instruction - walk->code.items) + 1;

	if (next == walk->code.items + walk->code.count ||
	    next->address != instruction->address + instruction->size)
		return NULL;
	return next;
}

static bool lower_depth(struct machine_instruction *instruction, int32_t depth)
{
	if (!instruction || instruction->depth <= depth)
		return false;
	instruction->depth = depth;
	return true;
}

/* Carries depths along direct control flow. Returns whether it needs another pass. */
static bool propagate_once(struct walk *walk)
{
	bool changed = false;

	vec_foreach(at, &walk->code) {
		int32_t after =
			(int32_t)CLAMP((int64_t)at->depth + at->pushed, 0, DEPTH_UNREACHED - 1);

		if (at->depth == DEPTH_UNREACHED)
			continue;
		if (at->flow == FLOW_NEXT || at->flow == FLOW_CALL || at->flow == FLOW_BRANCH)
			lower_depth(walk_next(walk, at), after);
		if (at->flow == FLOW_JUMP || at->flow == FLOW_BRANCH)
			changed |= lower_depth(walk_find(walk, at->target), after);
	}
	return changed;
}

static void propagate(struct walk *walk)
{
	for (int pass = 0; pass < PASSES_MAX; pass++)
		if (!propagate_once(walk))
			return;
	vec_foreach(at, &walk->code)
		at->depth = 0; /* Always true. */
}

/* The depth at which code is entered other than by a direct jump, or DEPTH_UNREACHED. */
static int32_t depth_of_hidden_entries(const struct walk *walk)
{
	int32_t depth = DEPTH_UNREACHED;
	bool calls = false;

	vec_foreach(at, &walk->code) {
		if (at->flow == FLOW_INDIRECT || at->flow == FLOW_SWITCH)
			depth = MIN(depth, at->depth);
		calls |= at->flow == FLOW_CALL && at->depth != DEPTH_UNREACHED;
	}
	return depth == DEPTH_UNREACHED && calls ? 0 : depth;
}

void walk_trace(struct walk *walk, struct machine_instruction *entry)
{
	bool falls_in = false;
	int32_t hidden;

	entry->depth = 0;
	propagate(walk);
	hidden = depth_of_hidden_entries(walk);
	if (hidden == DEPTH_UNREACHED)
		return;
	/* Each unreached run of instructions may be entered at its start. */
	vec_foreach(at, &walk->code) {
		if (at->depth == DEPTH_UNREACHED && !falls_in && !at->is_padding)
			at->depth = hidden;
		falls_in =
			(falls_in || at->depth != DEPTH_UNREACHED) && walk_next(walk, at) &&
			(at->flow == FLOW_NEXT || at->flow == FLOW_CALL || at->flow == FLOW_BRANCH);
	}
	propagate(walk);
}
