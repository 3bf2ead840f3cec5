/*
 * What an instruction does to the flow of control, the stack and the registers, in terms that fit
 * any architecture. daemon/symbols/isa/ implements it.
 */
#pragma once

#include "include/bpf/probe_sites.h"
#include "lib/decoder.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,	  /* To `target`. */
	FLOW_BRANCH,	  /* To `target`, or to the next instruction. */
	FLOW_INDIRECT,	  /* To what `operand` gives: a case of a switch, or another function. */
	FLOW_SWITCH,	  /* An indirect jump that is known to stay in the function. */
	FLOW_LINKED_JUMP, /* To another function, through a pointer at a fixed address. */
	FLOW_RETURN,
	FLOW_TRAP,
};

/* What it does with `reg` and `operand`, as far as that can lead to the stack or to a jump. */
enum operation {
	OPERATION_OTHER,
	OPERATION_PUSH, /* Here and in the next, `reg` may be REGISTER_NONE. */
	OPERATION_POP,
	OPERATION_LEAVE,	 /* Moves the stack pointer to the frame pointer, and pops that. */
	OPERATION_ADDRESS,	 /* Sets `reg` to the operand's address, or copies its register. */
	OPERATION_LOAD,		 /* Of a whole word. */
	OPERATION_LOAD_DISTANCE, /* Of four bytes with a sign, as a table of cases holds. */
	OPERATION_STORE,
	OPERATION_LOWER, /* Subtracts from `reg` or aligns it, by an amount that is not known. */
	OPERATION_CLEAR,
	/* In these three the operand is a register. */
	OPERATION_ADD,
	OPERATION_SWAP,
	OPERATION_COMPARE,
	OPERATION_SYSTEM_CALL,
};

/* base + (index << scale) + displacement. Registers have DWARF's numbers, or are REGISTER_NONE. */
struct operand {
	int32_t displacement;
	uint8_t base, index, scale;
	uint8_t load_size; /* If it is not 0, the operand is the memory at that address. */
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
	enum operation operation;
	struct operand operand;
	uint16_t written; /* A bit for each register that it changes, but not by pushing or calling.
			   */
	uint16_t condition;
	uint8_t reg;
	uint8_t size;
	bool links_frame;     /* It adds a record with the link register to the chain of frames. */
	bool loads_exclusive; /* A trap before the store that follows makes that store fail. */
	bool is_padding;
	bool reads_memory; /* It does more than compute its `reference` or displacement. */
	bool can_probe; /* The kernel accepts a uprobe here, and runs the instruction faithfully. */
};

/*
 * False unless the bytes begin with a whole instruction that a compiler might emit. With no
 * `decoder` it is many times as fast, but less strict, and `can_probe` means nothing.
 */
bool instruction_decode(struct decoder *decoder, uint16_t machine, const uint8_t *bytes,
			size_t size, uint64_t address, struct machine_instruction *ret);
