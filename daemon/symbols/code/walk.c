#include "daemon/symbols/code/walk.h"

#include "daemon/symbols/code/paths.h"

/* For each instruction. Real code settles in a few. */
#define VISITS_MAX 64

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

/* Follows a path for as long as it has pushed less than any before it. */
static int lower_depth(void *walk, uint64_t address, void *state, struct machine_instruction *ret)
{
	struct machine_instruction *at = walk_find(walk, address);
	int32_t *depth = state;

	if (!at || at->depth <= *depth)
		return PATH_ENDS;
	at->depth = *depth;
	*depth = (int32_t)CLAMP((int64_t)at->depth + at->pushed, 0, DEPTH_UNREACHED - 1);
	*ret = *at;
	return PATH_GOES_ON;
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

static int trace_entries(struct walk *walk, struct paths *paths, uint64_t entry)
{
	int r = paths_follow_from(paths, entry, &(int32_t){ 0 });
	int32_t hidden = depth_of_hidden_entries(walk);
	bool falls_in = false;

	if (hidden == DEPTH_UNREACHED)
		return r;
	/* Each unreached run of instructions may be entered at its start. */
	vec_foreach(at, &walk->code) {
		bool is_entry = at->depth == DEPTH_UNREACHED && !falls_in && !at->is_padding;

		if (is_entry && r == 0)
			r = paths_add(paths, at->address, &hidden);
		falls_in = (falls_in || is_entry || at->depth != DEPTH_UNREACHED) &&
			   walk_next(walk, at) && falls_through(at);
	}
	return r < 0 ? r : paths_follow(paths);
}

int walk_trace(struct walk *walk, struct machine_instruction *entry)
{
	__cleanup(paths_free) struct paths paths = { lower_depth, walk, sizeof(int32_t),
						     .visits_left = VISITS_MAX * walk->code.count };
	int r = trace_entries(walk, &paths, entry->address);

	if (r != PATHS_TOO_LONG)
		return r;
	vec_foreach(at, &walk->code)
		at->depth = 0; /* Always true. */
	return 0;
}
