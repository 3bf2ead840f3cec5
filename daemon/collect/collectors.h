/* The list of collectors, and the steps that apply to each in turn. Needs the collect lock. */
#pragma once

#include "daemon/collect/collector.h"

/* Starts every collector that can start. `status` says why the others cannot. */
int collectors_start(struct collect *collect);
void collectors_drain(struct collect *collect, uint32_t side, struct interval *interval);
void collectors_reconfigure(struct collect *collect);
/* See `throttle` in collector.h. False if the collector with that name has none. */
bool collectors_throttle(struct collect *collect, const char *name, const char *part,
			 uint32_t divisor);
void collectors_boost(struct collect *collect, uint32_t factor);
/* Adds "collectors" and "map_bytes". */
int collectors_status(struct collect *collect, uint64_t map_bytes, json_t *status);
void collectors_stop(struct collect *collect);
