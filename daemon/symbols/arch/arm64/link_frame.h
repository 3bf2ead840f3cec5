/* What is known of an arm64 function's frame at one instruction, and what the next does to it. */
#pragma once

#include "include/bpf/unwind.h"
#include "lib/util.h"

#define PLACE_UNKNOWN INT32_MIN

/* The caller's x29 or x30. */
struct kept_register {
	int32_t place; /* Where it is saved, or PLACE_UNKNOWN. */
	bool changed;
};

/* Places count in bytes from the CFA. */
struct link_frame {
	int32_t sp, fp;
	struct kept_register caller_fp, link;
	/* The last small number that was put in a register, as the size of a large frame is. */
	uint16_t constant;
	uint8_t constant_register;
	bool made_system_call, is_outermost;
};

struct link_frame link_frame_at_entry(void);
void link_frame_step(struct link_frame *frame, uint32_t code);
/* UNWIND_NO_ROW if nothing leads to the caller. */
struct unwind_rule link_frame_rule(const struct link_frame *frame);
