/* The link from a sample to the watched calls that its thread was inside. */
#pragma once

#include "daemon/collect/collector.h"

/*
 * Sets LABEL_DURING and LABEL_DURING_BUCKETS from what call_mark_of() gave. A call whose duration
 * is not known has bucket 0. Collect thread, after the latency collector has drained this
 * interval.
 */
void latency_label_mark(void *latency_state, struct interval *interval,
			const struct task_labels *task, const struct call_mark *mark,
			struct labels *labels);
