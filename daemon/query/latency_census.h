/*
 * What the latency queries share. A census adds up the timings, single calls and probe counters of
 * a window: set what to gather, hand it each interval, and read the rest.
 */
#pragma once

#include "daemon/query/latency.h"
#include "lib/histogram.h"
#include "lib/u64map.h"

#define CENSUS_MAX_KEYS 4
#define CENSUS_PARTS (PART_TIMINGS | PART_CALLS)

struct call_stats {
	struct histogram histogram;
	uint64_t errors, in_flight;
	uint64_t split_ns, on_cpu_ns, run_queue_ns; /* As in `struct timing`. */
};

/* A probe that the window mentions, whether it was asked for or not. */
struct census_probe {
	uint32_t name;
	bool chosen;
	struct call_stats stats; /* Of the calls that match, if it is chosen. */
	uint64_t fired;		 /* Calls, whatever the filter. */
	uint64_t watched_ns, unmatched, lost;
	uint64_t unlisted; /* In flight at the end, beyond those kept whole. */
};

/* Something to group by: a label, or with LABEL_FIELDS one of a probe's own keys. */
struct census_key {
	const char *name;
	enum label label;
	bool found; /* Some call had a value for it. */
};

struct census_group {
	uint32_t probe, value[CENSUS_MAX_KEYS];
	uint32_t comm; /* Of one of its calls, to show beside a pid. */
	struct call_stats stats;
};

struct census {
	/* What to gather. */
	struct query *query;
	const char *name; /* One probe, or with `glob` a pattern. */
	bool glob;
	bool outermost; /* Leave out calls made inside another of the same probe. */
	uint64_t slower_than_ns;
	struct census_key keys[CENSUS_MAX_KEYS];
	size_t key_count, slowest_wanted;

	/* What was found. */
	VEC(struct census_probe) probes;
	VEC(struct census_group) groups;
	VEC(struct call) slowest;   /* After census_finish(), the slowest first. */
	VEC(struct call) in_flight; /* At the end of the window; the oldest first. */
	struct u64map errors;	    /* From a name, "restart" too, to a count. */
	struct call_stats faster;   /* The calls that only `slower_than_ns` left out. */
	uint32_t fields;	    /* The FIELDS of one chosen call that has any. */

	struct u64map probe_index, places;
	struct intern group_keys;
};

/* Takes `name`, `slower_than_ns` and `keys` from the method's parameters. */
int census_init(struct census *census, struct query *query, struct error *error);
void census_free(struct census *census);
/* A bit for each label that the census reads, for `scan.labels`. */
label_mask census_labels(const struct census *census);
int census_add(struct census *census, const struct interval *interval);
void census_finish(struct census *census);
/* The probe called `census->name`, or NULL if the window does not mention it. */
const struct census_probe *census_named(const struct census *census);
/* Whether calls in this bucket count as slower than `slower_than_ns`. */
bool census_is_slow(const struct census *census, uint32_t bucket);

/* Whether a call was in flight when the interval closed. A roll-up keeps earlier sightings too. */
static inline bool call_is_open(const struct call *call, const struct interval *interval)
{
	return call->in_flight && (double)call->start_ns + (double)call->duration_ns >=
					  (double)(interval->end_ns - 5 * NS_PER_SEC);
}

/* Where a name first stands in the text of a LABEL_DURING, from 0; -ENOENT if it is not there. */
int during_position(const char *during, const char *name);
/* The text after that many parts of a label. */
const char *label_skip_parts(const char *text, int parts);

/* latency_json.c */

struct split {
	uint64_t on_cpu_ns, run_queue_ns, blocked_ns, unsplit_ns;
};

/* Parts that add up to the whole, although the scheduler's clock differs a little from ours. */
struct split split_time(uint64_t whole_ns, uint64_t split_ns, uint64_t on_cpu_ns,
			uint64_t run_queue_ns);

/* Adds the count, the quantiles and the split; with `buckets` the histogram too. */
int put_call_stats(json_t *object, const struct call_stats *stats, bool buckets);
/* A new array of single calls. NULL: out of memory. */
json_t *calls_json(struct query *query, const struct call *calls, size_t count);
/* Adds "in_flight_calls", the oldest ones. */
int put_calls_in_flight(json_t *reply, const struct census *census);
/* Adds all that Latency and Why both say about the named call. */
int put_named_call(json_t *reply, const struct census *census);

/* latency_absence.c */

/*
 * If the named call has nothing to show, adds "empty", "absence" and "related", or fails with
 * -ENOENT and the nearest name if no such call is known at all.
 */
int explain_absence(const struct census *census, const struct live_probes *live, json_t *reply,
		    struct error *error);
