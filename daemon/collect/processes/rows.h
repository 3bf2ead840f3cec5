/* What an interval gets from the table of processes: their rows, and labels for their samples. */
#pragma once

#include "daemon/collect/processes/table.h"

/* `boot_ns` is the wall time at which the machine booted. */
int rows_write(struct process_table *table, struct collect *collect, int64_t boot_ns,
	       struct interval *interval);
/* Sets LABEL_COMMAND, LABEL_PARENT and LABEL_PPID, also for a process that has ended. */
void rows_label(const struct process_table *table, struct dict *dict,
		const struct task_labels *task, struct labels *labels);
