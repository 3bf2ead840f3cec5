/* Gives waits their state, cause and lock, marks the idle ones, and trims their stacks. */
#pragma once

#include "daemon/enrich/causes.h"
#include "daemon/model/address_id.h"

/* Running out of memory sets the dictionary's `failed`. */
void enrich_waits(const struct address_key *key, struct resting_places *places,
		  struct interval *interval);

/* Zero it, and set `dict`. */
struct classifier {
	struct dict *dict;
	struct u64map hints, rules; /* Caches, by symbol. */
};

void classifier_done(struct classifier *classifier);

struct wait_verdict {
	enum wait_cause cause;
	bool idle;
	bool may_rest; /* It may be waiting for its next job, but it is too early to tell. */
};

/* The same for one more sample, from which nothing is learned about resting places. */
struct wait_verdict label_wait(const struct address_key *key, struct resting_places *places,
			       struct classifier *classifier, const struct raw_wait *raw,
			       struct sample *sample);
