/* Finishes the labels of waits for kernel locks: the caller, and the lock's class and name. */
#pragma once

#include "daemon/model/address_id.h"
#include "daemon/symbols/symbols.h"

/* Running out of memory sets the dictionary's `failed`. */
void enrich_locks(struct symbols *symbols, const struct address_key *key,
		  struct interval *interval);
