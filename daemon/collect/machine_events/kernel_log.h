/* Finds hung tasks and warnings in the kernel's log, and keeps the lines of each report. */
#pragma once

#include "daemon/model/interval.h"

/* A zeroed one has seen nothing. */
struct kernel_log {
	/* The report that lines are being added to. */
	uint64_t report_us; /* By the kernel's clock. */
	int64_t report_ns;
	uint32_t report_lines;
	bool in_report, report_kept;
};

/* Takes one record of /dev/kmsg. `wall_offset_ns` turns the kernel's clock into wall time. */
int kernel_log_add(struct kernel_log *log, const char *record, int64_t wall_offset_ns,
		   struct interval *interval);
/* Takes the records that wait on a descriptor which does not block, up to some thousands. */
int kernel_log_read(struct kernel_log *log, int fd, int64_t wall_offset_ns,
		    struct interval *interval);
