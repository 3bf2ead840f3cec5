/* An instruction of any machine, as a listing shows it. */
#pragma once

#include "lib/util.h"

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_JUMP,
	INSTRUCTION_CALL,
	INSTRUCTION_UNKNOWN, /* One byte that starts nothing known. */
};

/* A number inside an instruction's bytes. */
struct instruction_field {
	uint8_t at, size; /* A size of 0: there is none. */
	bool relative;	  /* To the instruction's place; `value` is then the address meant. */
	uint64_t value;	  /* Sign-extended only if the instruction does so to 64 bits. */
	uint32_t mask;	  /* If not 0, it has only these bits of its bytes. */
	bool is_partial;  /* Other instructions hold the rest of the number, so it names nothing. */
};

struct instruction {
	enum instruction_kind kind;
	size_t size;
	char mnemonic[32], operands[160]; /* For x86 in AT&T syntax, as perf and objdump print. */
	struct instruction_field immediate, displacement;
};
