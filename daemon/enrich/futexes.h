/* Tells what a futex is used as. */
#pragma once

#include "daemon/enrich/idle.h"

struct futex_use {
	const char *type; /* "mutex", "condition"...; "futex" if it cannot be told. */
	enum idle_test test;
	uint32_t caller; /* The first frame outside the locking code, or FRAME_UNKNOWN. */
};

struct futex_use futex_use_of(const struct dict *dict, uint32_t stack,
			      const struct wait_facts *facts);
