/* Turns the programs' records of calls into an interval's labels and rows. Needs the table's lock.
 */
#pragma once

#include "daemon/collect/latency/probes.h"
#include "daemon/collect/latency/read/values.h"
#include "daemon/collect/stacks/stacks.h"

struct rows {
	struct programs *programs;
	struct probe_table *table;
	struct stacks *stacks;
	struct devices devices;
};

/* The names of enclosing calls: "a;b". */
uint32_t rows_during(const struct rows *rows, struct dict *dict, const uint16_t *probes);
/* The label set of a histogram. `has_task` is false where the tables had no room for that. */
uint32_t rows_labels(struct rows *rows, struct interval *interval, const struct series *series,
		     bool has_task);
int rows_add_call(struct rows *rows, struct interval *interval, const struct call_report *report,
		  bool in_flight);
