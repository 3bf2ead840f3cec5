/* When a measure is harm: how far above its usual range, for how long, and in what kind of service.
 */
#pragma once

#include "daemon/incidents/baseline.h"
#include "daemon/model/symptom.h"

/* What a service does now and did before, which says whether its waits are its own doing. */
struct service_context {
	bool long_running; /* One of its processes has lasted; a compiler's do not. */
	struct usual_range usual_cpu, usual_io;
	double cpu, io;
};

/* No value up to this is above any limit, so it needs no closer look. */
double rule_floor(enum measure measure);
/*
 * The value above which a measure is harm; INFINITY if it cannot be in this service now. For
 * MEASURE_CALL_TIME, `per_second` is the rate of calls.
 */
double rule_limit(enum measure measure, const struct usual_range *usual,
		  const struct service_context *service, double per_second);
/* Whether a mean of so many samples is further above the usual one than chance explains. */
bool rule_beyond_chance(enum measure measure, double mean, double usual, uint64_t samples);
/* Whether an excursion above `limit` has lasted long enough to be a symptom. */
bool rule_has_lasted(enum measure measure, const struct excursion *excursion, double limit,
		     int64_t min_duration_ns);
/* After this long, a symptom ends and its level is the usual one. */
int64_t rule_accepted_after_ns(enum measure measure);

/* Whether a measure with no value in an interval is unknown there, and not zero. */
static inline bool measure_is_sparse(enum measure measure)
{
	return measures[measure].unit == MEASURED_IN_NANOSECONDS || measure == MEASURE_DISK_FULL ||
	       measure == MEASURE_SLOWDOWN;
}

/* Orders symptoms, and so incidents, by harm. The worst has the largest weight. */
double symptom_weight(const struct symptom *symptom);
