/*
 * The recent past of one measure of one service, and the stretch for which it has now been above
 * that. The past is a ring of means, each over a slot of some seconds, so that its statistics do
 * not depend on the length of an interval.
 */
#pragma once

#include "daemon/model/interval.h"

#define BASELINE_SLOTS 60

/* A sum of values, each weighted by its time. */
struct mean {
	double sum;
	int64_t ns;
};

static inline void mean_add(struct mean *mean, double value, int64_t ns)
{
	mean->sum += value * (double)ns;
	mean->ns += ns;
}

static inline double mean_of(struct mean mean)
{
	return mean.ns ? mean.sum / (double)mean.ns : 0;
}

struct baseline {
	float slots[BASELINE_SLOTS];
	/* How far each one's highest interval was above its mean, in 255ths of that, up to twice.
	 */
	uint8_t peaks[BASELINE_SLOTS];
	uint8_t count, next;
	struct mean open; /* The slot that is being filled, */
	double open_peak; /* and the highest stretch in it. */
};

struct usual_range {
	double low, median, high; /* The lower quartile; and the most, but for a rare spike. */
	size_t slots;
};

/* Adds a stretch of time. One that is longer than a slot fills several. */
void baseline_add(struct baseline *baseline, struct mean stretch, int64_t slot_ns);
struct usual_range baseline_range(const struct baseline *baseline);
/* Whether the ring is full, and of nothing but zeros. */
bool baseline_is_blank(const struct baseline *baseline);

/* A stretch of intervals whose mean is above a limit. It may have short gaps. Zeroed: none. */
struct excursion {
	int64_t since_ns, until_ns;
	struct mean above; /* From its first interval above the limit to its last. */
	struct mean gap;   /* Since then. */
	int64_t first_ns;  /* The length of its first interval. */
	int64_t inner_ns; /* Between that and its last, either of which it may have only touched. */
	uint64_t samples;
	uint32_t intervals; /* Above the limit. */
	bool certain;	    /* In one of them, it was not of waits that may be idle. */
};

void excursion_extend(struct excursion *excursion, const struct interval *interval, double value,
		      uint64_t samples);

/* All of its time, with the gap at its end. */
static inline struct mean excursion_whole(const struct excursion *excursion)
{
	return (struct mean){ excursion->above.sum + excursion->gap.sum,
			      excursion->above.ns + excursion->gap.ns };
}
