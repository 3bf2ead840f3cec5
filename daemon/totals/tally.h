/* Sums of the intervals' losses and tallies since the daemon started, for `status`. Any thread. */
#pragma once

#include <pthread.h>

#include "daemon/model/interval.h"
#include "lib/json.h"

struct tally {
	pthread_mutex_t lock;
	struct interval *sums; /* Only its counters are used. */
	json_t *notices;       /* Those of the last interval. */
};

int tally_init(struct tally *tally);
void tally_done(struct tally *tally);
void tally_add(struct tally *tally, const struct interval *interval);
/* Adds "lost", "tallies" and "notices". */
int tally_status(struct tally *tally, json_t *status);
