/*
 * Finds incidents in a series of intervals. It reads nothing else, not even a clock, so the same
 * code watches the machine, picks up from the store after a restart, and goes over a snapshot.
 * docs/internals/incidents.md has the reasons for its rules.
 */
#pragma once

#include "daemon/incidents/symptoms.h"

struct detector_options {
	int64_t warm_up_ns, min_duration_ns; /* As in the configuration. */
	size_t most_services;
};

struct detector_options detector_options_from(const struct config *config);

/* How far back a detector remembers. */
static inline int64_t detector_memory_ns(const struct detector_options *options)
{
	return 10 * options->warm_up_ns;
}

/* An interval of this length is enough to show that an excursion goes on. */
static inline int64_t detector_short_interval_ns(const struct detector_options *options)
{
	return options->min_duration_ns / 5;
}

struct detector {
	struct detector_options options;
	struct symptoms symptoms;	  /* The result. */
	struct measurements measurements; /* Its `wanted` may be set, to see only some rows. */
	size_t judged;	   /* The services that it has seen for long enough to judge. */
	size_t unfollowed; /* The services and measures in the last interval that had no room. */
	bool undecided;	   /* A short interval more could raise a symptom that has taken two. */
	bool live;	   /* Set by the caller once the intervals are no longer from the store. */

	struct u64map services, followed; /* Pointers, by key. */
	uint64_t boot;
	int64_t clock_ns;   /* The time observed so far, */
	int64_t booted_ns;  /* and what it was when this boot was first seen. */
	int64_t reached_ns; /* The end of the last interval, by the wall clock. */
};

/* NULL: out of memory. */
struct detector *detector_new(struct detector_options options);
void detector_free(struct detector *detector);
DEFINE_CLEANUP(struct detector *, detector_free)

/* Takes the next whole interval. 0 or -ENOMEM. */
int detector_observe(struct detector *detector, const struct interval *interval);
/* Goes on with a stored symptom that began before the intervals that it has seen. 0 or -ENOMEM. */
int detector_adopt(struct detector *detector, const struct dict *dict,
		   const struct symptom *stored);
