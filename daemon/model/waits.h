/*
 * What the waits collector leaves for the enrich stage, which needs symbols to finish a wait's
 * labels. It is kept out of the dictionary, so that no address can reach the store.
 */
#pragma once

#include "include/bpf/waits.h"
#include "lib/hash.h"

/* One for each sample of the waits signal, in the order in which they were first seen. */
struct raw_wait {
	uint32_t sample; /* Its index. */
	struct wait_facts facts;
	int64_t first_ns, last_ns; /* When it was first and last seen, by the monotonic clock. */
	/* A frame, in no stack, that stands for the futex word's place in a file's data; or 0. */
	uint32_t futex_word;
	uint64_t futex_address; /* Or 0. */
	uint64_t site;		/* wait_site() */
};

/* Waits that agree in this are either all idle or all held up, for as long as the program runs so.
 */
static inline uint64_t wait_site(const struct wait_record *record)
{
	uint64_t flags = record->facts.flags & (WAIT_LONG | WAIT_FOR_REPLY);
	uint64_t hash = hash_bytes(record->task.thread, sizeof(record->task.thread));

	hash = hash_u64(hash ^ record->stack) ^ record->task.pid;
	return hash_u64(hash) ^ flags ^ (uint64_t)record->facts.file << 32 ^
	       (uint64_t)record->mark.probe[0] << 40;
}
