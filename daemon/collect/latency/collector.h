/* The latency collector, which times calls. docs/internals/latency.md describes its parts. */
#pragma once

#include "daemon/collect/collector.h"

/* Any thread. NULL, with the reason, if latency is not collected. */
struct registry *latency_registry(struct collect *collect, struct error *error);
