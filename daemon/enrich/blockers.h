/* Turns the collector's chains of threads into the samples of the blockers signal. */
#pragma once

#include "daemon/enrich/waits.h"

/* Call after enrich_waits(). Running out of memory sets the dictionary's `failed`. */
void enrich_blockers(const struct address_key *key, struct resting_places *places,
		     struct interval *interval);
