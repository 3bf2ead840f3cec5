/*
 * What the waits collector leaves for the enrich stage, which needs symbols to finish a wait's
 * labels. It is kept out of the dictionary, so that no address can reach the store.
 */
#pragma once

#include <stdint.h>

#include "include/bpf/waits.h"

/* One for each sample of the waits signal, in the order in which they were first seen. */
struct raw_wait {
	uint32_t sample; /* Its index. */
	struct wait_facts facts;
	int64_t first_ns, last_ns; /* When it was first and last seen, by the monotonic clock. */
	/* A frame, in no stack, that stands for the futex word's place in a file's data; or 0. */
	uint32_t futex_word;
	uint64_t futex_address; /* Or 0. */
};
