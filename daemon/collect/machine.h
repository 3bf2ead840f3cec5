/* What each interval records of the machine itself. */
#pragma once

#include "daemon/model/interval.h"

struct machine_reader {
	char boot_id[40];
	uint64_t last[MACHINE_FIELD_COUNT];
};

/* Adds the times on a CPU's line of /proc/stat, from its first number on, to `totals`. */
void machine_parse_cpu_times(const char *columns, uint64_t totals[static MACHINE_FIELD_COUNT]);

void machine_reader_start(struct machine_reader *reader);
/* Sets the interval's host, kernel, boot and CPUs, and what the totals gained since last time. */
void machine_read(struct machine_reader *reader, struct interval *interval);
