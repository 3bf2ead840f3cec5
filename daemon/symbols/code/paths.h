/*
 * Follows every path through machine code, and carries a state along each. The finder of exits
 * carries the least depth of the stack; the maker of unwind rows carries a whole frame.
 */
#pragma once

#include "daemon/symbols/code/instruction.h"
#include "lib/vec.h"

#define PATH_STATE_MAX 512
#define PATHS_TOO_LONG (-E2BIG)

enum {
	PATH_ENDS,
	PATH_GOES_ON
};

/* Set the first four fields, and give it __cleanup(paths_free). */
struct paths {
	/*
	 * Takes `state` over the instruction at an address, and gives that instruction. It must end
	 * a path that has nothing new to tell. A negative result ends the whole walk.
	 */
	int (*visit)(void *data, uint64_t address, void *state, struct machine_instruction *ret);
	void *data;
	size_t state_size;
	size_t visits_left;
	VEC(uint8_t) pending, postponed; /* Each path is an address and a state. */
};

static inline bool falls_through(const struct machine_instruction *at)
{
	return at->flow == FLOW_NEXT || at->flow == FLOW_CALL || at->flow == FLOW_BRANCH;
}

static inline bool is_direct_jump(const struct machine_instruction *at)
{
	return at->flow == FLOW_JUMP || at->flow == FLOW_BRANCH;
}

int paths_add(struct paths *paths, uint64_t address, const void *state);
/* Adds a path that is followed only when no other is left. */
int paths_postpone(struct paths *paths, uint64_t address, const void *state);
/* Leaves no path behind. 0, PATHS_TOO_LONG, -ENOMEM, or the negative result of a visit. */
int paths_follow(struct paths *paths);
int paths_follow_from(struct paths *paths, uint64_t address, const void *state);
void paths_free(struct paths *paths);
