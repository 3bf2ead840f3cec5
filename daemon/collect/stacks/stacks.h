/*
 * Stacks, for every collector. A program calls stack_capture() (bpf/stacks/stack.bpf.h) and keeps
 * the 64-bit id; the frames come up a ring buffer to this collector, which turns ids into stacks of
 * an interval. Its state is collect_state(collect, &stacks_collector, ...).
 */
#pragma once

#include "daemon/collect/maps.h"

struct stacks;

/*
 * The interval's stack for an id, during a drain. An id stays known while each drain either
 * follows its capture or resolves it. One that is not known gives a stack of [unknown], and sets
 * *ret_known (optional) to false. Id 0 gives the empty stack.
 */
uint32_t stacks_resolve(struct stacks *stacks, struct interval *interval, uint64_t id,
			bool *ret_known);

/* Keeps an id known through this drain without adding it to the interval. False if it is not. */
bool stacks_keep(struct stacks *stacks, uint64_t id);

/* How many files have turned out to be runtimes. Earlier stacks in them lack managed frames. */
uint32_t stacks_runtime_files(const struct stacks *stacks);

/* Why the stack of an id ends where it does: "complete", or the cause of a short one. */
const char *stacks_ending(struct stacks *stacks, uint64_t id);

/*
 * The interval's stack for kernel addresses that a program kept itself, innermost first, followed
 * by the frames of the stack `outer_id` if that is not 0. All addresses are return addresses.
 */
uint32_t stacks_from_kernel(struct stacks *stacks, struct interval *interval,
			    const uint64_t *addresses, size_t depth, bool truncated,
			    uint64_t outer_id);

/*
 * Sizes a map that stacks flow through: `each` for every CPU up to `most`, scaled to the memory
 * limit, no less than `least`, and rounded down to a power of two.
 */
uint32_t stacks_per_cpu_size(const struct config *config, uint64_t each, uint64_t most,
			     uint64_t least);
