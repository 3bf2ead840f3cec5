/* The rates, shares and levels that views show of the machine, each worked out from its fields. */
#pragma once

#include <stdbool.h>

#include "daemon/model/machine.h"

enum figure_id {
	FIGURE_CPU_BUSY,
	FIGURE_CPU_USER,
	FIGURE_CPU_NICE,
	FIGURE_CPU_SYSTEM,
	FIGURE_CPU_IRQ,
	FIGURE_CPU_SOFTIRQ,
	FIGURE_CPU_IOWAIT,
	FIGURE_CPU_STEAL,
	FIGURE_CPU_FREQUENCY,
	FIGURE_THERMAL_THROTTLES,
	FIGURE_CONTEXT_SWITCHES,
	FIGURE_INTERRUPTS,
	FIGURE_SOFTIRQS,
	FIGURE_FORKS,
	FIGURE_CPU_PRESSURE,
	FIGURE_IO_PRESSURE,
	FIGURE_IO_FULL_PRESSURE,
	FIGURE_MEMORY_PRESSURE,
	FIGURE_MEMORY_FULL_PRESSURE,
	FIGURE_MEMORY_USED,
	FIGURE_MEMORY_AVAILABLE,
	FIGURE_MEMORY_ANON,
	FIGURE_MEMORY_CACHE,
	FIGURE_MEMORY_SHMEM,
	FIGURE_MEMORY_SLAB,
	FIGURE_MEMORY_KERNEL,
	FIGURE_MEMORY_HUGETLB,
	FIGURE_MEMORY_DIRTY,
	FIGURE_SWAP_USED,
	FIGURE_SWAP_IN,
	FIGURE_SWAP_OUT,
	FIGURE_MAJOR_FAULTS,
	FIGURE_RECLAIM_SCANS,
	FIGURE_DIRECT_RECLAIMS,
	FIGURE_REFAULTS,
	FIGURE_DISK_BUSY,
	FIGURE_DISK_READ,
	FIGURE_DISK_WRITTEN,
	FIGURE_DISK_REQUESTS,
	FIGURE_DISK_READ_LATENCY,
	FIGURE_DISK_WRITE_LATENCY,
	FIGURE_FILESYSTEM_FULL,
	FIGURE_FILESYSTEM_USED,
	FIGURE_FILESYSTEM_AVAILABLE,
	FIGURE_FILESYSTEM_INODES_FULL,
	FIGURE_NETWORK_RECEIVED,
	FIGURE_NETWORK_SENT,
	FIGURE_NETWORK_PACKETS,
	FIGURE_NETWORK_DROPS,
	FIGURE_NETWORK_ERRORS,
	FIGURE_TCP_SENT,
	FIGURE_TCP_RETRANSMITS,
	FIGURE_TCP_RETRANSMIT_SHARE,
	FIGURE_TCP_TIMEOUTS,
	FIGURE_TCP_LISTEN_DROPS,
	FIGURE_UDP_DROPS,
	FIGURE_COUNT
};

enum figure_unit {
	FIGURE_PERCENT,
	FIGURE_BYTES,
	FIGURE_BYTES_PER_SECOND,
	FIGURE_PER_SECOND,
	FIGURE_NS,
	FIGURE_HERTZ,
};

/* As in JSON: "percent", "bytes_per_second"... */
extern const char *const figure_unit_names[];

#define OF_MACHINE DEVICE_KIND_COUNT

struct machine_figure {
	const char *group; /* "cpu", "pressure", "memory", "disk", "filesystem" or "network". */
	const char *name;  /* In JSON; unique in its group. */
	const char *title; /* In views. */
	enum figure_unit unit;
	enum device_kind source; /* Or OF_MACHINE. */
	/* The sum of some fields over that of others, or over the time if `divisor` is 0. */
	uint64_t dividend, divisor;
	double scale;
	double least_change; /* That matters in `diff`; 0 if it is left out there. */
};

extern const struct machine_figure machine_figures[FIGURE_COUNT];

/* How its fields combine over time. */
enum reading_merge figure_merge(const struct machine_figure *figure);

/* Whether it says how things stood at one moment, and not what happened over time. */
static inline bool figure_is_level(const struct machine_figure *figure)
{
	return figure_merge(figure) != READING_SUM;
}

/* What figure_value() divides by, and so the weight of that value in a mean. */
double figure_divisor(const struct machine_figure *figure, const uint64_t *values,
		      uint64_t observed_ns);
/*
 * `values` are those of a `struct machine` or `struct device`, as `source` says. NAN if it has no
 * value, as the latency of no requests has none.
 */
double figure_value(const struct machine_figure *figure, const uint64_t *values,
		    uint64_t observed_ns);
/* The same, and NAN too if the kernel did not tell. */
double figure_of_machine(const struct machine_figure *figure, const struct machine *machine,
			 uint64_t observed_ns);
