/* Tells what a futex is used as. */
#pragma once

#include "include/bpf/waits.h"
#include "lib/dict.h"

struct futex_use {
	const char *type; /* "mutex", "condition"...; "futex" if it cannot be told. */
	bool contended, parked;
	uint32_t caller; /* The first frame outside the locking code, or FRAME_UNKNOWN. */
};

struct futex_use futex_use_of(const struct dict *dict, uint32_t stack,
			      const struct wait_facts *facts);
