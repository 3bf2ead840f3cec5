#include "daemon/collect/blockers/channels.h"

#define LIFETIME_SECONDS 60 /* A descriptor can be passed on. */
#define MOST_CHANNELS 8192

uint32_t channels_end(const struct channels *channels, uint64_t channel, int64_t now_ns)
{
	const uint64_t *known = u64map_find(&channels->ends, channel);

	return known && now_ns / NS_PER_SEC - (int64_t)(*known >> 32) <= LIFETIME_SECONDS
		       ? (uint32_t)*known
		       : END_UNKNOWN;
}

void channels_learn(struct channels *channels, uint64_t channel, uint32_t pid, int64_t now_ns)
{
	if (channels->ends.count >= MOST_CHANNELS)
		u64map_free(&channels->ends);
	u64map_set(&channels->ends, channel, (uint64_t)(now_ns / NS_PER_SEC) << 32 | pid);
}

void channels_list_unknown(const struct channels *channels, const struct sightings *sightings,
			   int64_t now_ns, struct u64map *ret)
{
	sightings_foreach(sighting, sightings)
	{
		uint64_t channel = sighting->seen.target.channel;

		if (channel && ret->count < WANTED_CHANNELS && is_held_up(sighting) &&
		    !sighting->ended && now_ns - sighting->first_ns >= CHANNEL_PATIENCE_NS &&
		    channels_end(channels, channel, now_ns) == END_UNKNOWN)
			u64map_set(ret, channel, sighting->seen.record.task.pid);
	}
}

/* A process often keeps both ends open by oversight, so the waiter's own counts last. */
static uint32_t sole_end(uint64_t channel, uint64_t waiter, const struct channel_end *ends,
			 size_t count)
{
	uint32_t other = END_UNKNOWN;
	bool own = false;

	for (size_t i = 0; i < count; i++) {
		uint32_t pid = (uint32_t)ends[i].pid ?: END_ELSEWHERE;

		if (ends[i].channel != channel)
			continue;
		own |= pid == waiter;
		if (pid != waiter)
			other = other == END_UNKNOWN || other == pid ? pid : END_SEVERAL;
	}
	if (other != END_UNKNOWN)
		return other;
	return own ? (uint32_t)waiter : END_ELSEWHERE;
}

void channels_learn_search(struct channels *channels, const struct u64map *wanted,
			   const struct channel_end *ends, size_t count, int64_t now_ns)
{
	u64map_foreach(entry, wanted)
		channels_learn(channels, entry->key,
			       sole_end(entry->key, entry->value, ends, count), now_ns);
}
