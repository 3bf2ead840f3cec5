/*
 * A signal is one kind of sampled profile: CPU time, waits, lock waits. Each is a row of the table
 * in signals.c, which is all that the store, the queries and the views know about it.
 */
#pragma once

#include "lib/labels.h"
#include "lib/units.h"

enum signal_kind {
	SIGNAL_CPU,
	SIGNAL_WAITS,
	SIGNAL_LOCKS,
	SIGNAL_EVENT,
	SIGNAL_MEMORY,
	SIGNAL_BLOCKERS,
	SIGNAL_COUNT
};

/* What the `value` and `max` of a signal's samples measure. */
enum unit {
	UNIT_NANOSECONDS,
	UNIT_EVENTS,
	UNIT_BYTES,
	UNIT_COUNT
};

struct unit_names {
	const char *suffix; /* Ends the name of a JSON field: "total_ns". */
	const char *title;  /* Heads a column of values: "Time". */
	const char *pprof, *speedscope;
};

extern const struct unit_names unit_names[UNIT_COUNT];

/* "12.3 ms", "1,234" or "12.3 MB". */
struct figure format_value(enum unit unit, uint64_t value);

#define SIGNAL_MAX_KEYS 3

struct signal {
	const char *name;	 /* In --signal, in the store, and as the topic of its counters. */
	const char *title;	 /* The heading of a profile: "CPU time". */
	const char *quantity;	 /* What `value` is, in a sentence: "waiting time". */
	const char *noun;	 /* What `count` counts: "no lock waits in this window". */
	const char *count_title; /* Heads a column of `count`: "Samples". */
	enum unit unit;
	/*
	 * A label that says what a sample measures, such as the name of an event, or 0. A query
	 * refuses to add up samples that differ in it.
	 */
	label_mask measure;
	bool traced;  /* Its stacks may begin in the kernel's tracing code, which is cut off. */
	bool has_max; /* Its samples know their largest single value. */
	/* The labels that say most about a sample, best first. LABEL_COUNT ends the list. */
	enum label keys[SIGNAL_MAX_KEYS + 1];
	const char *rate_name; /* What signal_rate() counts: "cores", "events/s". */
	/*
	 * For `diff` with no signal: the least change of the rate that matters, or 0 to leave the
	 * signal out; and the labels that tell its rows apart, or 0 for a row for each function.
	 */
	double least_change;
	label_mask diff_labels;
	const char *pprof_count, *pprof_value; /* The names of its two sample types in pprof. */
};

extern const struct signal signals[SIGNAL_COUNT];

static inline const char *signal_name(enum signal_kind signal)
{
	return signals[signal].name;
}

/* Time is given as a multiple of the time observed, and any other unit per second. */
static inline double signal_rate(enum signal_kind signal, double value, uint64_t observed_ns)
{
	double scale = signals[signal].unit == UNIT_NANOSECONDS ? 1 : NS_PER_SEC;

	return observed_ns ? value * scale / (double)observed_ns : 0;
}

/* An `enum signal_kind`, or -ENOENT. */
int signal_from_name(const char *name);
