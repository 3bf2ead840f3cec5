/*
 * An address would help an attacker, so none is stored or shown. It is replaced by a keyed hash,
 * which tells two addresses apart and no more. The key is not in the store, so snapshots lack it.
 */
#pragma once

#include <stdint.h>

struct address_key {
	uint64_t word[2];
};

/* Reads the key from the state directory, or makes it. If it cannot be saved it still serves. */
int address_key_load(const char *state_dir, struct address_key *ret);
/*
 * `scope` is the pid that the address belongs to, or 0 for the kernel. So the ids of addresses in a
 * user's own process tell nothing about those in another.
 */
uint64_t address_id(const struct address_key *key, uint64_t scope, uint64_t address);
