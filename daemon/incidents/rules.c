#include "daemon/incidents/rules.h"

#include <math.h>

#define FULL_SHARE 0.995
#define NOISE_SIGMAS 4
/* A service that uses less CPU than this, for a quarter of the time or more, is a sleeper. */
#define AWAKE_CORES 0.02
/* Slower calls are harm once the extra time amounts to this many threads. */
#define SLOW_CALL_THREADS 0.1
/* This many times the limit is harm in a single interval. */
#define SEVERE 5
#define MOST_USUAL_SLOWDOWN 1000

/* Which services a rule applies to. */
enum {
	LONG_RUNNING = 1,
	AWAKE = 2,
	NOT_OWN_CPU = 4, /* Not a sleeper that has begun to compute. */
	NOT_OWN_IO = 8,	 /* Not one that has begun to read or write a great deal. */
	NOT_OWN_WORK = NOT_OWN_CPU | NOT_OWN_IO,
};

/* A value must pass all of median + `floor`, median * `ratio`, and the usual high * `headroom`. */
static const struct rule {
	int rank; /* Of the harm. */
	double floor, ratio, headroom;
	double duration; /* In multiples of `min_duration`. */
	uint32_t intervals;
	unsigned int needs;
} rules[MEASURE_COUNT] = {
	[MEASURE_OOM_KILLS] = { 9, .floor = 1 },
	[MEASURE_RESTARTS] = { 8, .floor = 1 },
	[MEASURE_CRASHES] = { 7, .floor = 1 },
	[MEASURE_DISK_FULL] = { 6, FULL_SHARE, .intervals = 1 },
	[MEASURE_STOPPED] = { 5, 0.5, 2, 1.25, 1, 2, LONG_RUNNING | AWAKE },
	[MEASURE_MEMORY_WAITS] = { 5, 0.2, 2, 1.25, 1, .intervals = 2 },
	[MEASURE_REMOTE_FILE_WAITS] = { 5, 0.25, 1.7, 1.25, 1, 2, NOT_OWN_WORK },
	[MEASURE_DISK_WAITS] = { 5, 0.25, 1.7, 1.25, 1, 2, LONG_RUNNING | NOT_OWN_WORK },
	[MEASURE_QUOTA_WAITS] = { 5, 0.2, 1.7, 1.25, 1, 2, LONG_RUNNING },
	[MEASURE_LOCK_WAITS] = { 5, 0.3, 1.7, 1.25, 1, .intervals = 2 },
	[MEASURE_KERNEL_LOCK_WAITS] = { 5, 0.2, 2, 1.25, 1, 2, LONG_RUNNING },
	[MEASURE_PEER_WAITS] = { 5, 0.3, 1.7, 1.25, 1, 2, LONG_RUNNING | NOT_OWN_WORK },
	[MEASURE_RUN_QUEUE_WAITS] = { 5, 0.25, 2, 1.5, 1.5, 2, LONG_RUNNING | NOT_OWN_CPU },
	[MEASURE_CALL_TIME] = { 4, 0, 4, 1.5, 1.5, 2, LONG_RUNNING | NOT_OWN_IO },
	[MEASURE_MEMORY_GROWTH] = { 3, .floor = 24.0 * MIB },
	[MEASURE_FORKS] = { 2, 400, 4, 2, 1.5, .intervals = 2 },
	[MEASURE_INTERRUPTS] = { 2, 0.2, 3, 1.5, 1.5, .intervals = 2 },
	[MEASURE_PACKET_LOSS] = { 2, 0.03, 3, 1.5, 1.5, .intervals = 2 },
	[MEASURE_STEAL] = { 2, 0.2, 3, 1.5, 1.5, .intervals = 3 },
	[MEASURE_COLLECTOR] = { 1, 0.2, 3, 1.5, 1.5, 2, LONG_RUNNING },
	[MEASURE_CPU] = { 0, 0.08, 1.7, 1.4, 1.5, 3, LONG_RUNNING | AWAKE },
	[MEASURE_SLOWDOWN] = { 4, 1, 5, 2, 1.5, 2, LONG_RUNNING },
	[MEASURE_IO] = { 0, .floor = INFINITY },
};

