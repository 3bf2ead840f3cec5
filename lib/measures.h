/*
 * A measure is one figure that profd follows to notice incidents, such as the threads of a service
 * that wait for the disk. A kind is what users call the incidents that it raises.
 */
#pragma once

#include "lib/util.h"

/* The store keeps these numbers: add new ones at the end. */
enum measure {
	MEASURE_OOM_KILLS,
	MEASURE_CRASHES,
	MEASURE_RESTARTS,
	MEASURE_DISK_FULL,
	MEASURE_STOPPED,
	MEASURE_MEMORY_WAITS,
	MEASURE_REMOTE_FILE_WAITS,
	MEASURE_DISK_WAITS,
	MEASURE_QUOTA_WAITS,
	MEASURE_LOCK_WAITS,
	MEASURE_KERNEL_LOCK_WAITS,
	MEASURE_PEER_WAITS,
	MEASURE_RUN_QUEUE_WAITS,
	MEASURE_CALL_TIME,
	MEASURE_MEMORY_GROWTH,
	MEASURE_FORKS,
	MEASURE_INTERRUPTS,
	MEASURE_PACKET_LOSS,
	MEASURE_STEAL,
	MEASURE_COLLECTOR,
	MEASURE_CPU,
	MEASURE_IO, /* It raises nothing, but tells a service's own work from a delay. */
	/* For a client that always waits, and so cannot wait more. Its detail is the wait's cause.
	 */
	MEASURE_SLOWDOWN,
	MEASURE_COUNT
};

/* A reader passes over a measure that it does not know, which is below this too. */
#define MEASURE_BOUND 64

enum measure_unit {
	MEASURED_IN_EVENTS,
	MEASURED_IN_THREADS,
	MEASURED_IN_CORES,
	MEASURED_IN_NANOSECONDS,
	MEASURED_IN_BYTES,
	MEASURED_IN_BYTES_PER_SECOND,
	MEASURED_IN_EVENTS_PER_SECOND,
	MEASURED_IN_SHARE,
	MEASURED_IN_RATIO,
};

struct measure_names {
	const char *name, *kind;
	enum measure_unit unit;
	const char *phrase; /* Ends "waited ..." for threads; otherwise it names the figure. */
};

extern const struct measure_names measures[MEASURE_COUNT];

/* Every kind, as the choices of an option. */
#define INCIDENT_KINDS                                                                             \
	"oom-kill crash crash-loop disk-full stall slow-calls leak fork-storm interrupts "         \
	"packet-loss steal collector cpu"

static inline bool measure_is_wait(enum measure measure)
{
	return measures[measure].unit == MEASURED_IN_THREADS;
}

static inline bool measure_is_event(enum measure measure)
{
	return measures[measure].unit == MEASURED_IN_EVENTS;
}
