/* From the name of an event, as perf spells it, to what perf_event_open() takes. */
#pragma once

#include <linux/perf_event.h>

#include "lib/error.h"

struct event_name {
	char text[128]; /* Each event has one spelling here, whichever was typed. */
	uint32_t type;
	uint64_t config;
};

/*
 * Takes a software, hardware or cache event ("page-faults", "cache-misses", "LLC-load-misses"), a
 * raw one ("r01c2") or a tracepoint ("tcp:tcp_retransmit_skb"). Only the `privileged` may name the
 * last two.
 */
int event_name_parse(const char *typed, bool privileged, struct event_name *ret,
		     struct error *error);
