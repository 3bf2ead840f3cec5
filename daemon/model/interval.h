/*
 * All that was seen in one stretch of time, in plain structs. Collectors fill an interval, the
 * symbols stage names it, the store writes it, and a scan hands stored ones back. Every uint32_t
 * called labels, stack, topic, name and so on is an id in its dictionary. Rows need not be unique:
 * readers add them up.
 */
#pragma once

#include "daemon/model/process.h"
#include "daemon/model/events.h"
#include "daemon/model/machine.h"
#include "daemon/model/symptom.h"
#include "lib/dict.h"
#include "lib/u64map.h"

/* One bucket of one histogram. */
struct timing {
	uint32_t labels;
	uint32_t bucket; /* include/bpf/buckets.h */
	uint64_t count, sum_ns, max_ns;
	/*
	 * `split_ns` is the part of `sum_ns` that began and ended on one thread, and so is known to
	 * divide into these two and, for the rest, blocked time.
	 */
	uint64_t split_ns, on_cpu_ns, run_queue_ns;
};

/* One call, whole: among the slowest of its probe, or not yet ended when the interval closed. */
struct call {
	uint32_t labels, stack;
	uint32_t detail; /* Its key fields, unbounded ones too: "dev=/mnt/nfs;fileid=12;name=a". */
	uint32_t tid;
	int64_t start_ns;		  /* Wall time. */
	uint64_t duration_ns;		  /* Or its age, if it is in flight. */
	uint64_t on_cpu_ns, run_queue_ns; /* If `split`. */
	int64_t result;			  /* If `has_result`. Negative for an errno. */
	bool in_flight, split, has_result;
};

/* The store keeps these by position: add new ones at the end. */
enum account_field {
	ACCOUNT_CPU_NS,
	ACCOUNT_USER_NS,
	ACCOUNT_KERNEL_NS,
	ACCOUNT_THROTTLED_NS,
	ACCOUNT_CPU_PRESSURE_NS, /* "some", as are the next two. */
	ACCOUNT_IO_PRESSURE_NS,
	ACCOUNT_MEMORY_PRESSURE_NS,
	ACCOUNT_MEMORY_BYTES,  /* A level. */
	ACCOUNT_CACHE_BYTES,   /* A level: L3 occupancy. */
	ACCOUNT_TRAFFIC_BYTES, /* Memory bandwidth, total and local. */
	ACCOUNT_LOCAL_TRAFFIC_BYTES,
	ACCOUNT_FIELD_COUNT
};

/* As in JSON: "cpu_ns"... */
extern const char *const account_field_names[ACCOUNT_FIELD_COUNT];

/* Levels merge by their maximum. The other fields are what the interval added, and sum. */
#define ACCOUNT_LEVELS (1U << ACCOUNT_MEMORY_BYTES | 1U << ACCOUNT_CACHE_BYTES)

/* What one cgroup, with those below it, used. */
struct account {
	uint32_t labels;
	uint32_t present; /* A bit for each field that could be read. Missing is not zero. */
	uint64_t value[ACCOUNT_FIELD_COUNT];
};

/* The store keeps these numbers: add new ones at the end. */
enum counter_kind {
	/* Events that are in no row. Topic: a signal, "latency", "daemon". Name: the cause. */
	COUNTER_LOSS,
	/* Any other tally. Topic "stacks": "complete", and each cause of a short stack. */
	COUNTER_TALLY,
	/*
	 * A sentence for readers of a topic ("daemon" is every topic): "the governor lowered the
	 * rate", "kernel addresses are hidden". The value is how long it held, in nanoseconds.
	 */
	COUNTER_NOTICE,
	/* Topic: a probe. Names: "watched_ns", "unmatched", "lost", COUNTER_UNLISTED. */
	COUNTER_PROBE,
	/* Nanoseconds of CPU that profd spent. Topic: a collector. Name: a probe, or "". */
	COUNTER_COST,
};

/* The one counter that is a level, not a sum: a roll-up keeps that of its last interval. */
#define COUNTER_UNLISTED "in_flight_unlisted"

/* A named number. Counters with the same kind, topic and name add up. */
struct counter {
	enum counter_kind kind;
	uint32_t topic, name;
	uint64_t value;
};

struct interval {
	struct dict *dict;
	/* Wall time, from the epoch. A clock step or a suspend leaves a gap between intervals. */
	int64_t start_ns, end_ns;
	uint64_t duration_ns; /* Time observed, by the monotonic clock. */
	/* A query caused this drain, so it is one part of an interval that is still open. */
	bool partial;
	/*
	 * In such a part, a call that has not ended reads "BUCKET@CALL" in LABEL_DURING_BUCKETS.
	 * Later parts give here, by that number, the bucket that it has reached. Never stored.
	 */
	struct u64map call_buckets;
	struct machine machine;
	VEC(struct sample) samples[SIGNAL_COUNT];
	VEC(struct timing) timings; /* Of watched calls. Each has LABEL_PROBE. */
	VEC(struct timing) lock_timings;
	VEC(struct call) calls;
	/* Events of `count:` probes, by stack. Each is in `timings` too, with no duration. */
	VEC(struct sample) probe_events;
	VEC(struct account) accounts;
	VEC(struct process) processes;
	VEC(struct device) devices[DEVICE_KIND_COUNT];
	VEC(struct event) events;
	VEC(struct kernel_log_line) kernel_log;
	VEC(struct symptom) symptoms;
	VEC(struct counter) counters;
	/* What the collectors leave for the enrich stage, addresses too. Never stored. */
	VEC(struct raw_wait) raw_waits;
	VEC(struct raw_lock) raw_locks;
	VEC(struct raw_thread) raw_threads;
	VEC(struct raw_chain) raw_chains;
};

/* An empty interval with a dictionary of its own. NULL: out of memory. */
struct interval *interval_new(void);
void interval_free(struct interval *interval);
DEFINE_CLEANUP(struct interval *, interval_free)
/* Frees the rows alone, for an interval whose dictionary is borrowed. */
void interval_free_rows(struct interval *interval);
/* The memory that it takes, apart from its dictionary. */
size_t interval_row_bytes(const struct interval *interval);

/* Replaces the stack of every sample, call and event. */
void interval_replace_stacks(struct interval *interval,
			     uint32_t (*replace)(void *data, uint32_t stack), void *data);

/* Adds to a counter. Zero adds nothing. Running out of memory sets the dictionary's `failed`. */
void interval_count(struct interval *interval, enum counter_kind kind, const char *topic,
		    const char *name, uint64_t value);
/* A notice that held for the whole interval. Keep figures out of it, so that it adds up. */
void interval_notice(struct interval *interval, const char *topic, const char *sentence);
