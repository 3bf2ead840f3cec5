/* Reads the kernel's tables of counters. Any text is safe, and what it lacks is left out. */
#pragma once

#include <stdbool.h>

#include "daemon/model/machine.h"

/* Counters since boot, and levels, with a FIELD_BIT() for each that was found. */
struct machine_reading {
	uint64_t present;
	uint64_t value[MACHINE_FIELD_COUNT];
};

/* Adds the times on a CPU's line of /proc/stat, from its first number on. */
void parse_cpu_times(const char *columns, struct machine_reading *reading);
void parse_stat(const char *text, struct machine_reading *reading);
void parse_vmstat(const char *text, struct machine_reading *reading);
void parse_meminfo(const char *text, struct machine_reading *reading);
/* A file of /proc/pressure. `full` is MACHINE_FIELD_COUNT if its second line is not wanted. */
void parse_pressure(const char *text, enum machine_field some, enum machine_field full,
		    struct machine_reading *reading);
/* /proc/net/snmp or /proc/net/netstat. */
void parse_snmp(const char *text, struct machine_reading *reading);

/* A line of /proc/diskstats or /proc/net/dev, as counters since the device appeared. */
struct device_reading {
	char name[32];
	uint64_t value[DEVICE_FIELD_COUNT];
};

/* False if the line is no device's. */
bool parse_disk(const char *line, struct device_reading *ret);
bool parse_interface(const char *line, struct device_reading *ret);
