/*
 * Running totals since the daemon started, for metrics. They are kept apart from the store, whose
 * sums fall as history expires. Any thread.
 *
 * Each family holds a bounded number of series. When one is full, a series that has had no news
 * for an hour gives way to a new one; failing that the new one is left out, and counted.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/interval.h"
#include "lib/json.h"

struct totals;

int totals_new(const struct config *config, struct totals **ret);
void totals_free(struct totals *totals);
void totals_add(struct totals *totals, const struct interval *interval);
/* Adds "series" and "series_dropped"; see include/varlink/io.profd.metrics.varlink. */
int totals_describe(struct totals *totals, json_t *reply);
