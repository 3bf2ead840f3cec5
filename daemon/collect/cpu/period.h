/* Chooses the sampler's period, so that it does not fall into step with periodic work. */
#pragma once

#include "lib/util.h"

/* A period 1% to 3% longer, or shorter, than that of `hz`. `seed` is any random number. */
uint64_t cpu_pick_period(uint32_t hz, bool longer, uint64_t seed);
/*
 * How long after a tick of `idle_period` to restart the timer at `hz`. A sample stands for half a
 * period on either side of it, so the time of the first quick one begins where the slow one's ends.
 */
int64_t cpu_speed_up_delay(uint64_t idle_period, uint32_t hz);
