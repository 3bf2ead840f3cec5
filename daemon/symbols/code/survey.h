/*
 * A first look at code of which nothing is known, not even where its functions begin: what calls
 * or jumps to each place, what is only padding, and which functions never return.
 */
#pragma once

#include "daemon/symbols/code/instruction.h"
#include "daemon/symbols/parse/symbol.h"
#include "lib/u64map.h"

enum mark {
	MARK_INSTRUCTION = 1 << 0, /* One starts here, when the code is read from end to end. */
	MARK_PADDING = 1 << 1,
	MARK_CALLED = 1 << 2,
	MARK_NAMED = 1 << 3, /* By a symbol, or later by a guess that a function starts here. */
	MARK_JUMPED = 1 << 4,
	MARK_COLD =
		1 << 5, /* Jumped to from far above, as the seldom used part of a function is. */
	MARK_RETURNS = 1 << 6, /* Beside MARK_CALLED. */
	/* Set later, at a call or an indirect jump: control may go on in code that no path shows.
	 */
	MARK_RESUMES = 1 << 7,
};

struct stretch {
	struct elf_bytes bytes;
	size_t first; /* The number of its first byte, among those of all stretches. */
};

/* Zero it, add the stretches, and give it __cleanup(survey_free). */
struct survey {
	VEC(struct stretch) stretches;
	size_t size;	/* Of them all. */
	uint8_t *marks; /* For each byte. */
	/* Sets of addresses: functions outside the stretches, and data that the code points to. */
	struct u64map never_return, referenced;
	struct u64map stubs; /* From a PLT stub to the function in this file that it stands for. */
	size_t last_stretch;
};

bool is_only_padding(struct elf_bytes bytes);

/* Stretches come in order of address. -EINVAL for one that does not. */
int survey_add(struct survey *survey, struct elf_bytes bytes);
int survey_run(struct survey *survey, const struct symbol_list *symbols);
void survey_free(struct survey *survey);

/* The number of the byte at an address. False if no stretch has it. */
bool survey_find(struct survey *survey, uint64_t address, size_t *ret);
/* 0 outside the stretches. */
unsigned int survey_marks(struct survey *survey, uint64_t address);
bool survey_decode(struct survey *survey, uint64_t address, struct machine_instruction *ret);
/* The first instruction that runs after a call, padding aside. 0 if the call does not return. */
uint64_t survey_after_call(struct survey *survey, const struct machine_instruction *call);

static inline bool marks_show_function(unsigned int marks)
{
	return marks & MARK_CALLED && marks & MARK_INSTRUCTION;
}
