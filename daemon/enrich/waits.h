/* Gives waits their state, cause and lock, marks the idle ones, and trims their stacks. */
#pragma once

#include "daemon/enrich/idle.h"
#include "daemon/model/address_id.h"

/* Running out of memory sets the dictionary's `failed`. */
void enrich_waits(const struct address_key *key, struct resting_places *places,
		  struct interval *interval);
