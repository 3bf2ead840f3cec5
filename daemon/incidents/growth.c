#include "daemon/incidents/growth.h"

#define SCALE_FACTOR 10
#define STEPS (GROWTH_POINTS - 1)
#define LEAST_BYTES (24.0 * MIB)
#define LEAST_SHARE 0.1 /* Of its size; twice this at the second scale, and so on. */
#define LEAST_RISE_BYTES (256.0 * KIB)
#define FALLEN_SHARE 0.75
#define FORMER_PEAK_SLOTS 600

static void add_point(struct growth_scale *scale, double bytes)
{
	if (scale->count == GROWTH_POINTS)
		memmove(scale->bytes, scale->bytes + 1, --scale->count * sizeof(*scale->bytes));
	scale->bytes[scale->count++] = (float)bytes;
	scale->step_ns = scale->open_ns;
	scale->open_ns = 0;
}

/* A service that was restarted grows back to its size, and one that works in batches does each
 * time. */
static void follow_peaks(struct growth *growth, double bytes, int64_t ns, int64_t slot_ns)
{
	growth->former_left_ns -= ns;
	if (growth->former_left_ns <= 0)
		growth->former_peak = 0;
	if (bytes >= growth->peak * FALLEN_SHARE) {
		growth->peak = MAX(growth->peak, (float)bytes);
		return;
	}
	if (growth->peak >= growth->former_peak * FALLEN_SHARE) {
		growth->former_peak = MAX(growth->former_peak, growth->peak);
		growth->former_left_ns = FORMER_PEAK_SLOTS * slot_ns;
	}
	growth->peak = (float)bytes;
}

void growth_add(struct growth *growth, const struct interval *interval, double bytes,
		int64_t slot_ns)
{
	int64_t ns = (int64_t)interval->duration_ns, step_ns = slot_ns;

	follow_peaks(growth, bytes, ns, slot_ns);
	if (bytes < growth->last + LEAST_RISE_BYTES) {
		growth->level_for_ns += ns;
	} else {
		if (growth->level_for_ns >= slot_ns * 9 / 10) {
			growth->rising_since_ns = interval->start_ns;
			growth->rising_from = growth->last;
		}
		growth->level_for_ns = 0;
	}
	/* Small rises add up, until together they are one. */
	if (!growth->level_for_ns || bytes < growth->last || growth->level_for_ns >= slot_ns)
		growth->last = (float)bytes;
	for (size_t i = 0; i < GROWTH_SCALES; i++, step_ns *= SCALE_FACTOR) {
		growth->scales[i].open_ns += ns;
		if (growth->scales[i].open_ns >= step_ns * 19 / 20)
			add_point(&growth->scales[i], bytes);
	}
}

static bool rises_steadily(const float *bytes, double least)
{
	double total = bytes[STEPS] - bytes[0];
	size_t rises = 0;

	for (size_t i = 0; i < STEPS; i++) {
		double step = bytes[i + 1] - bytes[i];

		if (step > total * 0.45)
			return false;
		rises += step >= total / (4 * STEPS);
	}
	/* A cache that fills slows down as it does. */
	return total >= least && rises >= STEPS - 1 && bytes[STEPS] > bytes[STEPS - 1] &&
	       bytes[STEPS] - bytes[STEPS - 2] >= total / 5;
}

bool growth_is_leak(const struct growth *growth, int64_t now_ns, struct leak *ret)
{
	/* A program that has just started is expected to grow. */
	double least_bytes = growth_never_level(growth) ? 2 * LEAST_BYTES : LEAST_BYTES;

	if (growth->peak < growth->former_peak * (1 + LEAST_SHARE))
		return false;
	for (size_t i = 0; i < GROWTH_SCALES; i++) {
		const struct growth_scale *scale = &growth->scales[i];
		double least = MAX(least_bytes, scale->bytes[0] * LEAST_SHARE * (double)(i + 1));
		int64_t oldest_ns = now_ns - STEPS * scale->step_ns;

		if (scale->open_ns || scale->count < GROWTH_POINTS ||
		    !rises_steadily(scale->bytes, least))
			continue;
		*ret = (struct leak){ oldest_ns, scale->step_ns, scale->bytes[0] };
		if (growth->rising_since_ns &&
		    growth->rising_since_ns < oldest_ns + 2 * scale->step_ns &&
		    growth->rising_since_ns > oldest_ns - STEPS * scale->step_ns)
			*ret = (struct leak){ growth->rising_since_ns, scale->step_ns,
					      growth->rising_from };
		return true;
	}
	return false;
}
