/*
 * A timer's period cannot be changed from BPF, so samples are evenly spaced for seconds at a time.
 * What keeps them out of step is a period that is no simple fraction or multiple of any that work
 * is likely to have: each sample then lands a little further along the work's cycle.
 */
#include <math.h>

#include "daemon/collect/cpu/period.h"
#include "lib/hash.h"

#define LEAST_CHANGE 0.01
#define MOST_CHANGE 0.03
#define LEAST_DRIFT 0.008 /* Of the work's cycle. */
#define HARMONICS 4
#define TRIES 32

static bool is_in_step(double period, double work)
{
	for (int samples = 1; samples <= HARMONICS; samples++) {
		double cycles = samples * period / work;

		if (cycles > 0.5 && fabs(cycles - round(cycles)) < LEAST_DRIFT)
			return true;
	}
	return false;
}

uint64_t cpu_pick_period(uint32_t hz, bool longer, uint64_t seed)
{
	static const double common_hz[] = { 50, 60, 100, 250, 300, 1000 };
	double period = 0;
	bool in_step = true;

	for (uint64_t try = 0; try < TRIES && in_step; try++) {
		double share = (double)(hash_u64(seed + try) >> 11) / 0x1p53;
		double change = LEAST_CHANGE + share * (MOST_CHANGE - LEAST_CHANGE);

		period = (double)NS_PER_SEC / hz * (longer ? 1 + change : 1 - change);
		in_step = false;
		for (size_t i = 0; i < ARRAY_SIZE(common_hz); i++)
			in_step |= is_in_step(period, (double)NS_PER_SEC / common_hz[i]);
	}
	return (uint64_t)period;
}

int64_t cpu_speed_up_delay(uint64_t idle_period, uint32_t hz)
{
	return ((int64_t)idle_period - NS_PER_SEC / hz) / 2;
}
