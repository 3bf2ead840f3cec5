/*
 * What is known of a function's frame at one instruction, along one path: which registers lead to
 * the CFA, and where the caller's registers have been saved.
 */
#pragma once

#include "daemon/symbols/code/instruction.h"
#include "include/bpf/unwind.h"

/* What a value counts from. */
enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_FILE,
	/* In these three, the offset is the address of a table. */
	ORIGIN_DISTANCE,      /* An entry of four bytes. */
	ORIGIN_RELATIVE_CASE, /* That entry plus the table's address. */
	ORIGIN_CASE,	      /* An entry that is an address. */
	ORIGIN_RETURN_ADDRESS,
	ORIGIN_CFA,
	/* From here on, each number stands for a place where the stack pointer was aligned or
	 * loaded. */
	ORIGIN_MOVED,
};

struct value {
	uint32_t origin;
	int32_t offset;
};

struct frame {
	struct value registers[ARCH_REGISTERS];
	struct value fp_slot, base_slot; /* Where the caller's ARCH_FP and ARCH_BASE are. */
	/* Code that aligns its stack often keeps the old stack pointer on the new stack. */
	struct {
		struct value at, holds;
		uint8_t index; /* A register that counts words from `at`, or REGISTER_NONE. */
	} spill;
	uint64_t system_call; /* The address after the last one, if no other call has followed. */
	/* A bit for each register that no longer has the caller's value, and for each that is
	 * saved. */
	uint32_t changed, saved;
	uint8_t compared; /* The register that the stack pointer was just compared with, or none. */
	bool is_built;	  /* The prologue is over, */
	bool has_arguments; /* and something has been pushed since. */
	bool is_outermost;
	bool is_broken;	 /* Something else has been pushed in place of the return address. */
	bool avoids_sp;	 /* A saved register that leads to the CFA is taken for a frame pointer. */
	bool after_call; /* The path began after a call that may never return. */
};

struct frame frame_at_entry(void);
/* A frame that has this rule, as far as the rule tells. */
struct frame frame_from_rule(const struct unwind_rule *rule);
void frame_step(struct frame *frame, const struct machine_instruction *at);
/* Where an indirect jump goes. */
struct value frame_jump_target(const struct frame *frame, const struct machine_instruction *at);

/* UNWIND_NO_ROW if nothing leads to the CFA. */
struct unwind_rule frame_rule(const struct frame *frame);
/* Whether another path's rule finds this frame's CFA too. */
bool frame_agrees(const struct frame *frame, const struct unwind_rule *rule);
bool frame_saves_elsewhere(const struct frame *frame, const struct unwind_rule *rule);
/* Gives up, in both, each saved register on which they differ. False if the rule stays as it is. */
bool frame_merge(struct frame *frame, struct unwind_rule *rule);

/* The bytes from the stack pointer up to the CFA, or FRAME_SIZE_UNKNOWN. */
#define FRAME_SIZE_UNKNOWN INT64_MAX
static inline int64_t frame_size(const struct frame *frame)
{
	const struct value *sp = &frame->registers[ARCH_SP];

	return sp->origin == ORIGIN_CFA ? -(int64_t)sp->offset : FRAME_SIZE_UNKNOWN;
}

/* Whether there is a rule, and it is that of a function's first instruction. */
static inline bool is_entry_rule(const struct unwind_rule *rule)
{
	struct unwind_rule entry = unwind_entry_rule();

	return rule && unwind_rules_are_equal(rule, &entry);
}

static inline bool rule_uses_frame_pointer(const struct unwind_rule *rule)
{
	return (rule->kind & UNWIND_KIND_MASK) == UNWIND_OFFSET && rule->registers == ARCH_FP &&
	       rule->offset == 16 && rule->fp_slot == -2;
}
