#include "lib/signals.h"

#include "lib/util.h"

const struct unit_names unit_names[UNIT_COUNT] = {
	[UNIT_NANOSECONDS] = { "ns", "Time", "nanoseconds", "nanoseconds" },
	[UNIT_EVENTS] = { "events", "Events", "count", "none" },
	[UNIT_BYTES] = { "bytes", "Bytes", "bytes", "bytes" },
};

/* Pyroscope files a profile under CPU time if a pprof type is "samples" or contains "cpu". */
const struct signal signals[SIGNAL_COUNT] = {
	[SIGNAL_CPU] = {
		.name = "cpu",
		.title = "CPU time",
		.quantity = "CPU time",
		.noun = "samples",
		.count_title = "Samples",
		.unit = UNIT_NANOSECONDS,
		.keys = { LABEL_CGROUP, LABEL_UNIT, LABEL_CONTAINER, LABEL_COUNT },
		.rate_name = "cores",
		.least_change = 0.01,
		.pprof_count = "samples",
		.pprof_value = "cpu",
	},
	[SIGNAL_WAITS] = {
		.name = "waits",
		.title = "Waiting time",
		.quantity = "waiting time",
		.noun = "waits",
		.count_title = "Samples",
		.unit = UNIT_NANOSECONDS,
		.keys = { LABEL_CAUSE, LABEL_STATE, LABEL_COMM, LABEL_COUNT },
		.rate_name = "threads",
		.least_change = 0.05,
		.diff_labels = LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_CAUSE) | LABEL_BIT(LABEL_IDLE),
		.pprof_count = "observations",
		.pprof_value = "wait",
	},
	[SIGNAL_LOCKS] = {
		.name = "locks",
		.title = "Lock waits",
		.quantity = "lock wait time",
		.noun = "lock waits",
		.count_title = "Waits",
		.unit = UNIT_NANOSECONDS,
		.has_max = true,
		.keys = { LABEL_LOCK, LABEL_TYPE, LABEL_CALLER, LABEL_COUNT },
		.rate_name = "threads",
		.least_change = 0.005,
		.diff_labels = LABEL_BIT(LABEL_CLASS) | LABEL_BIT(LABEL_CALLER),
		.pprof_count = "contentions",
		.pprof_value = "delay",
	},
	[SIGNAL_EVENT] = {
		.name = "event",
		.title = "Events",
		.quantity = "events",
		.noun = "events",
		.count_title = "Samples",
		.unit = UNIT_EVENTS,
		.measure = LABEL_BIT(LABEL_EVENT),
		.traced = true,
		.keys = { LABEL_COMM, LABEL_CGROUP, LABEL_UNIT, LABEL_COUNT },
		.rate_name = "events/s",
		.pprof_count = "observations",
		.pprof_value = "events",
	},
	[SIGNAL_MEMORY] = {
		.name = "memory",
		.title = "Memory growth",
		.quantity = "memory gained and kept",
		.noun = "samples of memory growth",
		.count_title = "Samples",
		.unit = UNIT_BYTES,
		.keys = { LABEL_COMM, LABEL_CGROUP, LABEL_TYPE, LABEL_COUNT },
		.rate_name = "bytes/s",
		.least_change = 100e3,
		.diff_labels = LABEL_BIT(LABEL_COMM),
		.pprof_count = "observations",
		.pprof_value = "inuse_space",
	},
	[SIGNAL_BLOCKERS] = {
		.name = "blockers",
		.title = "Blockers",
		.quantity = "time cost to others",
		.noun = "waits with a blocker",
		.count_title = "Samples",
		.unit = UNIT_NANOSECONDS,
		.keys = { LABEL_BLOCKER, LABEL_COMM, LABEL_CAUSE, LABEL_COUNT },
		.rate_name = "threads",
		.pprof_count = "observations",
		.pprof_value = "blocking",
	},
};

int signal_from_name(const char *name)
{
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		if (streq(signals[signal].name, name))
			return signal;
	return -ENOENT;
}

struct figure format_value(enum unit unit, uint64_t value)
{
	if (unit == UNIT_NANOSECONDS)
		return format_duration(value);
	return unit == UNIT_BYTES ? format_size(value) : format_count(value);
}
