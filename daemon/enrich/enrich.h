/*
 * The enrich stage works out what needs the names of functions: the cause of each wait, whether the
 * thread was idle or held up, and the name and caller of each lock. It also takes the frames of the
 * scheduler, of locking and of tracing off the stacks. One thread at a time may use it.
 */
#pragma once

#include "daemon/model/resting.h"
#include "daemon/symbols/symbols.h"

struct enrich;

/* `resting` is optional, and borrowed. */
int enrich_new(const struct config *config, struct symbols *symbols, struct resting_sites *resting,
	       struct enrich **ret);
void enrich_free(struct enrich *enrich);

/* Call after symbols_name_interval(). It empties the raw rows. 0 or -ENOMEM. */
int enrich_interval(struct enrich *enrich, struct interval *interval);
