/* Attaches the programs of one probe, and those that several probes share. One thread only. */
#pragma once

#include "daemon/collect/latency/attach/programs.h"
#include "daemon/collect/latency/attach/uprobes.h"
#include "daemon/collect/latency/target/spec.h"
#include "daemon/collect/latency/target/target.h"

struct attacher {
	struct programs *programs;
	struct links shared[SET_COUNT];
	struct uprobes_list uprobes;
};

/* What one probe holds in the kernel. A zeroed one holds nothing. */
struct attachment {
	uint16_t id; /* The caller sets it, before the first attach(). */
	struct links links;
	struct uprobes *uprobes; /* Of a user function. The caller frees it. */
	uint32_t shared_sets;	 /* A bit for each whose shared links it needs. */
	uint32_t route[2];	 /* Those that lead to it. */
	_Atomic uint32_t hit_ns; /* About what one hit costs before the program does anything. */
};

/*
 * Leaves the probe attached but inactive, and may adjust the target. -EEXIST: another probe has its
 * route. A user function may be attached again, for a new file. After a failure, detach().
 */
int attach(struct attacher *attacher, struct attachment *attachment, const struct spec *spec,
	   struct target *target, struct error *error);
/* The id of the probe that has one of a target's routes, or 0. */
uint32_t route_holder(const struct attacher *attacher, const struct target *target);

static inline enum program_group group_of_target(const struct target *target)
{
	return target->hook == HOOK_KERNEL_FUNCTION ? GROUP_KERNEL_FUNCTIONS : GROUP_TRACEPOINTS;
}

/* These do not block. Those with `closing` hand over links for links_close(). */

void activate(struct attacher *attacher, struct attachment *attachment, const struct target *target,
	      uint32_t divisor);
void detach(struct attacher *attacher, struct attachment *attachment, struct links *closing);
/* Ends a round of attaching, and lets go of the shared sets that have no bit in `in_use`. */
void attacher_release(struct attacher *attacher, uint32_t in_use, struct links *closing);
