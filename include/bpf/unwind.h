/*
 * Unwind tables, as they lie on disk and in the kernel. A table is a tree of pages, searched by
 * file offset. Each leaf carries the rules that its rows use, so no page needs another.
 */
#pragma once

#include "include/arch.h"

/*
 * How to find the CFA, which is the caller's stack pointer. The return address lies just below it,
 * unless there is a link register: that is then ARCH_BASE, and has a slot.
 */
enum unwind_kind {
	UNWIND_NO_ROW,
	UNWIND_OUTERMOST,
	UNWIND_OFFSET,	    /* reg + offset */
	UNWIND_LOAD,	    /* *(reg + load.offset) + load.addend */
	UNWIND_LOAD_INDEX,  /* *(reg + 8 * second + load.offset) + load.addend */
	UNWIND_IN_REGISTER, /* reg + offset, and the return address is in `second`. */
	UNWIND_PLT,	    /* sp + 8, and 8 more from byte `offset` of each entry on. */
	UNWIND_SIGNAL,
	UNWIND_CLONE,  /* Just after the system call: a leaf in the parent, the end in the child. */
	UNWIND_SWITCH, /* On another stack than its caller: follow the frame pointer there. */
	UNWIND_GO_SWITCH, /* The same with no frame: the goroutine has saved its stack pointer. */
	UNWIND_GO_MORESTACK, /* Under the function whose stack is being grown, if there still is
				one. */
	UNWIND_FIBER_END,    /* No frame, but what a fiber's first function returns to. */
	UNWIND_UNSUPPORTED,
};

#define UNWIND_KIND_MASK 0x0f
#define UNWIND_SLOTS_FROM_FP 0x10 /* Slots count from the frame pointer, not from the CFA. */
#define UNWIND_SAVES_OTHERS 0x20  /* Any of ARCH_OTHER_SAVED may have changed. */
/* The file does not describe this code. With UNWIND_NO_ROW, its instructions gave no rule. */
#define UNWIND_DERIVED 0x40
/* Slots count from `reg`. Only a link register is saved at the far end of a large frame. */
#define UNWIND_SLOTS_FROM_REG 0x80

#define UNWIND_SLOT_SAME 127
#define UNWIND_SLOT_LOST (-128)

struct unwind_rule {
	union {
		__s32 offset;
		struct {
			__s16 offset, addend;
		} load;
	};
	__u8 kind;		 /* enum unwind_kind, and flags. */
	__u8 registers;		 /* reg | second << ARCH_REGISTER_BITS */
	__s8 fp_slot, base_slot; /* Where the caller's ARCH_FP and ARCH_BASE are, in words. */
};

/* The rule of a function that has pushed nothing. */
ARCH_INLINE struct unwind_rule unwind_entry_rule(void)
{
	return (struct unwind_rule){ .offset = ARCH_CALL_PUSHES,
				     .kind = UNWIND_OFFSET,
				     .registers = ARCH_SP,
				     .fp_slot = UNWIND_SLOT_SAME,
				     .base_slot = UNWIND_SLOT_SAME };
}

/* The slot at this distance in bytes. */
ARCH_INLINE __s8 unwind_slot_at(__s64 distance)
{
	if (distance % 8 || distance / 8 <= UNWIND_SLOT_LOST || distance / 8 >= UNWIND_SLOT_SAME)
		return UNWIND_SLOT_LOST;
	return (__s8)(distance / 8);
}

ARCH_INLINE bool unwind_rules_are_equal(const struct unwind_rule *a, const struct unwind_rule *b)
{
	return a->offset == b->offset && a->kind == b->kind && a->registers == b->registers &&
	       a->fp_slot == b->fp_slot && a->base_slot == b->base_slot;
}

/* With the kernel's own header, a page just fits an allocation of 2 KB. */
#define UNWIND_PAGE_WORDS 488
#define UNWIND_SEARCH_STEPS 9
#define UNWIND_LEVELS 3
#define UNWIND_RULE_BITS 8

struct unwind_page {
	__u32 base;  /* A leaf: the file offset of its first row. Else: its first child's number. */
	__u16 count; /* Rows or children. */
	__u16 level; /* 0 for a leaf. */
	union {
		/*
		 * In rising order. A row is (file offset - base) << UNWIND_RULE_BITS | rule, and
		 * holds until the next. Above the leaves, each child's first file offset.
		 */
		__u32 words[UNWIND_PAGE_WORDS];
		struct unwind_rule rules[UNWIND_PAGE_WORDS / 2]; /* Taken from the end. */
	};
};

/* A table's file is this, then its pages, of which the root is the last. */
#define UNWIND_FILE_MAGIC "profd unwind 1\n"
#define UNWIND_FILE_MAGIC_SIZE 16

enum unwind_status {
	UNWIND_PENDING, /* What no entry means. */
	UNWIND_LOADED,
	UNWIND_ABSENT,
	UNWIND_NO_ROOM,
};

/* The value of `shared_tables`, by code id. */
struct unwind_table {
	__u32 status; /* enum unwind_status */
	__u32 root;
	__u64 first_key; /* In `shared_pages`, page N has this key plus N. */
};
