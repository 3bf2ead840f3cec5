/* The CPU collector: sets the sampler's rate, and turns what it counted into samples. */
#pragma once

#include "daemon/collect/collector.h"

/* The configured rate, less what the governor has taken. Needs the collect lock. */
uint32_t cpu_usual_hz(struct collect *collect);
/* About when a task of any run was last sampled, by the monotonic clock. Needs the collect lock. */
int64_t cpu_run_sampled_ns(struct collect *collect);
/*
 * Sets rates that stand in for the configured one until they are set to 0: `boost_hz` for all
 * tasks, `run_hz` for those of a run. Needs the collect lock.
 */
int cpu_set_rates(struct collect *collect, uint32_t boost_hz, uint32_t run_hz, struct error *error);
