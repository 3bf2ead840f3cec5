/* Brings the table of processes up to date from what BPF reports. */
#pragma once

#include "daemon/collect/processes/table.h"

/* Takes any record of include/bpf/processes.h. */
void records_apply(struct process_table *table, const void *record, size_t size);
/* These bracket a pass. What a whole one did not see has ended unnoticed, or left the cgroup. */
void records_begin_pass(struct process_table *table);
void records_end_pass(struct process_table *table);
