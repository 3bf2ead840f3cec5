/*
 * What an instruction does to the flow of control and to the stack, in terms that fit any
 * architecture. daemon/symbols/arch/ implements it.
 */
#pragma once

#include "include/bpf/probe_sites.h"
#include "lib/decoder.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,	  /* To `target`. */
	FLOW_BRANCH,	  /* To `target`, or to the next instruction. */
	FLOW_INDIRECT,	  /* To what `jump` gives: a case of a switch, or another function. */
	FLOW_SWITCH,	  /* An indirect jump that is known to stay in the function. */
	FLOW_LINKED_JUMP, /* To another function, through a pointer at a fixed address. */
	FLOW_RETURN,
	FLOW_TRAP,
};

/* The stack pointer is loaded from elsewhere, which may release the whole frame. */
#define PUSHED_UNKNOWN INT32_MIN

struct machine_instruction {
	uint64_t address;
	uint64_t target;    /* Of a direct jump, branch or call. Otherwise 0. */
	uint64_t reference; /* An address that it reads or computes relative to itself, or 0. */
	/* Its displacement and its immediate, which are addresses if the file is not moved. */
	uint64_t constants[2];
	int32_t pushed; /* The stack grows by at least this many bytes. */
	int32_t depth;	/* See walk_trace(). */
	enum flow flow;
	uint8_t size;
	uint8_t condition;
	bool is_padding;
	bool reads_memory; /* It does more than compute its `reference` or displacement. */
	bool can_probe; /* The kernel accepts a uprobe here, and runs the instruction faithfully. */
	struct indirect_jump jump;
};

/* False unless the bytes begin with a whole instruction that a compiler might emit. */
bool instruction_decode(struct decoder *decoder, uint16_t machine, const uint8_t *bytes,
			size_t size, uint64_t address, struct machine_instruction *ret);
