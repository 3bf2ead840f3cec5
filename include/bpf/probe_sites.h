/*
 * The instructions of a user function that get a uprobe: its entry, and each one that may leave it.
 * The symbols stage finds them, the latency collector attaches to them, and BPF interprets them.
 */
#pragma once

#include <linux/types.h>

#define SITE_ENTRY (1U << 0)
#define SITE_EXIT (1U << 1)
#define SITE_RESTART (1U << 2)	   /* A jump back to the entry, which begins no new call. */
#define SITE_CONDITIONAL (1U << 3) /* It exits or restarts only if its condition holds. */
#define SITE_INDIRECT (1U << 4)	   /* It exits only if its target lies outside the function. */
#define SITE_OWN_RETURN (1U << 5)  /* Only calls of this function come here. */
#define SITE_GO (1U << 6)	   /* The call belongs to a goroutine, not to a thread. */
#define SITE_TAIL_CALL (1U << 7)   /* The call may go on in code that has no probes. */
#define SITE_LINKS_FRAME (1U << 8) /* The function keeps the link register in a frame record. */

#define REGISTER_NONE 0xff
#define JUMP_RANGES 4

/* How to tell where an indirect jump goes, and whether that is still inside the function. */
struct indirect_jump {
	/* The operand is base + (index << scale) + displacement, by DWARF's register numbers. */
	__s32 displacement;
	__u8 base, index, scale;
	__u8 load_size; /* If it is not 0, the target is stored at that address. */
	struct {
		__s32 start; /* From the jump. */
		__u32 size;
	} inside[JUMP_RANGES];
};

struct probe_site {
	__u64 offset; /* In the file. */
	__u16 flags;
	__u16 condition; /* Up to 14 bits, in the instruction set's own encoding. */
	struct indirect_jump jump;
};

/* Each site takes two descriptors, and some milliseconds to detach. */
#define PROBE_SITES_MAX 256

/* The entry comes last. */
struct probe_sites {
	__u32 count;
	struct probe_site site[PROBE_SITES_MAX];
};