double rule_floor(enum measure measure)
{
	return rules[measure].floor;
}

static unsigned int qualities_of(const struct service_context *service)
{
	bool awake = service->usual_cpu.low >= AWAKE_CORES;
	bool own_cpu = !awake && service->cpu > 3 * service->usual_cpu.low + 0.1;
	bool own_io = service->io > 4 * service->usual_io.median + 2.0 * MIB;

	return (service->long_running ? LONG_RUNNING : 0) | (awake ? AWAKE : 0) |
	       (own_cpu ? 0 : NOT_OWN_CPU) | (own_io ? 0 : NOT_OWN_IO);
}

double rule_limit(enum measure measure, const struct usual_range *usual,
		  const struct service_context *service, double per_second)
{
	const struct rule *rule = &rules[measure];
	double floor = rule->floor;

	if (!usual->slots || (rule->needs & ~qualities_of(service)))
		return INFINITY;
	/* It was raised when it filled up, or was first seen. */
	if (measure == MEASURE_DISK_FULL)
		return usual->median < FULL_SHARE ? FULL_SHARE : INFINITY;
	/* One that did next to nothing before, as in a long poll, has no progress to lose. */
	if (measure == MEASURE_SLOWDOWN && (usual->slots < 3 || usual->high > MOST_USUAL_SLOWDOWN))
		return INFINITY;
	if (measure == MEASURE_CALL_TIME) {
		if (usual->slots < 3 || per_second <= 0)
			return INFINITY;
		floor = SLOW_CALL_THREADS * NS_PER_SEC / per_second;
	}
	return fmax(usual->median + floor,
		    fmax(usual->median * rule->ratio, usual->high * rule->headroom));
}

bool rule_beyond_chance(enum measure measure, double mean, double usual, uint64_t samples)
{
	double each = samples ? mean / (double)samples : 0;

	/* One slow call is in `latency`; it is not a change in how long calls take. */
	if (measure == MEASURE_CALL_TIME)
		return samples >= 3;
	/* Counts of samples scatter at most as Poisson's do. Exact figures have no samples. */
	return mean - usual > NOISE_SIGMAS * sqrt(fmax(usual, each) * each);
}

bool rule_has_lasted(enum measure measure, const struct excursion *excursion, double limit,
		     int64_t min_duration_ns)
{
	static const struct rule patient = { .duration = 1.5, .intervals = 3 };
	const struct rule *rule = &rules[measure];
	double lasted = (double)excursion->above.ns / (double)min_duration_ns * 1.05;
	double filled = (double)excursion->inner_ns / (double)min_duration_ns * 1.05;
	bool severe = mean_of(excursion->above) >= SEVERE * limit;

	/* An idle thread can seem to be held up for nine seconds. */
	if (!excursion->certain)
		rule = &patient;
	if (lasted < rule->duration)
		return false;
	/* A short burst can touch two intervals, but fills neither a long one nor one between. */
	return (excursion->intervals >= rule->intervals && filled + 2 >= rule->intervals) ||
	       lasted >= rule->intervals + 1 || (severe && rule->duration <= 1);
}

int64_t rule_accepted_after_ns(enum measure measure)
{
	return rules[measure].rank >= rules[MEASURE_CALL_TIME].rank ? 6 * NS_PER_HOUR
								    : 30 * NS_PER_MIN;
}

double symptom_weight(const struct symptom *symptom)
{
	const struct rule *rule = &rules[symptom->measure];
	double level = from_millionths(symptom->level), usual = from_millionths(symptom->usual);
	double excess = fmax(level - usual, 0) / (rule->floor > 0 ? rule->floor : usual + 1);

	if (measure_is_wait(symptom->measure))
		excess = fmax(level - usual, 0);
	/* The rank comes first, and within it the excess. */
	return rule->rank + excess / (excess + 1);
}
