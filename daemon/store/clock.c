#include "daemon/store/clock.h"

#include "lib/log.h"
#include "lib/units.h"

/* Two readings of the clocks can disagree by a little without any step. */
#define SMALLEST_STEP_NS NS_PER_SEC

void clock_watch(struct store_clock *clock)
{
	int64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
	int64_t step = clock->boot_ns ? boot_ns - clock->boot_ns : 0;

	clock->boot_ns = boot_ns;
	if (llabs(step) >= SMALLEST_STEP_NS)
		clock->forward_ns = CLAMP(clock->forward_ns + step, 0, STORE_MAX_TIME);
}

/* The clock was stepped forward by `step`, just before an interval that begins at `start_ns`. */
static int absorb_step(struct catalog *catalog, int64_t step, int64_t start_ns,
		       int64_t retention_ns)
{
	const int64_t *meta = catalog->meta;
	int64_t undone = CLAMP(meta[META_CLOCK_NS], 0, step);
	int64_t grace =
		step - undone + (start_ns < meta[META_GRACE_END_NS] ? meta[META_GRACE_NS] : 0);
	int64_t grace_end = MIN(start_ns - undone + retention_ns, STORE_MAX_TIME);
	int r = catalog_set(catalog, META_CLOCK_NS, meta[META_CLOCK_NS] - undone);

	if (r == 0)
		r = catalog_set(catalog, META_GRACE_NS, MIN(grace, STORE_MAX_TIME));
	return r < 0 ? r : catalog_set(catalog, META_GRACE_END_NS, grace_end);
}

int clock_set_times(struct store_clock *clock, struct catalog *catalog,
		    const struct interval *interval, struct entry *entry)
{
	int64_t end = CLAMP(interval->end_ns, 1, STORE_MAX_TIME),
		*offset = &catalog->meta[META_CLOCK_NS];
	int64_t start = CLAMP(interval->start_ns, 0, STORE_MAX_TIME), gap;
	int r = 0;

	entry->duration_ns = MIN(interval->duration_ns, STORE_MAX_TIME);
	if (start >= end)
		start = MAX(end - MAX((int64_t)entry->duration_ns, 1), 0);
	gap = start + *offset - catalog->meta[META_REACHED_NS];
	if (gap < 0 && -gap < MIN(SMALLEST_STEP_NS, end - start)) {
		start -= gap;
	} else if (gap < 0) {
		if (-gap >= SMALLEST_STEP_NS)
			log_warning("the clock went back by %s; history is shown that much earlier",
				    format_duration((uint64_t)-gap).text);
		r = catalog_set(catalog, META_CLOCK_NS, *offset - gap);
	} else if (clock->forward_ns && gap >= clock->forward_ns / 2) {
		r = absorb_step(catalog, MIN(clock->forward_ns, gap), start + *offset,
				clock->retention_ns);
		clock->forward_ns = 0;
	}
	entry->start_ns = start + *offset;
	entry->end_ns = end + *offset;
	if (entry->end_ns > STORE_MAX_TIME)
		return -EUCLEAN;
	return r < 0 ? r : catalog_set(catalog, META_REACHED_NS, entry->end_ns);
}

int64_t clock_cutoff(const struct store_clock *clock, const struct catalog *catalog, int64_t now_ns)
{
	int64_t now =
		CLAMP(now_ns, 0, STORE_MAX_TIME) - clock->forward_ns + catalog->meta[META_CLOCK_NS];

	if (now < catalog->meta[META_GRACE_END_NS])
		now -= catalog->meta[META_GRACE_NS];
	return MAX(now, 0) - clock->retention_ns;
}
