#include "daemon/query/significance.h"

#include <math.h>

/* Each quantile is known only to within 3%. */
#define QUANTILE_TOLERANCE 0.07

/* With few events, each of the two estimates of the variance is too small in a case of its own. */
static bool within_noise(double difference, double pooled_variance, double separate_variance)
{
	return fabs(difference) <=
	       NOISE_SIGMAS * sqrt(MAX(MAX(pooled_variance, separate_variance), 0));
}

bool proportions_alike(const double part[2], const double trials[2])
{
	double mean, pooled = 0, separate = 0;

	if (trials[0] <= 0 || trials[1] <= 0)
		return true;
	mean = (part[0] * trials[0] + part[1] * trials[1]) / (trials[0] + trials[1]);
	for (int side = 0; side < 2; side++) {
		pooled += mean * (1 - mean) / trials[side];
		separate += part[side] * (1 - part[side]) / trials[side];
	}
	return within_noise(part[1] - part[0], pooled, separate);
}

/* Samples arrive as a Poisson process, so a sum's variance is the sum times one sample's weight. */
bool rates_alike(const uint64_t count[2], const uint64_t value[2], const uint64_t max[2],
		 const double observed[2])
{
	double sum = (double)value[0] + (double)value[1], pooled = 0, separate = 0;
	double mean_weight = sum / MAX((double)count[0] + (double)count[1], 1);

	for (int side = 0; side < 2; side++) {
		double own = (double)value[side], largest = (double)max[side];
		double weight = count[side] ? own / (double)count[side] : mean_weight;

		pooled += sum / (observed[0] + observed[1]) * weight / observed[side];
		separate +=
			MAX(own * weight, largest * largest) / (observed[side] * observed[side]);
	}
	return within_noise((double)value[1] / observed[1] - (double)value[0] / observed[0], pooled,
			    separate);
}

/* Two tails differ if different shares of the calls are slower than a point between the p99s. */
bool tails_alike(const struct histogram histogram[2], const double p99[2])
{
	double between = sqrt(p99[0] * p99[1]), part[2] = { 0 }, trials[2];

	if (fabs(p99[1] - p99[0]) <= QUANTILE_TOLERANCE * MAX(p99[1], p99[0]))
		return true;
	for (int side = 0; side < 2; side++) {
		trials[side] = (double)histogram[side].count;
		vec_foreach(bucket, &histogram[side].buckets)
			if ((double)bucket->sum_ns > between * (double)bucket->count)
				part[side] += (double)bucket->count / trials[side];
	}
	return proportions_alike(part, trials);
}
