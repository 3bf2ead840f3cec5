#include "daemon/incidents/baseline.h"

/* One slot in this many may be a spike that does not count as usual. */
#define SLOTS_PER_SPIKE 20

void baseline_add(struct baseline *baseline, struct mean stretch, int64_t slot_ns)
{
	struct mean *open = &baseline->open;
	int64_t filled;

	open->sum += stretch.sum;
	open->ns += stretch.ns;
	baseline->open_peak = MAX(baseline->open_peak, mean_of(stretch));
	/* An interval is a little shorter or longer than it should be. */
	filled = MIN((open->ns + slot_ns / 10) / slot_ns, BASELINE_SLOTS);
	for (int64_t i = 0; i < filled; i++) {
		baseline->slots[baseline->next] = (float)mean_of(*open);
		baseline->peaks[baseline->next] =
			open->sum > 0
				? (uint8_t)(CLAMP(baseline->open_peak / mean_of(*open) - 1, 0, 1) *
					    UINT8_MAX)
				: 0;
		baseline->next = (baseline->next + 1) % BASELINE_SLOTS;
		baseline->count = MIN(baseline->count + 1, BASELINE_SLOTS);
	}
	if (filled) {
		*open = (struct mean){ 0 };
		baseline->open_peak = 0;
	}
}

static int compare_floats(const void *left, const void *right)
{
	return COMPARE(*(const float *)left, *(const float *)right);
}

/*
 * A burst as long as a slot may have been shared between two, and then shows in each at half its
 * height. Intervals that are shorter than a slot have seen how high it really was.
 */
static float burst_height(const struct baseline *baseline, size_t slot, size_t neighbour,
			  float median)
{
	float mean = baseline->slots[slot],
	      peak = mean * (1 + (float)baseline->peaks[slot] / UINT8_MAX);

	return MIN(peak, mean + MAX(baseline->slots[neighbour] - median, 0));
}

struct usual_range baseline_range(const struct baseline *baseline)
{
	/* The newest slot may hold the first moments of a fault, so it is left out. */
	size_t count = baseline->count - (baseline->count > 2);
	size_t oldest = baseline->next + BASELINE_SLOTS - baseline->count;
	float sorted[BASELINE_SLOTS];
	struct usual_range range = { .slots = baseline->count };

	if (!count)
		return (struct usual_range){ 0 };
	for (size_t i = 0; i < count; i++)
		sorted[i] = baseline->slots[(oldest + i) % BASELINE_SLOTS];
	qsort(sorted, count, sizeof(*sorted), compare_floats);
	range.low = sorted[(count - 1) / 4];
	range.median = sorted[(count - 1) / 2];
	for (size_t i = 0; i < count; i++) {
		size_t slot = (oldest + i) % BASELINE_SLOTS;
		size_t before = i ? (oldest + i - 1) % BASELINE_SLOTS : slot;
		size_t after = i + 1 < count ? (oldest + i + 1) % BASELINE_SLOTS : slot;

		sorted[i] = burst_height(baseline, slot,
					 baseline->slots[before] > baseline->slots[after] ? before
											  : after,
					 (float)range.median);
	}
	qsort(sorted, count, sizeof(*sorted), compare_floats);
	range.high = sorted[count - 1 - count / SLOTS_PER_SPIKE];
	return range;
}

bool baseline_is_blank(const struct baseline *baseline)
{
	for (size_t i = 0; i < baseline->count; i++)
		if (baseline->slots[i] != 0)
			return false;
	return baseline->count == BASELINE_SLOTS && baseline->open.sum == 0;
}

void excursion_extend(struct excursion *excursion, const struct interval *interval, double value,
		      uint64_t samples)
{
	if (!excursion->intervals++) {
		excursion->since_ns = interval->start_ns;
		excursion->first_ns = (int64_t)interval->duration_ns;
	}
	excursion->until_ns = interval->end_ns;
	excursion->above = excursion_whole(excursion);
	excursion->inner_ns = MAX(excursion->above.ns - excursion->first_ns, 0);
	excursion->gap = (struct mean){ 0 };
	mean_add(&excursion->above, value, (int64_t)interval->duration_ns);
	excursion->samples += samples;
}
