#include "daemon/model/resting.h"

#include "daemon/model/waits.h"

#define MOST_SITES 16384 /* Past this, only those of the last interval are kept. */

void resting_sites_learn(struct resting_sites *sites, const struct interval *interval)
{
	const struct sample *samples = interval->samples[SIGNAL_WAITS].items;

	vec_foreach(raw, &interval->raw_waits) {
		uint64_t *held_up = raw->facts.state == WAIT_SLEEPING
					    ? u64map_slot(&sites->verdicts, raw->site)
					    : NULL;

		if (held_up)
			*held_up |= !*dict_label(interval->dict, samples[raw->sample].labels,
						 LABEL_IDLE);
	}
	if (interval->partial)
		return;
	LOCKED(&sites->lock);
	if (sites->idle.count > MOST_SITES) {
		u64map_free(&sites->idle);
		sites->changes++;
	}
	u64map_foreach(verdict, &sites->verdicts) {
		size_t before = sites->idle.count;

		if (verdict->value)
			u64map_remove(&sites->idle, verdict->key);
		else
			u64map_slot(&sites->idle, verdict->key);
		sites->changes += sites->idle.count != before;
	}
	u64map_free(&sites->verdicts);
}

bool resting_sites_has(struct resting_sites *sites, uint64_t site)
{
	LOCKED(&sites->lock);

	return u64map_find(&sites->idle, site);
}

void resting_sites_free(struct resting_sites *sites)
{
	u64map_free(&sites->verdicts);
	u64map_free(&sites->idle);
}
