/*
 * How long watched calls took: the timings, single calls and probe counters of a window, summed by
 * probe and by the keys that were asked for.
 */
#pragma once

#include "daemon/query/scan.h"

#define LATENCY_MAX_KEYS 4

struct latency_request {
	const char *name; /* One probe, or with `glob` a pattern. */
	bool glob;
	bool timings_only; /* Read no single calls, not even those in flight. */
	bool outermost;	   /* Leave out calls made inside another of the same probe. */
	uint64_t slower_than_ns;
	/* What to group by: names of labels, or of a probe's own fields. */
	const char *keys[LATENCY_MAX_KEYS];
	size_t key_count;
	size_t slowest; /* How many single calls to keep. */
};

struct call_stats {
	struct histogram histogram;
	uint64_t errors, in_flight;
	uint64_t split_ns, on_cpu_ns, run_queue_ns; /* As in `struct timing`. */
};

/* A probe that the window mentions, whether it was asked for or not. */
struct probe_stats {
	uint32_t name;
	bool chosen;
	struct call_stats stats; /* Of the calls that match, if it is chosen. */
	uint64_t fired;		 /* Calls, whatever the filter. */
	uint64_t watched_ns, unmatched, lost;
	uint64_t unlisted; /* In flight at the end, beyond those kept whole. */
};

struct call_group {
	struct call_group_key {
		uint32_t probe, value[LATENCY_MAX_KEYS];
	} key;
	uint32_t comm; /* Of one of its calls, to show beside a pid. */
	struct call_stats stats;
};

/* Every list has the largest, slowest or oldest first. */
struct latency {
	struct query *query;
	struct latency_request request;
	enum label key_labels[LATENCY_MAX_KEYS]; /* LABEL_FIELDS for a probe's own field. */

	TABLE(struct probe_stats) probes; /* The chosen ones come first. */
	size_t chosen_count;
	TABLE(struct call_group) groups;       /* Those with calls, if there are keys. */
	ARRAY(struct call) slowest, in_flight; /* In flight at the end of the window. */
	struct tallies errors;		       /* Calls by error, "restart" too. */
	struct tallies events;		       /* Of a `count:` probe, by error and stack. */
	struct call_stats faster;	       /* The calls that only `slower_than_ns` left out. */

	uint32_t fields; /* The LABEL_FIELDS of one chosen call that has any. */
	ARRAY(struct route) routes;
};

int query_latency(struct query *query, const struct latency_request *request,
		  struct latency *latency, struct error *error);

/* The steps of query_latency(), for a query that reads more in the same scan. */
int latency_begin(struct query *query, const struct latency_request *request,
		  struct latency *latency, struct error *error);
int latency_add_interval(struct latency *latency, const struct interval *interval);
void latency_end(struct latency *latency);

/* The probe that the request names. All its figures are 0 if the window does not mention it. */
const struct probe_stats *latency_probe(const struct latency *latency);

/* The parts of the time of calls. They add up to the whole. */
enum time_part {
	TIME_ON_CPU,
	TIME_RUN_QUEUE,
	TIME_BLOCKED,
	TIME_UNSPLIT, /* Of calls that end on another thread. No sample falls here. */
	TIME_PART_COUNT,
};

/* These add the time of some calls, or of one, to its parts. */
void split_stats(const struct call_stats *stats, uint64_t parts_ns[TIME_PART_COUNT]);
void split_call(const struct call *call, uint64_t parts_ns[TIME_PART_COUNT]);

/* Whether a call was in flight when the interval closed. A roll-up keeps earlier sightings too. */
static inline bool call_is_open(const struct call *call, const struct interval *interval)
{
	return call->in_flight && (double)call->start_ns + (double)call->duration_ns >=
					  (double)(interval->end_ns - 5 * NS_PER_SEC);
}

/* Where a name first stands in the text of a LABEL_DURING, from 0; -ENOENT if it is not there. */
int during_position(const char *during, const char *name);
