/*
 * Gives instructions their unwind rules, by following the frame along every path from one place.
 * A trace rests on a guess at the frame there, so it can be undone, and it reports what speaks
 * for the guess and against it.
 */
#pragma once

#include "daemon/symbols/code/frame.h"
#include "daemon/symbols/code/paths.h"
#include "daemon/symbols/code/survey.h"
#include "lib/intern.h"

struct findings {
	bool disagrees;	 /* Two paths do, or one returns with something on the stack. */
	bool confirmed;	 /* A path returns with nothing on it, or agrees with an earlier trace. */
	bool breaks_abi; /* A path does what compiled code would not, if the guess were right. */
	bool calls, jumps_indirectly;
};

struct rule_change {
	uint32_t index;
	uint16_t old;
	uint8_t size;
};

struct table_jump {
	struct value table;
	struct frame frame;
};

/* Zero it and give it __cleanup(tracer_free). */
struct tracer {
	Elf *elf;
	struct survey survey;
	struct intern rules;
	uint16_t *numbers; /* For each byte, that of its rule plus one, or 0. */
	struct unwind_rule last_rule;
	uint16_t last_number;
	struct paths paths;
	VEC(struct table_jump) jumps; /* Whose cases are still to be traced. */
	/* The current trace. */
	uint64_t start;
	size_t earlier_jumps;
	struct findings findings;
	VEC(struct rule_change) changes;
};

/* Call it once the survey has run. */
int tracer_start(struct tracer *tracer, Elf *elf);
void tracer_free(struct tracer *tracer);

/* Sets the findings. Either of the next two must follow. */
void trace(struct tracer *tracer, uint64_t address, const struct frame *frame);
/* Also traces the cases of the switches that were met. */
void trace_keep(struct tracer *tracer);
/* Rules by a frame pointer hold wherever the stack pointer is, so those may stay. */
void trace_undo(struct tracer *tracer, bool keep_frame_pointer);

/* Gives bytes a rule with no trace. */
void tracer_set_rule(struct tracer *tracer, size_t index, size_t size, struct unwind_rule rule);
/* The rule of a byte, or NULL. */
const struct unwind_rule *tracer_rule(const struct tracer *tracer, size_t index);
