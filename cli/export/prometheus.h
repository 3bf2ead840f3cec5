/* The reply of io.profd.metrics.Totals as Prometheus text, format 0.0.4. */
#pragma once

#include "lib/json.h"

/* Histograms of calls have `steps` buckets for each doubling: 1, 2, 4, 8, 16 or 32. */
void prometheus_write(const json_t *totals, uint32_t steps, FILE *stream);
