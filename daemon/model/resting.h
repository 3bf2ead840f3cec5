/*
 * Which waits the enrich stage has found idle. The blockers collector has no names to tell by, and
 * need not watch these.
 */
#pragma once

#include "daemon/model/interval.h"
#include "lib/lock.h"

/* Zero it, and initialise the lock. */
struct resting_sites {
	struct u64map verdicts; /* Those of the open interval, by wait_site(). */
	pthread_mutex_t lock;	/* Over the next. */
	struct u64map idle;
	_Atomic uint32_t changes; /* Counts those to `idle`. */
};

/* Call after enrich_waits(). Only a closed interval changes the answers, so asking does not. */
void resting_sites_learn(struct resting_sites *sites, const struct interval *interval);
/* Any thread. */
bool resting_sites_has(struct resting_sites *sites, uint64_t site);
void resting_sites_free(struct resting_sites *sites);
