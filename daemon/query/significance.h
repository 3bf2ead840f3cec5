/* Tests of whether two measurements differ by more than chance in the sampling explains. */
#pragma once

#include "lib/histogram.h"

/* A difference of fewer standard deviations than this is noise. */
#define NOISE_SIGMAS 3

/* Two proportions, each of so many trials. */
bool proportions_alike(const double part[2], const double trials[2]);
/* The rates of two sums of samples, each observed for so long. `max` may be 0. */
bool rates_alike(const uint64_t count[2], const uint64_t value[2], const uint64_t max[2],
		 const double observed[2]);
/* The 99th percentiles of two histograms. */
bool tails_alike(const struct histogram histogram[2], const double p99[2]);
